package connector

import (
	"strings"
	"time"
)

// ParseStartTime reads a start that is a time. One with no zone is local.
func ParseStartTime(text string) (time.Time, bool) {
	text = strings.Replace(text, " ", "T", 1)
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04:05 Z07:00", "2006-01-02T15:04:05", "2006-01-02T15:04", time.DateOnly} {
		if moment, err := time.ParseInLocation(layout, text, time.Local); err == nil {
			return moment, true
		}
	}
	return time.Time{}, false
}
