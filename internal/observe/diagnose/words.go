package diagnose

import (
	"fmt"
	"math"
	"regexp"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"millrace/internal/lib/units"
)

const noSetting = "; no setting will help"

// evidence is a finding's figures.
type evidence map[string]any

// saying adds the sentence that states the figures, and rounds the figures.
func (e evidence) saying(format string, args ...any) map[string]any {
	for name, value := range e {
		if number, ok := value.(float64); ok {
			e[name] = rounded(number)
		}
	}
	e["text"] = fmt.Sprintf(format, args...)
	return e
}

func rounded(number float64) float64 { return math.Round(number*1e4) / 1e4 }

func span(seconds float64) string {
	switch {
	case seconds < 0.00995:
		return humanize.FtoaWithDigits(math.Round(seconds*1e5)/100, 2) + " ms"
	case seconds < 0.9995:
		return fmt.Sprintf("%.0f ms", seconds*1000)
	case seconds < 9.95:
		return fmt.Sprintf("%.1f s", seconds)
	case seconds < 120:
		return fmt.Sprintf("%.0f s", seconds)
	case seconds < 2*3600:
		return fmt.Sprintf("%.0f min", seconds/60)
	default:
		return fmt.Sprintf("%.1f h", seconds/3600)
	}
}

func size[N int64 | float64](bytes N) string { return humanize.IBytes(uint64(max(bytes, 0))) }

func whole[N int | int64 | float64](n N) string { return humanize.Comma(int64(math.Round(float64(n)))) }

func percent(share float64) string { return fmt.Sprintf("%.0f%%", 100*min(share, 1)) }

func clock(t time.Time) string { return units.Time(t, time.TimeOnly) }

// tense says whether a trouble goes on or is over.
type tense bool

const past tense = true

var verbForms = regexp.MustCompile(`\{([^{|}]*)\|([^{|}]*)\}`)

// say is fmt.Sprintf for a format that gives its verbs as {present|past}.
func (t tense) say(format string, args ...any) string {
	form := "$1"
	if t == past {
		form = "$2"
	}
	return fmt.Sprintf(verbForms.ReplaceAllString(format, form), args...)
}

// oneLine shortens a statement or a message to fit in a sentence.
func oneLine(text string) string {
	const most = 200
	runes := []rune(strings.Join(strings.Fields(text), " "))
	if len(runes) > most {
		return string(runes[:most]) + "..."
	}
	return string(runes)
}

// headline returns the first line of an error, without its fix or any further errors.
func headline(message string) string {
	line, _, _ := strings.Cut(message, "\n")
	return oneLine(line)
}

func tenths(n float64) string { return fmt.Sprintf("%.1f", n) }
