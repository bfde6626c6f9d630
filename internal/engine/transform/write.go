package transform

import (
	"context"
	"maps"
	"reflect"

	"millrace/internal/connector"
	"millrace/internal/record"
)

type cascades = map[record.TableName][]connector.Reference

// mappedCascades is cached between writes, because a sink recognizes unchanged cascades by the map's identity.
type mappedCascades struct{ from, to cascades }

// Write implements connector.Writer. A write with no rows left is still passed on, so that its mark is stored and its
// Turn is passed.
func (w *wrapper) Write(ctx context.Context, write *connector.Write) error {
	out := *write
	err := w.mapMerged(write, &out)
	if err == nil {
		err = w.mapOrdered(write, &out)
	}
	if err == nil && w.Cascades == connector.PerformsCascades {
		out.Cascades, err = w.mapCascades(write.Cascades)
	}
	if err != nil {
		return err
	}
	return w.unmapError(w.Sink.Write(ctx, &out))
}

// mapMerged turns an image that fails a filter into a tombstone, since the sink may hold an earlier version.
func (w *wrapper) mapMerged(write, out *connector.Write) error {
	out.Deletes, out.Upserts = nil, nil
	for _, rows := range write.Deletes {
		p, err := w.plan(rows.Table)
		if err == nil && !p.untouched() {
			rows, err = p.locateAll(rows)
		}
		if err != nil {
			return err
		}
		out.Deletes = append(out.Deletes, rows)
	}
	for _, rows := range write.Upserts {
		var failed connector.Rows
		p, err := w.plan(rows.Table)
		if err == nil && !p.untouched() {
			rows, failed, err = p.split(rows, true)
		}
		if err != nil {
			return err
		}
		if len(failed.Rows) > 0 {
			out.Deletes = append(out.Deletes, failed)
		}
		if len(rows.Rows) > 0 {
			out.Upserts = append(out.Upserts, rows)
		}
	}
	return nil
}

func (w *wrapper) mapOrdered(write, out *connector.Write) (err error) {
	var p *plan
	var to destination
	copied := false
	for i := range write.Changes {
		change := &write.Changes[i]
		if p == nil || p.in != change.Table {
			if p, err = w.plan(change.Table); err != nil {
				return err
			}
			if !copied && !p.untouched() {
				out.Changes = append(make([]record.Change, 0, len(write.Changes)), write.Changes[:i]...)
				out.Lenient, copied = map[record.TableName]bool{}, true
				maps.Copy(out.Lenient, write.Lenient)
			}
			to = destination{queue: w.queue, lenient: write.Lenient[p.source] || p.skips != 0, parent: len(write.Cascades[p.source]) > 0}
			if copied && to.lenient {
				out.Lenient[p.target] = true
			}
		}
		if copied {
			out.Changes, err = p.appendChange(out.Changes, change, to)
			if err != nil {
				return err
			}
		}
	}
	return nil
}

func (w *wrapper) mapCascades(from cascades) (cascades, error) {
	if len(from) == 0 {
		return from, nil
	}
	if last := w.cascades.Load(); last != nil && reflect.ValueOf(last.from).Pointer() == reflect.ValueOf(from).Pointer() {
		return last.to, nil
	}
	to := cascades{}
	for name, references := range from {
		parent := w.set.chain(name)
		for _, reference := range references {
			child, err := w.plan(reference.Child)
			if err != nil {
				return nil, err
			}
			if key, flaw := child.mapForeignKey(reference.Key, parent); flaw == "" {
				to[parent.target] = append(to[parent.target], connector.Reference{Child: child.out, Key: key})
			} else if !w.queue {
				return nil, brokenCascade(child, key, flaw)
			}
		}
	}
	w.cascades.Store(&mappedCascades{from, to})
	return to, nil
}

// Import implements connector.Writer.
func (w *wrapper) Import(ctx context.Context, rows connector.Rows) error {
	reloading, planFor := isReloading(w.state(rows.Table.TableName)), w.plan
	if reloading {
		planFor = w.reloadPlan
	}
	var failed connector.Rows
	p, err := planFor(rows.Table)
	switch {
	case err != nil || p.untouched():
	case rows.SetAside:
		rows, err = p.locateAll(rows)
		rows.SetAside = true
	default:
		buffer := rows.Buffer
		// A reload that keeps deleted rows must still remove those that have left the filter.
		rows, failed, err = p.split(rows, reloading && p.skips.retains())
		rows.Buffer = buffer
	}
	if err == nil && len(failed.Rows) > 0 {
		err = w.Sink.Write(ctx, &connector.Write{Deletes: []connector.Rows{failed}})
	}
	if err == nil && len(rows.Rows) > 0 {
		err = w.Sink.Import(ctx, rows)
	}
	return w.unmapError(err)
}
