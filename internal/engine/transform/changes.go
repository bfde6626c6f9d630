package transform

import (
	"slices"

	"millrace/internal/connector"
	"millrace/internal/record"
)

// destination holds the properties of the sink that affect how a table's ordered changes are transformed.
type destination struct {
	queue bool
	// lenient is set if the sink's row may differ from a change's Before image.
	lenient bool
	// parent is set if the sink performs cascades from the table. An update must then not become a delete and an
	// insert.
	parent bool
}

// appendChange transforms a change, and appends the result: nothing, one change, or a delete and an insert.
func (p *plan) appendChange(out []record.Change, change *record.Change, to destination) ([]record.Change, error) {
	mapped := *change
	mapped.Table = p.out
	// The sink may lack the row, because its insert was skipped.
	mayLack := p.skips&skipInsert != 0 && !to.queue && !change.Complete()
	if p.steps == nil && !p.reshaped {
		mapped.Tentative = mapped.Tentative || mayLack
		return append(out, mapped), nil
	}
	var err error
	mapped.After = nil
	if change.After != nil {
		// A delete has an After image only when it is half of a key change. The insert, which is the other half,
		// reports any error in that image.
		mapped.After, _, err = p.apply(change.After)
		if err != nil && change.Op != record.Delete {
			return out, err
		}
	}
	mapped.Before, mapped.Tentative, err = p.formerRow(change, mapped.After != nil, to)
	if err != nil {
		return out, err
	}
	mapped.OldKeyOnly = to.queue && mapped.Tentative && !p.knows(change.Before)
	had, has := mapped.Before != nil, mapped.After != nil
	if change.Rekeyed && had && has && !mapped.Tentative || change.Op == record.Update && had && has && (!mapped.Tentative || to.parent || to.queue) {
		mapped.Tentative = mapped.Tentative || mayLack
		return append(out, mapped), nil
	}
	mapped.Rekeyed = false
	if had && (change.Op != record.Insert || !change.Rekeyed) {
		removal := mapped
		removal.Op, removal.After = record.Delete, nil
		out = append(out, removal)
	}
	if has && change.Op != record.Delete {
		if change.Op == record.Update && !mapped.After.Complete() {
			return out, connector.Recopy("a row must be written whole, and the log holds a partial image of it", p.source)
		}
		mapped.Op, mapped.Before, mapped.Tentative = record.Insert, nil, false
		out = append(out, mapped)
	}
	return out, nil
}

// formerRow returns the row that the sink has before the change, or nil if the sink has no such row. If that cannot be
// known, it returns a tentative row in which only the key is reliable.
func (p *plan) formerRow(change *record.Change, hasAfter bool, to destination) (row record.Row, tentative bool, err error) {
	source, unsure := change.Before, to.lenient && !to.queue
	if source != nil {
		var passes bool
		if row, passes, err = p.apply(source); passes || p.key == nil {
			return row, false, err
		}
		// A delete that came through a queue may hold nothing but the key.
		unsure = unsure || err != nil || change.Op == record.Delete && change.Origin != nil && change.Origin.Partition != ""
	} else {
		// A lenient insert replaces any row with the same key, so it must remove that row even if the insert itself is
		// filtered out.
		source, unsure = change.After, unsure && !hasAfter && p.key != nil
	}
	if !unsure {
		return nil, false, nil
	}
	if row, err = p.locate(source); err != nil || !to.queue {
		return row, true, err
	}
	// A queue takes whole images, and must not see values that a filter holds back.
	keyOnly := slices.Repeat(record.Row{record.Null()}, len(row))
	for _, c := range p.key {
		keyOnly[c] = row[c]
	}
	return keyOnly, true, nil
}
