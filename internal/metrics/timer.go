package metrics

import (
	"sync"
	"time"
)

// Timer adds up the time that goroutines spend in one activity. Unfinished spells count too,
// so that a write which hangs shows while it hangs. The zero Timer is ready to use.
type Timer struct {
	mu     sync.Mutex
	total  time.Duration
	active int
	since  time.Time
	// running belongs to the caller of Run.
	running bool
}

// Start begins a spell. Every Start needs one Stop.
func (t *Timer) Start() { t.shift(1) }

// Stop ends a spell.
func (t *Timer) Stop() { t.shift(-1) }

// Total returns the time of all spells so far.
func (t *Timer) Total() time.Duration { return t.shift(0) }

func (t *Timer) shift(by int) time.Duration {
	t.mu.Lock()
	defer t.mu.Unlock()
	now := time.Now()
	if t.active > 0 {
		t.total += time.Duration(t.active) * now.Sub(t.since)
	}
	t.active += by
	t.since = now
	return t.total
}

// Run makes the timer run or stand. It is for a timer that one goroutine owns, in place of Start and Stop.
func (t *Timer) Run(running bool) {
	switch {
	case running && !t.running:
		t.Start()
	case !running && t.running:
		t.Stop()
	}
	t.running = running
}
