// Package units writes amounts and times for people to read, and reads the times that they write.
package units

import (
	"fmt"

	"github.com/dustin/go-humanize"
)

// MilliTime is the layout of a moment in a log or a sample.
const MilliTime = "2006-01-02 15:04:05.000"

// Seconds writes a length of time in the unit that suits it.
func Seconds(seconds float64) string {
	const minute, hour, day = 60, 3600, 86400
	switch {
	case seconds < 2*minute:
		return fmt.Sprintf("%.1f s", seconds)
	case seconds < 2*hour:
		return fmt.Sprintf("%.0f min", seconds/minute)
	case seconds < 2*day:
		return fmt.Sprintf("%.1f h", seconds/hour)
	default:
		return fmt.Sprintf("%.1f days", seconds/day)
	}
}

// Bytes writes a size in binary units.
func Bytes(bytes int64) string { return humanize.IBytes(uint64(max(0, bytes))) }

// Counted writes a number with its noun, whose plural takes an s.
func Counted[N int | int64](n N, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", n, noun)
}
