package settings

import "sync/atomic"

// Live holds a task's present Values. Stages read it once per batch, so that a change acts at once.
type Live struct{ values atomic.Pointer[Values] }

// NewLive returns a Live that starts with values.
func NewLive(values Values) *Live {
	live := new(Live)
	live.Set(values)
	return live
}

// Get returns the present values, which the caller must not change.
func (l *Live) Get() *Values { return l.values.Load() }

// Set publishes new values.
func (l *Live) Set(values Values) { l.values.Store(&values) }
