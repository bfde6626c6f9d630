package cli

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"millrace/internal/fault"
)

// windowFlags are -s and -e.
type windowFlags struct {
	start, end string
	// span is the window's length when no start is given. With 0, an end that is not given stays open.
	span time.Duration
}

// windowed gives command the flags -s and -e.
func (w *windowFlags) windowed(command *cobra.Command) *cobra.Command {
	flags, usual := command.Flags(), ""
	if w.span > 0 {
		usual = fmt.Sprintf(" (default %.0f minutes before the end)", w.span.Minutes())
	}
	flags.StringVarP(&w.start, "start", "s", "", "from `TIME`: 2026-01-31T14:05:00, 14:05, or an age such as 30s"+usual)
	flags.StringVarP(&w.end, "end", "e", "", "up to `TIME` (default now)")
	flags.SetNormalizeFunc(func(_ *pflag.FlagSet, name string) pflag.NormalizedName {
		if meant, ok := map[string]string{"since": "start", "until": "end", "text": "grep"}[name]; ok {
			name = meant
		}
		return pflag.NormalizedName(name)
	})
	return command
}

func (w *windowFlags) resolve(now time.Time) (start, end time.Time, err error) {
	if w.span > 0 {
		end = now
	}
	if w.end != "" {
		if end, err = parseTime("-e", w.end, now); err != nil {
			return start, end, err
		}
	}
	if w.span > 0 {
		start = end.Add(-w.span)
	}
	if w.start != "" {
		if start, err = parseTime("-s", w.start, now); err != nil {
			return start, end, err
		}
	}
	// "-s 14:00 -e 14:30" at ten past two is about today, and at one o'clock about yesterday.
	_, startIsClock := clockTime(w.start, now)
	_, endIsClock := clockTime(w.end, now)
	if start.After(now) && (startIsClock || w.start == "" && endIsClock) {
		overMidnight := end.Before(start)
		start = start.AddDate(0, 0, -1)
		if endIsClock && !overMidnight {
			end = end.AddDate(0, 0, -1)
		}
	}
	if !end.IsZero() && start.After(end) {
		err = usageError{fmt.Errorf("the start, %s, is after the end, %s", start.Format(time.DateTime), end.Format(time.DateTime))}
	}
	return start, end, err
}

// parseTime reads a time without a zone in that of now.
func parseTime(flag, text string, now time.Time) (time.Time, error) {
	text = strings.TrimSpace(text)
	if text == "now" {
		return now, nil
	}
	if age, err := parseAge(text); err == nil {
		return now.Add(-age), nil
	}
	if t, ok := clockTime(text, now); ok {
		return t, nil
	}
	dated := strings.ToUpper(text)
	if day := len(time.DateOnly); len(dated) > day && dated[day] == ' ' {
		dated = dated[:day] + "T" + dated[day+1:]
	}
	dated = strings.NewReplacer(" ", "", "UTC", "Z").Replace(dated)
	for _, clock := range []string{"T15:04:05", "T15:04", ""} {
		for _, zone := range []string{"", "Z07:00", "Z0700", "Z07"} {
			if t, err := time.ParseInLocation(time.DateOnly+clock+zone, dated, now.Location()); err == nil {
				return t.In(now.Location()), nil
			}
		}
	}
	return time.Time{}, usageError{fault.New(flag, "is not a time").
		WithFix("write 2026-01-31T14:05:00, the same with a space or a zone, 14:05, or an age such as 30s, 10m, 2h or 1d")}
}

func parseAge(text string) (time.Duration, error) {
	if number, inDays := strings.CutSuffix(text, "d"); inDays {
		days, err := strconv.ParseUint(number, 10, 16)
		return time.Duration(days) * 24 * time.Hour, err
	}
	age, err := time.ParseDuration(text)
	return age.Abs(), err
}

// clockTime reads a time of today.
func clockTime(text string, now time.Time) (time.Time, bool) {
	for _, layout := range []string{time.TimeOnly, "15:04"} {
		if t, err := time.Parse(layout, strings.TrimSpace(text)); err == nil {
			return time.Date(now.Year(), now.Month(), now.Day(), t.Hour(), t.Minute(), t.Second(), t.Nanosecond(), now.Location()), true
		}
	}
	return time.Time{}, false
}
