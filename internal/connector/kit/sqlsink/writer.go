package sqlsink

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"millrace/internal/connector"
	"millrace/internal/fault"
	"millrace/internal/lib/limit"
	"millrace/internal/record"
)

const deadlockRetries = 50

// Writer implements a sink's Write and its checkpoint.
type Writer struct {
	connector.Env
	Dialect Dialect
	Pool    Pool
	// These may be nil.
	Shortcuts   Shortcuts
	Evictor     Evictor
	Keys        KeyWatch
	Sets        Sets
	Cascader    Cascader
	Inheritance Inheritance
	// CountsSelected is set when Tx.Run also counts the rows of a SELECT.
	CountsSelected bool
	// InsertsFaster is set if an insert costs the server less than an upsert of a new row. PatchesSingly is set if Shortcuts
	// patch each row with a statement of its own, so that nothing is gained by grouping them.
	InsertsFaster, PatchesSingly bool
	// CachesPlans is set if the server plans an upsert or a delete anew for each number of rows. See listLength.
	CachesPlans bool
	// Autocommit is set when each statement of a Tx commits by itself. It requires CountsSelected. Writes then leave no
	// marks, the fence is checked before the other statements are sent, and no upsert names a key twice.
	Autocommit bool
	// Where is the prefix of every error, such as "sink db2:3306".
	Where string
	// Key identifies the task among the tasks that share the bookkeeping tables.
	Key string
	// ScansWait is set if a DELETE waits for each uncommitted row that it scans. Marks are then deleted by key, since
	// otherwise one blocked write would delay the checkpoints of every task.
	ScansWait bool

	epoch int64
	// saves is a lower bound on the task's save count in the sink. A lower count there means that the sink has lost commits.
	saves   atomic.Int64
	serial  atomic.Int64
	layouts sync.Map // *record.Table to *layout
	// retrying lets the victims of deadlocks retry one at a time. Three that retry together can deadlock each other for ever.
	retrying sync.Mutex
	caution  caution
}

// Write implements connector.Writer.
func (w *Writer) Write(ctx context.Context, write *connector.Write) error {
	if w.Shortcuts == nil {
		return w.write(ctx, write, plain)
	}
	var last shortcutFailure
	for allowed := w.caution.allowed(); ; allowed = last.taken - 1 {
		err := w.write(ctx, write, allowed)
		if errors.As(err, &last) {
			continue
		}
		if err == nil && last.cause != nil {
			w.learnFrom(last)
		}
		return err
	}
}

func (w *Writer) write(ctx context.Context, write *connector.Write, allowed daring) error {
	return w.transact(ctx, &write.Mark, func(b *batch) (err error) {
		b.allowed, b.dryRun = allowed, write.DryRun
		var guard Statement
		var check func(int64) error
		if w.Inheritance != nil {
			if guard, check, err = w.Inheritance.Guard(ctx, write); err != nil {
				return err
			}
		}
		for _, rows := range write.Deletes {
			b.deleteByKey(w.layout(rows.Table), rows.Rows)
		}
		for _, rows := range write.Upserts {
			b.writeImages(rows)
		}
		b.applyChanges(write)
		if check != nil {
			b.add(guard, check)
		}
		b.flush()
		b.blameShortcut()
		return nil
	})
}

// Import adds copied rows with plain statements. A sink with a bulk path tries that first.
func (w *Writer) Import(ctx context.Context, rows connector.Rows) error {
	return w.transact(ctx, nil, func(b *batch) error {
		b.upsert(w.layout(rows.Table), rows.Rows)
		return nil
	})
}

// ImportNew is Import for rows that the sink probably lacks. It inserts them, and upserts them only if that fails.
func (w *Writer) ImportNew(ctx context.Context, rows connector.Rows) error {
	l := w.layout(rows.Table)
	if l.key == nil || l.KeyIndex().Unheld || w.caution.allowed() < optimistic {
		return w.Import(ctx, rows)
	}
	err := w.transact(ctx, nil, func(b *batch) error {
		if !b.guard(l) {
			b.upsert(l, rows.Rows)
			return nil
		}
		b.taken = optimistic
		b.insert(l, rows.Rows)
		b.flush()
		b.blameShortcut()
		return nil
	})
	if failure, failed := errors.AsType[shortcutFailure](err); failed {
		w.learnFrom(failure)
		return w.Import(ctx, rows)
	}
	return err
}

// Refused returns the error for a statement that failed because of the values in one of its rows.
func Refused(where, operation string, err error) error {
	return fault.BadRow(fault.New(where, "%s: %v", operation, err).
		WithFix("change the sink's column, constraint or trigger so that it takes the row, and run again"))
}

// Fenced runs work in a transaction that commits only if the caller still owns the task.
// Work is called again after a deadlock.
func (w *Writer) Fenced(ctx context.Context, work func(Tx) error) error {
	return w.fenced(ctx, false, work)
}

// BehindFence is like Fenced, but rolls the transaction back at the end. It is for work that is done on another connection.
func (w *Writer) BehindFence(ctx context.Context, work func(Tx) error) error {
	return w.fenced(ctx, true, work)
}

func (w *Writer) fenced(ctx context.Context, dryRun bool, work func(Tx) error) error {
	return w.transact(ctx, nil, func(b *batch) error {
		b.dryRun = dryRun
		if b.flush(); b.err != nil {
			return b.err
		}
		return work(b.tx)
	})
}

func (w *Writer) transact(ctx context.Context, mark *connector.Mark, fill func(*batch) error) error {
	alone := false
	for attempt := 1; ; attempt++ {
		err := w.transactOnce(ctx, mark, fill)
		if !isRepeatable(err) {
			return err
		}
		if errors.Is(err, ErrDeadlock) && !alone {
			alone = true
			w.retrying.Lock()
			defer w.retrying.Unlock()
		}
		if attempt == deadlockRetries {
			return fault.Transient(err)
		}
		if err := limit.Sleep(ctx, rand.N(time.Duration(attempt)*2*time.Millisecond)); err != nil {
			return err
		}
	}
}

func (w *Writer) transactOnce(ctx context.Context, mark *connector.Mark, fill func(*batch) error) error {
	w.Metrics.Execute.Start()
	b, err := w.execute(ctx, mark, fill)
	w.Metrics.Execute.Stop()
	if err != nil {
		return err
	}
	if b.dryRun {
		b.tx.Rollback()
		return nil
	}
	w.Metrics.Commit.Start()
	defer w.Metrics.Commit.Stop()
	return b.tx.Commit(ctx)
}

func (w *Writer) execute(ctx context.Context, mark *connector.Mark, fill func(*batch) error) (*batch, error) {
	tx, err := w.Pool.Begin(ctx, w.epoch)
	if err != nil {
		return nil, err
	}
	b := &batch{Writer: w, ctx: ctx, tx: tx}
	b.fence(mark)
	if err = fill(b); err == nil {
		b.flush()
	}
	if err = cmp.Or(b.err, err); err != nil {
		reconnecting, can := tx.(Reconnecting)
		fresh := can && reconnecting.Fresh()
		tx.Rollback()
		err = w.explainLoss(ctx, err, fresh)
		for i := 0; i < len(b.guarded) && errors.Is(err, ErrKeyGone); i++ {
			err = cmp.Or(w.Keys.Recheck(ctx, b.guarded[i]), err)
		}
		return nil, err
	}
	return b, nil
}

// layout is what statements need to know about one version of a table.
type layout struct {
	*record.Table
	label   string   // for messages
	name    string   // for SQL
	quoted  []string // every column
	key     []int
	written []int
	// searched is set once a change has had to find its row without a key.
	searched atomic.Bool
	// independent is set if the table's ordered changes can be grouped into statement batches.
	independent bool
	// patchable has the columns that a partial update may write, computed those that the sink generates, and unique those on
	// which a unique value depends.
	patchable, computed, unique record.ColumnSet
	// insert and upsert are the text of a statement before its first row. upsertEnd is the text after the last row.
	insert, upsert, upsertEnd string
}

func (w *Writer) layout(table *record.Table) *layout {
	if known, ok := w.layouts.Load(table); ok {
		return known.(*layout)
	}
	l := &layout{Table: table, label: table.String(), name: w.Dialect.Table(table.TableName), key: table.Key()}
	var names []string
	for i := range table.Columns {
		l.quoted = append(l.quoted, w.Dialect.Quote(table.Columns[i].Name))
		if !w.Dialect.Computes(&table.Columns[i]) {
			l.written, names = append(l.written, i), append(names, l.quoted[i])
		} else if i < record.LaterColumns {
			l.computed.Add(i)
		}
	}
	l.independent, l.unique = independent(table, l.key), uniqueColumns(table)
	l.patchable = w.patchable(l)
	l.insert = "INSERT INTO " + l.name + w.valuesOf(l, l.written)
	l.upsert = l.insert
	if l.key != nil {
		l.upsert, l.upsertEnd = w.Dialect.Upsert(table, names)
		l.upsert += w.valuesOf(l, l.written)
	}
	w.layouts.Store(table, l)
	return l
}

// ownRows returns what follows FROM or UPDATE in a statement on the table.
func (w *Writer) ownRows(l *layout) string {
	if w.Inheritance == nil {
		return l.name
	}
	return w.Inheritance.OwnRows(l.TableName)
}

// Owner returns the epoch that the caller acquired.
func (w *Writer) Owner() int64 { return w.epoch }

// MarkWritten adds a table to those that Written yields. A sink calls it when it bypasses the Writer, as for a bulk load.
func (w *Writer) MarkWritten(table *record.Table) { w.layout(table) }

// Written yields each table written since the last DDL, and whether any of its rows had to be found without a key.
func (w *Writer) Written() iter.Seq2[*record.Table, bool] {
	return func(yield func(*record.Table, bool) bool) {
		for _, l := range w.layouts.Range {
			if l := l.(*layout); !yield(l.Table, l.searched.Load()) {
				return
			}
		}
	}
}

// TableIn returns the written table that one of the task's own statements names first, or nil.
func (w *Writer) TableIn(statement string) (table *record.Table) {
	first := len(statement)
	for _, l := range w.layouts.Range {
		if at := strings.Index(statement, l.(*layout).name); at >= 0 && at < first {
			first, table = at, l.(*layout).Table
		}
	}
	return table
}

// ForgetLayouts drops what is cached about tables, so that old versions of them can be freed.
func (w *Writer) ForgetLayouts() { w.layouts.Clear() }

// valuesOf returns what goes between a table's name and its rows in an insert.
func (w *Writer) valuesOf(l *layout, columns []int) string {
	return " (" + ColumnList(w.Dialect, l.Table, columns) + ") VALUES "
}
