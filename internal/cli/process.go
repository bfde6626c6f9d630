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
	"time"
)

// gcPercent trades memory for fewer collections. The memory limit still holds the heap down.
const gcPercent = 400

// signalEcho is how long one signal may go on arriving: timeout(1) sends it to the process and then to its group,
// and a wrapper may pass on what the terminal has sent already.
const signalEcho = 500 * time.Millisecond

// interruptible returns a context that the first SIGINT or SIGTERM ends. The second calls exit, unless it is
// the same signal again within echo.
func interruptible(stderr io.Writer, echo time.Duration, exit func(status int)) (ctx context.Context, release func()) {
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	ctx, cancel := context.WithCancel(context.Background())
	var watcher sync.WaitGroup
	watcher.Go(func() {
		first := <-signals
		at := time.Now()
		cancel()
		for next := range signals {
			if next == first && time.Since(at) < echo {
				continue
			}
			fmt.Fprintln(stderr, "millrace: stopped without draining; the next run resumes from the checkpoint")
			exit(exitFailed)
			return
		}
	})
	return ctx, func() {
		signal.Stop(signals)
		close(signals)
		watcher.Wait()
	}
}

// limitMemory keeps a quarter of the limit and a little more from the Go runtime. That is for what the runtime
// does not count, such as the program's code and SQLite's pages, and for overshoot between collections.
func limitMemory(limit int64) {
	const code = 16 << 20
	debug.SetMemoryLimit(max(limit/2, limit/4*3-code))
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(gcPercent)
	}
}
