package runner

import (
	"os"
	"runtime/debug"
)

// gcPercent trades memory for fewer collections. The memory limit still holds the heap down.
const gcPercent = 150

// LimitMemory sets the Go runtime's memory limit to a little under three quarters of limit. The rest is for memory that
// the runtime does not count, such as the program's code and SQLite's pages, and for overshoot between collections.
func LimitMemory(limit int64) {
	const code = 48 << 20
	releaseCode()
	debug.SetMemoryLimit(max(limit/2, limit/4*3-code))
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(gcPercent)
	}
}
