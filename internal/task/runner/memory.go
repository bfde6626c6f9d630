package runner

import (
	"os"
	"runtime/debug"

	"millrace/internal/lib/limit"
)

// gcPercent trades memory for fewer collections. The memory limit still holds the heap down.
const gcPercent = 150

// LimitMemory sets the Go runtime's memory limit to a little under three quarters of bytes. The rest is for memory that
// the runtime does not count, such as the program's code and SQLite's pages, and for overshoot between collections.
func LimitMemory(bytes int64) {
	const code = 48 << 20
	limit.ReleaseCode()
	debug.SetMemoryLimit(max(bytes/2, bytes/4*3-code))
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(gcPercent)
	}
}
