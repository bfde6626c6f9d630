package transform

import (
	"context"
	"slices"

	"millrace/internal/connector"
	"millrace/internal/fault"
	"millrace/internal/record"
)

// peers returns the other source tables that the task writes to the same sink table.
func (w *wrapper) peers(c *chain) []*connector.TableState {
	if !c.merges() {
		return nil
	}
	place := w.place(c.source)
	return slices.DeleteFunc(w.known(), func(state *connector.TableState) bool {
		return state.Name == c.source || state.Table == nil || state.Ownership == "" || w.place(state.Name) != place
	})
}

// livePeers leaves out the peers that are starting over, and so have no rows to lose.
func (w *wrapper) livePeers(c *chain) []*connector.TableState {
	return slices.DeleteFunc(w.peers(c), func(state *connector.TableState) bool {
		return state.Stage == connector.Pending && state.Ownership != connector.Shared
	})
}

// eraser returns the sink's Eraser if tag columns identify the source table's rows in the sink table. Only the tagged
// rows then count as the table's content, whoever wrote the other rows.
func (w *wrapper) eraser(c *chain) (connector.Eraser, bool) {
	eraser := w.Eraser
	return eraser, eraser != nil && c.tags != nil
}

// Content implements connector.Inspector. The rows of other source tables do not count.
func (w *wrapper) Content(ctx context.Context, name record.TableName) (connector.Content, error) {
	c := w.set.chain(name)
	content, err := w.Sink.Content(ctx, c.target)
	if err != nil || content != connector.HasRows {
		return content, err
	}
	if eraser, ok := w.eraser(c); ok {
		portion, err := c.portion()
		if err != nil {
			return content, err
		}
		if holds, err := eraser.Holds(ctx, portion); holds || err != nil {
			return content, err
		}
		return connector.NoRows, nil
	}
	peers := w.peers(c)
	if len(peers) == 0 || slices.ContainsFunc(peers, func(s *connector.TableState) bool { return s.Ownership == connector.Shared && !s.Unimported }) {
		return content, nil
	}
	return connector.NoRows, nil
}

// Create implements connector.Schemas.
func (w *wrapper) Create(ctx context.Context, table *record.Table, defaults map[string]string, later bool) error {
	p, err := w.vetted(table, true)
	if err != nil {
		return err
	}
	return w.define(p.chain, func() error { return w.create(ctx, p, defaults, later) })
}

// vetted returns a table's plan, or an error if it conflicts with the plans of the checkpoint's tables.
func (w *wrapper) vetted(table *record.Table, alike bool, leaving ...record.TableName) (*plan, error) {
	p, others, err := w.among(table, leaving...)
	if err != nil {
		return nil, err
	}
	if problems := w.checkCascades(p, connector.Selection{}); problems != nil {
		return nil, problems[0]
	}
	if problem := w.checkAmong(p, others, alike); problem != nil {
		return nil, problem
	}
	return p, nil
}

// among returns the plans that a table and the others in its sink table have once it is in the checkpoint.
func (w *wrapper) among(table *record.Table, leaving ...record.TableName) (p *plan, others []*plan, err error) {
	if p, err = w.ownPlan(table); err != nil {
		return nil, nil, err
	}
	place, shards := w.place(p.source), []*plan{p}
	for _, state := range w.known() {
		if state.Table == nil || state.Name == p.source || slices.Contains(leaving, state.Name) || w.place(state.Name) != place {
			continue
		}
		other, err := w.ownPlan(state.Table)
		if err != nil {
			return nil, nil, err
		}
		shards = append(shards, other)
	}
	shards = w.widenAll(shards)
	return shards[0], shards[1:], nil
}

// create creates the sink table, or adapts one that already exists for another source table or for kept rows.
func (w *wrapper) create(ctx context.Context, p *plan, defaults map[string]string, later bool) error {
	if w.Shaper == nil || !p.merges() && p.skips&skipDrop == 0 {
		return w.Sink.Create(ctx, p.out, defaults, later)
	}
	switch content, err := w.Sink.Content(ctx, p.target); {
	case err != nil:
		return err
	case content == connector.NoTable:
		// Create every index now. The source tables that share this table finish concurrently, and each would otherwise
		// build the postponed indexes.
		return w.Sink.Create(ctx, p.out, defaults, later && !p.merges())
	}
	ready := slices.DeleteFunc(w.peers(p.chain), func(peer *connector.TableState) bool { return peer.Stage != connector.Ready })
	if err := w.reshape(ctx, p, widestOf(w.ownPlans(ready))); err != nil {
		return err
	}
	tables := []*record.Table{p.out}
	for _, problem := range w.Sink.Check(ctx, connector.Plan{Tables: tables, Imports: tables}) {
		if !problem.Warning {
			return problem
		}
	}
	return nil
}

// Finish implements connector.Schemas. A merged table is left to finishMerged.
func (w *wrapper) Finish(ctx context.Context, table *record.Table) error {
	p, err := w.plan(table)
	if err != nil || p.merges() {
		return err
	}
	return w.Sink.Finish(ctx, p.out)
}

// Empty implements connector.Schemas.
func (w *wrapper) Empty(ctx context.Context, name record.TableName) error {
	c := w.set.chain(name)
	// A Ready table is emptied only because the source truncated it, and the rules may skip that.
	if state := w.state(name); state != nil && state.Stage == connector.Ready && c.skips&skipTruncate != 0 {
		return nil
	}
	// Once the tagged rows are erased, a truncate could only remove rows that another task has just written.
	_, erasable := w.eraser(c)
	if alone, err := w.vacate(ctx, c); erasable || !alone || err != nil {
		return err
	}
	return w.Sink.Empty(ctx, c.target)
}

// Drop implements connector.Schemas.
func (w *wrapper) Drop(ctx context.Context, name record.TableName) error {
	c := w.set.chain(name)
	// The source has dropped the table during its reload, and the rules may skip that.
	if c.skips&skipDrop != 0 && isReloading(w.state(name)) {
		return nil
	}
	if alone, err := w.vacate(ctx, c); !alone || err != nil || w.sharedWithTasks(c) {
		return err
	}
	if w.AtomicReloads && c.merges() && !connector.IsReimport(ctx) {
		// The source has dropped this table, but the sink's table lives on while another is about to be imported into it.
		w.forgetSchema(name)
		ctx = connector.WithReimport(ctx, len(w.peers(c)) > 0)
	}
	return w.Sink.Drop(ctx, c.target)
}

// vacate removes a table's rows from a shared sink table. It reports whether no other table uses that sink table.
func (w *wrapper) vacate(ctx context.Context, c *chain) (alone bool, err error) {
	peers := w.livePeers(c)
	if eraser, ok := w.eraser(c); ok {
		content, err := w.Sink.Content(ctx, c.target)
		if err != nil || content != connector.HasRows {
			return len(peers) == 0, err
		}
		portion, err := c.portion()
		if err == nil {
			err = eraser.Erase(ctx, portion)
		}
		if err == nil {
			content, err = w.Sink.Content(ctx, c.target)
		}
		return len(peers) == 0 && content != connector.HasRows, err
	}
	// A reload in place of the other tables will delete this table's rows.
	if w.Reloader != nil && slices.ContainsFunc(w.peers(c), isReloading) {
		return false, nil
	}
	// When a table starts over, Save restarts all its peers too. So a Pending table that has live peers has written no
	// rows yet, unless it is copied from an exact snapshot.
	if state := w.state(c.source); len(peers) == 0 || state != nil && state.Stage == connector.Pending && !state.PartialImages {
		return len(peers) == 0, nil
	}
	return false, inseparable(c, peers[0].Name)
}

func inseparable(c *chain, peer record.TableName) error {
	return fault.New("table "+c.source.String(), "its rows must be removed from %s, which cannot tell them from those of %s", c.target.Name, peer).
		WithFix("run with source.onUnsupported: recopy, which imports all of those tables again; or keep the rows with skip: [truncate, drop]")
}
