package control

import (
	"fmt"
	"strings"
	"time"

	"millrace/internal/fault"
	"millrace/internal/lib/units"
)

// Span is a time range. A zero Start or End leaves that side open.
type Span struct{ Start, End time.Time }

// ParseSpan parses a start and an end as users type them; either may be empty. The end defaults to now, and the start
// to usual before the end. If usual is 0, a missing side stays open.
func ParseSpan(startText, endText string, usual time.Duration, now time.Time) (Span, error) {
	start, end, err := parseSpan(startText, endText, usual, now)
	return Span{start, end}, err
}

func parseSpan(startText, endText string, usual time.Duration, now time.Time) (start, end time.Time, err error) {
	if usual > 0 {
		end = now
	}
	if endText != "" {
		if end, err = parseTime("the end (-e)", endText, now); err != nil {
			return start, end, err
		}
	}
	if usual > 0 {
		start = end.Add(-usual)
	}
	if startText != "" {
		if start, err = parseTime("the start (-s)", startText, now); err != nil {
			return start, end, err
		}
	}
	// "-s 14:00 -e 14:30" means today if it is now 14:10, and yesterday if it is now 13:00.
	_, startIsClock := clockTime(startText, now)
	_, endIsClock := clockTime(endText, now)
	if start.After(now) && (startIsClock || startText == "" && endIsClock) {
		overMidnight := end.Before(start)
		start = start.AddDate(0, 0, -1)
		if endIsClock && !overMidnight {
			end = end.AddDate(0, 0, -1)
		}
	}
	if !end.IsZero() && start.After(end) {
		err = UsageError{fmt.Errorf("the start, %s, is after the end, %s", start.Format(time.DateTime), end.Format(time.DateTime))}
	}
	return start, end, err
}

// parseTime parses a time or an age. A time without a zone is read in the zone of now.
func parseTime(what, text string, now time.Time) (time.Time, error) {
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
	return time.Time{}, UsageError{fault.New(what, "is not a time").
		WithFix("write 2026-01-31T14:05:00, the same with a space or a zone, 14:05, or an age such as 30s, 10m, 2h or 1d")}
}

func parseAge(text string) (time.Duration, error) {
	age, err := units.ParseDuration(text)
	return age.Abs(), err
}

// clockTime parses a time of day, and returns it on the date of now.
func clockTime(text string, now time.Time) (time.Time, bool) {
	for _, layout := range []string{time.TimeOnly, "15:04"} {
		if t, err := time.Parse(layout, strings.TrimSpace(text)); err == nil {
			return time.Date(now.Year(), now.Month(), now.Day(), t.Hour(), t.Minute(), t.Second(), t.Nanosecond(), now.Location()), true
		}
	}
	return time.Time{}, false
}
