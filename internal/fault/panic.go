package fault

import (
	"fmt"
	"runtime/debug"
)

// Panic is a panic that was caught. It counts as transient: a restart begins with fresh state.
type Panic struct{ Value, Stack string }

func (p *Panic) Error() string { return "panic: " + p.Value }

// Guard returns work, with any panic turned into an error.
func Guard(work func() error) func() error {
	return func() (err error) {
		defer func() {
			if value := recover(); value != nil {
				err = Transient(&Panic{Value: fmt.Sprint(value), Stack: string(debug.Stack())})
			}
		}()
		return work()
	}
}
