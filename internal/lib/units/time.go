package units

import (
	"strings"
	"time"
)

// Time writes a time in this machine's zone, followed by the offset from UTC. A zone's name, such as CST or IST, would stand for several.
func Time(t time.Time, layout string) string {
	return t.Local().Format(layout) + " UTC" + strings.TrimSuffix(t.Local().Format("Z07:00"), "Z")
}
