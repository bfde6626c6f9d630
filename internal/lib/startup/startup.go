// Package startup holds garbage collection off while the program's libraries initialize. They allocate some ten megabytes, most of
// which they keep, so the collections would find little and cost a tenth of a short command's time.
//
// It imports almost nothing, so that Go initializes it before those libraries.
package startup

import "runtime/debug"

var gcPercent = debug.SetGCPercent(-1)

// Finish lets the collector run again. It is the first call of main.
func Finish() { debug.SetGCPercent(gcPercent) }
