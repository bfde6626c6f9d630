package badrows

import (
	"context"
	"slices"
	"sort"

	"millrace/internal/connector"
	"millrace/internal/fault"
	"millrace/internal/record"
)

// shownColumns is how many columns an error shows of a bad row that has no key.
const shownColumns = 6

// narrowing finds the bad rows of one write or import by bisection. It writes the rows in order, and halves each part
// that the sink refuses.
type narrowing struct {
	*Manager
	ctx   context.Context
	sink  connector.Sink
	whole *connector.Write
	// timed is set while the time counts as spent on bad rows.
	timed bool
}

func (g *guard) narrowing(ctx context.Context, write *connector.Write) *narrowing {
	return &narrowing{Manager: g.manager, ctx: ctx, sink: g.Sink, whole: write}
}

func (n *narrowing) apply(items []item) error {
	ready, err := n.prepare(items, n.whole)
	if err == nil {
		err = n.send(ready, false)
	}
	if !fault.IsBadRow(err) {
		return err
	}
	return n.narrow(items, ready, err)
}

func (n *narrowing) send(items []item, dryRun bool) error {
	part := &connector.Write{
		Lenient: n.whole.Lenient, Cascades: n.whole.Cascades, Mark: connector.Mark{End: n.whole.Mark.End, Lane: n.whole.Mark.Lane}, Buffer: n.whole.Buffer, DryRun: dryRun,
	}
	if len(n.whole.Mark.Applied) > 0 {
		part.Mark.Applied = spans(items)
	}
	switch fill(part, items, n.sink.Queue != nil); {
	case len(part.Deletes)+len(part.Upserts)+len(part.Changes)+len(part.Mark.Applied) == 0:
		return nil
	case items[0].kind == imported:
		return n.sink.Import(n.ctx, connector.Rows{Table: items[0].Table, Rows: part.Upserts[0].Rows, Copied: items[0].Origin, Buffer: part.Buffer})
	default:
		return n.sink.Write(n.ctx, part)
	}
}

// narrow finds the bad rows after the sink has refused a write. ready is the refused rows, as prepare made them from
// items.
func (n *narrowing) narrow(items, ready []item, refusal error) error {
	if !n.timed {
		n.timed = true
		n.env.Metrics.Narrowing.Start()
		defer func() { n.timed = false; n.env.Metrics.Narrowing.Stop() }()
	}
	switch {
	case len(items) == 0:
		return refusal
	case len(items) == 1 && n.policy.Keep && !ready[0].idle:
		return n.setAside(ready[0], refusal)
	case len(items) == 1:
		return stop(describeForStop(&items[0]), refusal)
	}
	cut, between := middle(items)
	if n.sink.DryRuns && (!between || n.whole.Whole) && !n.policy.Keep {
		return n.blame(ready, refusal)
	}
	if err := n.apply(items[:cut]); err != nil {
		return err
	}
	return n.apply(items[cut:])
}

// middle returns where to split the items: at a boundary between source transactions, if there is one.
func middle(items []item) (cut int, between bool) {
	half := len(items) / 2
	for distance := range half + 1 {
		for _, i := range [2]int{half - distance, half + distance} {
			if i > 0 && i < len(items) && (items[i-1].kind != ordered || items[i-1].At.Txn != items[i].At.Txn) {
				return i, true
			}
		}
	}
	return half, false
}

// blame finds the first bad row of whole transactions, and commits none of them.
func (n *narrowing) blame(items []item, refusal error) error {
	var failure error
	first := sort.Search(len(items)-1, func(last int) bool {
		if failure != nil {
			return true
		}
		err := n.send(items[:last+1], true)
		if fault.IsBadRow(err) {
			refusal = err
		} else {
			failure = err
		}
		return err != nil
	})
	if failure != nil {
		return failure
	}
	return stop(describeForStop(&items[first]), refusal)
}

// setAside keeps a refused row, and then commits its mark.
func (n *narrowing) setAside(it item, refusal error) error {
	keyless, rest := it.Table.Key() == nil, it
	rest.idle, rest.counted = true, true
	switch rekeyed := !keyless && len(it.keys()) > 1; {
	case it.kind == ordered && it.Op != record.Insert && n.whole.Cascading(&it.Change):
		return connector.Recopy("the sink refused a change that cascades to other rows", it.Table.TableName)
	case (keyless || rekeyed) && !it.image().Complete():
		return connector.Recopy("the sink refused a row for which the log has only a partial row image", it.Table.TableName)
	case rekeyed:
		// The update freed the old key in the source, and another row may take that key while this row waits. So delete
		// the old row now.
		rest.Change, rest.idle, it.Change = it.deletion(), false, it.insertion()
	case it.Op == record.Update && it.image().Complete():
		it.After = it.image()
	}
	if err := n.transact(func() error { return n.keep(&it, refusal) }); err != nil {
		return err
	}
	if !it.counted {
		n.count(it.Table.TableName)
	}
	if it.kind == imported && !keyless && n.sink.Reloader != nil {
		err := n.sink.Import(n.ctx, connector.Rows{Table: it.Table, Rows: []record.Row{it.After}, Copied: it.Origin, SetAside: true})
		if !fault.IsBadRow(err) { // a key that the sink refuses has no old version there
			return err
		}
	}
	if rest.idle {
		return n.send([]item{rest}, false)
	}
	return n.apply([]item{rest})
}

// count reports a row that has been set aside, to the write's caller and to the metrics.
func (n *narrowing) count(table record.TableName) {
	if n.whole.Refused != nil {
		n.whole.Refused[table]++
	}
	n.env.Metrics.SetAside(table.String())
}

func (n *narrowing) keep(it *item, refusal error) error {
	e := describe(it)
	e.Identity, e.Until, e.Merged = identity(it), until(it, n.whole), it.kind == merged
	if it.Op != record.Delete || !e.Keyless {
		e.Keys = []string{fingerprint(it.Table, it.image())}
	}
	if it.Op == record.Delete && slices.ContainsFunc(it.Table.Key(), func(c int) bool { return comparesLoosely(&it.Table.Columns[c]) }) {
		// Under a collation that ignores case, a late delete of "A" would remove the new row "a".
		e.Keys = append(e.Keys, anyKey(e.Name))
	}
	e.At = it.At
	if e.Merged {
		e.Horizon = n.horizon
	}
	for _, key := range it.Table.ForeignKeys {
		if e.Parents == nil {
			e.Parents = map[string]string{}
		}
		e.Parents[key.Name] = parentPrint(key.Parent, it.Table, it.image(), key.Columns)
	}
	var old *entry
	for _, same := range n.find(indexKey{kind: hasIdentity, text: e.Identity}) {
		// A table with no key may have identical rows, and the import must keep each of them.
		if !e.Keyless || it.kind != imported || !same.open() && same.Settled {
			old = same
			break
		}
	}
	if it.Op == record.Delete {
		n.refused.Deletes++
	} else {
		n.refused.Upserts++
	}
	return n.admit(e, old, contentOf(&it.Change), refusal)
}

func identity(it *item) string {
	switch {
	case it.kind == imported:
		return fingerprint(it.Table, it.After)
	case it.kind == merged:
		return fingerprint(it.Table, it.Row()) + place(it.Origin)
	case it.Table.Key() == nil:
		return changeName(&it.Change)
	default:
		return fingerprint(it.Table, it.image()) + changeName(&it.Change)
	}
}

// until returns an offset that is past the item. Once the checkpoint reaches it, the item will not be read again.
func until(it *item, write *connector.Write) record.Offset {
	if it.kind == ordered {
		return it.At.Next()
	}
	return write.Mark.End
}

func describe(it *item) *entry {
	key := it.Table.Key()
	e := &entry{Name: it.Table.TableName, Origin: it.Origin, Keyless: key == nil}
	e.Table, e.Key, e.Position = it.Table.String(), it.Table.DescribeKey(it.image(), key), it.Origin.String()
	if it.kind == imported {
		e.Position = "the import at " + e.Position
	}
	return e
}

func describeForStop(it *item) string {
	e := describe(it)
	if e.Keyless {
		columns := make([]int, min(shownColumns, len(it.Table.Columns)))
		for c := range columns {
			columns[c] = c
		}
		e.Key = it.Table.DescribeKey(it.image(), columns)
	}
	return e.where()
}

// stop returns the error with which a bad row stops the task.
func stop(where string, refusal error) error {
	fix := fault.From("", refusal).Fix
	if fix == "" {
		fix = "remove the cause, and run again"
	}
	return fault.New(where, "%s", reason(refusal)).
		WithFix("%s\n       or set `badRows: keep`, which sets such rows aside and goes on", fix)
}
