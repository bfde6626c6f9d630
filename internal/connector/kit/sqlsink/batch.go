package sqlsink

import (
	"cmp"
	"context"
	"math/bits"
	"slices"

	"millrace/internal/connector"
	"millrace/internal/record"
)

// sendBytes is how much SQL goes to the server in one round trip.
const sendBytes = 1 << 20

// batch collects a transaction's statements, and sends many at once. Its first error sticks.
type batch struct {
	*Writer
	ctx        context.Context
	tx         Tx
	statements []Statement
	checks     []func(matched int64) error // nil where any row count is acceptable
	bytes      int
	guarded    []*record.Table
	// allowed bounds the shortcuts of the transaction, and taken is the most daring one so far.
	allowed, taken daring
	// While tally is set, it gets the row count of each statement that is added. verdicts judge the totals once those have run.
	tally    func(matched int64) error
	verdicts []func() error
	// While cascades is set, each statement that is added cascades.
	cascades map[record.TableName][]connector.Reference
	// dryRun rolls the transaction back where it would commit.
	dryRun bool
	err    error
}

func (b *batch) add(statement Statement, check func(matched int64) error) {
	size := len(statement.SQL) + statement.ArgBytes
	if b.bytes+size > sendBytes {
		b.flush()
	}
	if b.tally != nil {
		check = b.tally
	}
	if b.cascades != nil {
		statement.Cascades = b.cascades
	}
	b.statements, b.checks = append(b.statements, statement), append(b.checks, check)
	b.bytes += size
}

func (b *batch) fail(err error) { b.err = cmp.Or(b.err, err) }

// Add implements Script.
func (b *batch) Add(statement Statement) { b.add(statement, nil) }

// Query implements Script.
func (b *batch) Query(statement Statement) ([][]string, error) {
	if b.flush(); b.err != nil {
		return nil, b.err
	}
	return b.tx.Query(b.ctx, statement)
}

func (b *batch) addSet(statements []Statement, err error) {
	b.fail(err)
	for _, statement := range statements {
		b.add(statement, nil)
	}
}

func (b *batch) flush() {
	if b.err == nil && len(b.statements) > 0 {
		var matched []int64
		matched, b.err = b.tx.Run(b.ctx, b.statements)
		for i := 0; i < len(b.checks) && b.err == nil; i++ {
			if b.checks[i] != nil {
				b.err = b.checks[i](matched[i])
			}
		}
	}
	for i := 0; i < len(b.verdicts) && b.err == nil; i++ {
		b.err = b.verdicts[i]()
	}
	b.statements, b.checks, b.verdicts, b.bytes = nil, nil, nil, 0
}

// listLength returns how many of the rows that are left go into the next upsert or delete. For a server that caches plans, it keeps
// to a few lengths: the short ones, and powers of two.
func (w *Writer) listLength(left int) int {
	const short, longest = 16, 256
	if !w.CachesPlans || left <= short {
		return left
	}
	return min(longest, 1<<(bits.Len(uint(left))-1))
}

// insertRows adds as few statements as the dialect allows. Each consists of before, a list of rows, and after.
func (b *batch) insertRows(l *layout, before, after string, rows []record.Row) {
	last := Statement{Rows: len(rows)}
	for len(rows) > 0 && b.err == nil {
		s := Statement{Table: l.label, Rows: 1, Args: make([]any, 0, len(last.Args))}
		s.Text(before)
		AppendTuples(&s, b.Dialect, l.Table, l.written, rows[0])
		// Sizing the buffer from the first row and the last statement saves growing it many times.
		s.SQL = slices.Grow(s.SQL, min(sendBytes/2, (len(s.SQL)-len(before)+8)*(min(last.Rows, len(rows))-1)+len(after)))
		for rows = rows[1:]; len(rows) > 0 && !b.Dialect.Full(&s) && rows[0].Payload() < sendBytes; rows = rows[1:] {
			s.Rows++
			s.Text(",")
			AppendTuples(&s, b.Dialect, l.Table, l.written, rows[0])
		}
		s.Text(after)
		b.add(s, nil)
		last = s
	}
}

func (b *batch) upsert(l *layout, rows []record.Row) {
	if len(rows) == 0 {
		return
	}
	if b.Sets != nil {
		b.addSet(b.Sets.Upsert(b.ctx, l.Table, rows))
		return
	}
	unheld := l.key != nil && l.KeyIndex().Unheld
	if unheld || b.Autocommit && l.key != nil {
		rows = lastOfEachKey(rows, l.key)
	}
	if unheld || !b.guard(l) {
		b.deleteByKey(l, rows)
	}
	upsert := func(rows []record.Row) {
		for len(rows) > 0 {
			n := b.listLength(len(rows))
			b.insertRows(l, l.upsert, l.upsertEnd, rows[:n])
			rows = rows[n:]
		}
	}
	if b.Evictor == nil {
		upsert(rows)
	} else if err := b.Evictor.Evict(b, l.Table, rows, upsert); b.err == nil {
		b.err = err
	}
}

// guard adds a statement that fails if the sink's table has lost its primary key, since an upsert would then double rows.
// If the key is already known to be missing, it adds nothing and returns false.
func (b *batch) guard(l *layout) bool {
	if b.Keys == nil || l.key == nil || slices.Contains(b.guarded, l.Table) {
		return true
	}
	guard, present := b.Keys.Guard(l.Table)
	if present {
		b.guarded = append(b.guarded, l.Table)
		b.add(Statement{SQL: []byte(guard)}, nil)
	}
	return present
}

func lastOfEachKey(rows []record.Row, key []int) (last []record.Row) {
	places := make(map[string]int, len(rows))
	for _, row := range rows {
		bytes := string(row.AppendKey(nil, key))
		if at, seen := places[bytes]; seen {
			last[at] = row
		} else {
			places[bytes], last = len(last), append(last, row)
		}
	}
	return last
}

func (b *batch) insert(l *layout, rows []record.Row) {
	switch {
	case len(rows) == 0:
	case b.Sets != nil:
		b.addSet(b.Sets.Insert(b.ctx, l.Table, rows))
	default:
		b.insertRows(l, l.insert, "", rows)
	}
}

func (b *batch) deleteByKey(l *layout, rows []record.Row) {
	if b.Sets != nil && len(rows) > 0 {
		b.addSet(b.Sets.Delete(b.ctx, l.Table, rows))
		return
	}
	for len(rows) > 0 && b.err == nil {
		s := Statement{Table: l.label}
		s.Text("DELETE FROM ", b.ownRows(l), " WHERE ")
		rows = rows[AppendKeys(&s, b.Dialect, l.Table, l.key, rows[:b.listLength(len(rows))]):]
		b.add(s, nil)
	}
}
