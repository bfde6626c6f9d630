package cli

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/signal"
	"runtime/debug"
	"sync"
	"syscall"
)

// gcPercent trades memory for fewer collections. The memory limit still holds the heap down.
const gcPercent = 400

// interruptible returns a context that the first SIGINT or SIGTERM ends. The second calls exit.
func interruptible(stderr io.Writer, exit func(status int)) (ctx context.Context, release func()) {
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	ctx, cancel := context.WithCancel(context.Background())
	var watcher sync.WaitGroup
	watcher.Go(func() {
		<-signals
		cancel()
		if _, again := <-signals; again {
			fmt.Fprintln(stderr, "millrace: stopped without draining; the next run resumes from the checkpoint")
			exit(exitFailed)
		}
	})
	return ctx, func() {
		signal.Stop(signals)
		close(signals)
		watcher.Wait()
	}
}

// limitMemory gives the Go runtime three quarters of the limit. The rest is for what the runtime does
// not count, such as the program's code and SQLite's pages, and for overshoot between collections.
func limitMemory(limit int64) {
	debug.SetMemoryLimit(limit / 4 * 3)
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(gcPercent)
	}
}
