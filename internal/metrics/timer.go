package metrics

import (
	"sync"
	"time"
)

// Timer adds up the time that goroutines spend in one activity. Unfinished intervals count too, so that a hanging write
// is visible while it hangs. The zero Timer is ready to use.
type Timer struct {
	mu     sync.Mutex
	total  time.Duration
	active int
	since  time.Time
	// running is used only by Run, and is not guarded by mu.
	running bool
}

// Start begins an interval. Every Start needs one Stop.
func (t *Timer) Start() { t.shift(1) }

// Stop ends an interval.
func (t *Timer) Stop() { t.shift(-1) }

// Total returns the sum of all intervals so far.
func (t *Timer) Total() time.Duration { return t.shift(0) }

// Active reports whether an interval is unfinished.
func (t *Timer) Active() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.active > 0
}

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

// Run starts or stops the timer, unless it is already in that state. Use it in place of Start and Stop when one
// goroutine owns the timer.
func (t *Timer) Run(running bool) {
	switch {
	case running && !t.running:
		t.Start()
	case !running && t.running:
		t.Stop()
	}
	t.running = running
}

// take returns the seconds since the last take, and sets the total back to zero.
func (t *Timer) take() float64 {
	taken := t.Total()
	t.mu.Lock()
	defer t.mu.Unlock()
	t.total -= taken
	return taken.Seconds()
}
