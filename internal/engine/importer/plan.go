package importer

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"millrace/internal/connector"
	"millrace/internal/engine/dispatch"
	"millrace/internal/record"
)

// unit is what one snapshot copies: one table, or a cascade group.
type unit struct {
	tables []*tableCopy
	exact  bool
}

// NeedsExact reports whether the table must come from an exact snapshot.
func NeedsExact(table *record.Table, groups dispatch.Groups, source connector.Snapshotter) bool {
	return !groups.CanMerge(table) || source.PartialImages()
}

// plan clears the sink's tables that start over, creates the missing ones, and returns the work.
func (im *Importer) plan(ctx context.Context) ([]unit, error) {
	if err := im.restartDropped(ctx); err != nil {
		return nil, err
	}
	partials, err := im.planPartials(ctx)
	if err != nil {
		return nil, err
	}
	live, err := im.describeRestarts(ctx)
	if err != nil {
		return nil, err
	}
	if err := im.clear(ctx, live); err != nil {
		return nil, err
	}
	var copies []*tableCopy
	for _, state := range im.checkpoint.States() {
		if state.Stage != connector.Ready && state.Partial == nil {
			copies = append(copies, &tableCopy{state: *state})
		}
	}
	if partials != nil {
		copies = append(copies, im.takingTurns(partials, copies)...)
	}
	if begun, err := im.beginReloads(ctx, copies); err != nil {
		return nil, err
	} else if !begun {
		return im.plan(ctx)
	}
	groups := dispatch.CascadeGroups(im.checkpoint.Schemas())
	parents := map[record.TableName]bool{} // a foreign key may need any of their indexes
	for _, table := range im.checkpoint.Schemas() {
		for _, key := range table.ForeignKeys {
			parents[key.Parent] = true
		}
	}
	var units []unit
	unitOf := map[record.TableName]int{}
	for _, t := range copies {
		state := &t.state
		if state.Partial != nil {
			t.rows.Store(state.Copied)
			im.report(t)
			units = append(units, unit{tables: []*tableCopy{t}})
			continue
		}
		if err := im.Sink.Create(ctx, state.Table, im.checkpoint.Defaults, !parents[state.Name]); err != nil {
			return nil, err
		}
		t.estimate, err = im.Source.Estimate(ctx, state.Table)
		if err != nil {
			return nil, err
		}
		t.rows.Store(state.Copied)
		im.report(t)
		first := state.Name
		if group := groups[state.Name]; group != nil {
			first = group[0]
		}
		if _, started := unitOf[first]; !started {
			unitOf[first] = len(units)
			units = append(units, unit{exact: state.PartialImages || state.Serial || NeedsExact(state.Table, groups, im.Source)})
		}
		u := &units[unitOf[first]]
		// A staging table with whole rows has no key, so it must get each row only once.
		u.tables, u.exact = append(u.tables, t), u.exact || t.reload != nil && t.reload.plan().Whole
	}
	// The largest go first, so that none of them is left to run alone at the end.
	slices.SortStableFunc(units, func(a, b unit) int { return cmp.Compare(b.tables[0].estimate, a.tables[0].estimate) })
	return units, nil
}

// restartDropped starts an unfinished import over if someone has dropped the sink's table. Resuming it would leave out the rows
// that were copied before.
func (im *Importer) restartDropped(ctx context.Context) error {
	if im.Sink.Reloader == nil {
		return nil
	}
	var restarts []*connector.TableState
	for _, state := range im.checkpoint.States() {
		if state.Stage == connector.Pending || state.Stage == connector.Ready || state.Partial != nil || state.Ownership == connector.Shared {
			continue
		}
		content, err := im.Sink.Content(ctx, state.Name)
		if err != nil {
			return err
		}
		if content == connector.NoTable {
			restarts = append(restarts, im.checkpoint.Restart(state.Name))
		}
	}
	return im.save(ctx, restarts...)
}

// describeRestarts returns the current schema of each table that starts over, or nil for a table that has been dropped.
// If one table of a cascade group starts over, all of them do. That applies to the groups under both the old and the
// current schemas.
func (im *Importer) describeRestarts(ctx context.Context) (map[record.TableName]*record.Table, error) {
	var queue []record.TableName
	for _, state := range im.checkpoint.States() {
		if state.Stage == connector.Pending {
			queue = append(queue, state.Name)
		}
	}
	live := map[record.TableName]*record.Table{}
	before := dispatch.CascadeGroups(im.checkpoint.Schemas())
	for len(queue) > 0 {
		for _, name := range queue {
			table, err := im.Source.Describe(ctx, name)
			if err != nil {
				return nil, err
			}
			live[name] = table
		}
		now := dispatch.CascadeGroups(im.schemasWith(live))
		more := map[record.TableName]bool{}
		for name := range live {
			for _, member := range slices.Concat(before[name], now[name]) {
				if _, described := live[member]; !described {
					more[member] = true
				}
			}
		}
		schemas := im.schemasWith(live)
		for _, name := range slices.Concat(misfits(schemas, live), namesakes(schemas, live), im.unfinishedBeside(live)) {
			more[name] = true
		}
		queue = slices.Collect(maps.Keys(more))
	}
	schemas := im.schemasWith(live)
	if problems := dispatch.Unfit(im.Sink, schemas, im.checkpoint.Selection); len(problems) > 0 {
		return nil, problems[0]
	}
	return live, nil
}

func (im *Importer) schemasWith(live map[record.TableName]*record.Table) []*record.Table {
	var tables []*record.Table
	for name, state := range im.checkpoint.Tables {
		table, described := live[name]
		if !described {
			table = state.Table
		}
		if table != nil {
			tables = append(tables, table)
		}
	}
	return tables
}

// clear saves each table as Pending, removes its old copy, and only then saves its new schema. In any other order, a
// crash could leave a sink table with the old schema while the checkpoint has the new schema.
func (im *Importer) clear(ctx context.Context, live map[record.TableName]*record.Table) error {
	var serial []record.TableName
	if im.Accommodate != nil && len(live) > 0 {
		var err error
		if serial, err = im.Accommodate(ctx, im.schemasWith(live)); err != nil {
			return err
		}
	}
	var states, dragged []*connector.TableState
	for _, name := range slices.SortedFunc(maps.Keys(live), record.TableName.Compare) {
		state := im.checkpoint.Restart(name)
		state.Serial = slices.Contains(serial, name)
		if im.checkpoint.Tables[name].Stage != connector.Pending {
			if state.Ownership == connector.Shared {
				return connector.CannotRecopy(name, "a cascading foreign key links it to a table that is being imported again")
			}
			dragged = append(dragged, im.checkpoint.Restart(name))
		}
		states = append(states, state)
	}
	if err := im.save(ctx, dragged...); err != nil {
		return err
	}
	// Clear the dropped tables first: a table that moved to another schema may map to the same sink table as before.
	gone := slices.DeleteFunc(slices.Clone(states), func(state *connector.TableState) bool { return live[state.Name] != nil })
	present := slices.DeleteFunc(slices.Clone(states), func(state *connector.TableState) bool { return live[state.Name] == nil })
	filled := im.filledTargets()
	for _, state := range slices.Concat(gone, present) {
		if err := im.clearTable(ctx, state, live[state.Name], filled); err != nil {
			return err
		}
		live[state.Name] = state.Table
	}
	// A table that was recreated meanwhile has not been checked for name collisions yet.
	if problems := connector.Collisions(im.Sink, im.schemasWith(live)); len(problems) > 0 {
		return problems[0]
	}
	return im.save(ctx, states...)
}

func (im *Importer) clearTable(ctx context.Context, state *connector.TableState, live *record.Table, filled map[string]bool) (err error) {
	if live == nil && state.Reload != nil && state.Reload.Filled {
		if err := im.permit(record.DropTable, state.Name, "the source no longer has it"); err != nil {
			return err
		}
	}
	inPlace := im.Sink.Reloader != nil && state.Reload != nil && live != nil
	if !inPlace {
		state.Reload = nil
	}
	switch {
	case inPlace:
		err = im.prepareReload(ctx, state, live, filled[im.Sink.Reloader.Target(state.Name)])
	case state.Ownership == connector.Shared || state.Ownership == "" && live == nil:
	case state.Ownership == "":
		state.Ownership, err = im.Claim(ctx, state.Name)
	case sameDefinition(state.Table, live):
		err = im.Sink.Empty(connector.WithReimport(ctx, true), state.Name)
	default:
		state.Ownership = connector.Owned
		err = im.Sink.Drop(connector.WithReimport(ctx, live != nil), state.Name)
	}
	state.Table = live
	if err != nil || live != nil {
		return err
	}
	// The name stays in the checkpoint, so that the stream skips the dropped table's changes. If the table is recreated
	// before From is read, the second catalog query finds it.
	state.From, err = im.Source.Now(ctx)
	if err != nil {
		return err
	}
	state.Table, err = im.Source.Describe(ctx, state.Name)
	if err != nil {
		return err
	}
	if state.Table != nil {
		return im.clearTable(ctx, state, state.Table, filled)
	}
	state.Stage, state.Settled, state.Ownership = connector.Ready, state.From, ""
	return nil
}
