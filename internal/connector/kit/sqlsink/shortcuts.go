package sqlsink

import (
	"context"
	"errors"
	"sync"
	"time"

	"millrace/internal/fault"
	"millrace/internal/record"
)

// A shortcut writes rows with fewer or cheaper statements than the plain way, and counts on the sink holding what the stream
// implies. If a statement fails, or touches another number of rows than it should, the transaction is rolled back and repeated
// with fewer shortcuts, and at last with none. So a shortcut can cost time, but it never decides what the sink holds or which error the user sees.

// Shortcuts is what a database must offer for them. Its UPDATE must report the rows matched, rather than the rows changed.
type Shortcuts interface {
	// Patchable reports whether Patch can write the column.
	Patchable(column *record.Column) bool
	// Patch returns statements that set some columns of existing rows, which they find by key.
	Patch(ctx context.Context, table *record.Table, columns []int, rows []record.Row) ([]Statement, error)
	// Among returns a condition that holds for the rows that equal one of the given rows in some columns. None of those values
	// is NULL. The server must be able to test it in one pass over the table.
	Among(ctx context.Context, table *record.Table, columns []int, rows []record.Row) (Statement, error)
	// HoldsKey reports whether the sink's table refuses a second row with the same key.
	HoldsKey(ctx context.Context, table *record.Table) (bool, error)
	// HasOwnColumns reports whether the sink's table has columns that the source lacks.
	HasOwnColumns(ctx context.Context, table *record.Table) (bool, error)
	// MergesUpdates reports whether one update of a row has the same effect as several in a row.
	MergesUpdates(table *record.Table) bool
}

// daring says which shortcuts a transaction may take.
type daring int

const (
	plain daring = iota
	// counted allows the shortcuts that succeed in any sink that is a true copy.
	counted
	// optimistic also allows those that fail when the source reuses a key or a unique value, or has equal rows.
	optimistic
)

// cautionLasts is how long a kind of shortcut is left out after it has failed.
const cautionLasts = 10 * time.Second

// caution keeps a workload that always defeats a shortcut from being written twice.
type caution struct {
	mu     sync.Mutex
	limit  daring
	until  time.Time
	logged sync.Once
}

func (c *caution) allowed() daring {
	c.mu.Lock()
	defer c.mu.Unlock()
	if time.Now().Before(c.until) {
		return c.limit
	}
	return optimistic
}

func (c *caution) avoid(failed daring) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.limit, c.until = failed-1, time.Now().Add(cautionLasts)
}

// errMiscounted means that a statement did not touch exactly the rows that it names.
var errMiscounted = errors.New("a statement missed a row")

// shortcutFailure is the error of a transaction that took a shortcut, and has been rolled back.
type shortcutFailure struct {
	taken daring
	cause error
}

func (f shortcutFailure) Error() string { return f.cause.Error() }

// learnFrom is called when a write has succeeded without the shortcuts that failed. Finding a row missing is no reason for
// caution, since the write has restored it.
func (w *Writer) learnFrom(failure shortcutFailure) {
	if failure.taken == optimistic || !errors.Is(failure.cause, errMiscounted) {
		w.caution.avoid(failure.taken)
	}
	if failure.taken == counted {
		w.caution.logged.Do(func() { w.Log.Info("a write was repeated with plain statements; later repeats are not logged") })
	}
}

// take reports whether a kind of shortcut is allowed, and if so notes that the transaction has taken one.
func (b *batch) take(kind daring) bool {
	if kind <= b.allowed {
		b.taken = max(b.taken, kind)
	}
	return kind <= b.allowed
}

// blameShortcut turns the batch's error into a shortcutFailure, if the plain way might not have met it.
func (b *batch) blameShortcut() {
	if b.err == nil || b.taken == plain || b.ctx.Err() != nil {
		return
	}
	if !fault.IsTransient(b.err) && !isRepeatable(b.err) {
		b.err = shortcutFailure{b.taken, b.err}
	}
}

// expectRows makes the statements that add adds fail, unless together they touch exactly so many rows.
func (b *batch) expectRows(rows int, add func()) {
	var total int64
	b.tally = func(matched int64) error {
		total += matched
		return nil
	}
	add()
	b.tally = nil
	b.verdicts = append(b.verdicts, func() error {
		if total != int64(rows) {
			return errMiscounted
		}
		return nil
	})
}

// holdsKey reports whether an insert fails if the table already has a row with its key.
func (b *batch) holdsKey(l *layout) bool {
	if l.key == nil || l.KeyIndex().Unheld || !b.guard(l) {
		return false
	}
	held, err := b.Shortcuts.HoldsKey(b.ctx, l.Table)
	b.fail(err)
	return held
}
