package e2e

import (
	"flag"
	"hash/crc32"
	"testing"
)

var rotating = flag.Bool("rotate", false, "give each test only one of its flavors and sinks, as `make test` does for its time limit; -seed shifts the choice")

// inTurn returns the variants that a test is to run: all of them, or one with -rotate.
func inTurn[T any](t *testing.T, variants []T) []T {
	if !*rotating {
		return variants
	}
	turn := (uint64(crc32.ChecksumIEEE([]byte(t.Name()))) + *seed) % uint64(len(variants))
	return variants[turn : turn+1]
}

// sitsOut reports whether -rotate leaves out the scenario at this place of a long list, of which it takes every nth.
func sitsOut(place, nth int) bool { return *rotating && (place+int(*seed))%nth != 0 }
