package transform

import (
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"millrace/internal/connector"
	"millrace/internal/fault"
	"millrace/internal/record"
)

// fingerprintVersion is the first part of a fingerprint. The skipped operations and a hash of the other effects
// follow.
const fingerprintVersion = "1"

// fingerprint summarizes what the rules do to a table, so that a later run can tell that they have changed. It is empty
// if they leave the table alone.
func (p *plan) fingerprint() string {
	effects := p.effects
	if p.target != p.source {
		effects = append(slices.Clip(effects), p.target.DB, p.target.Name)
	}
	hash := ""
	if effects != nil {
		hash = fmt.Sprintf("%.12x", sha256.Sum256(fmt.Appendf(nil, "%q", effects)))
	}
	if hash == "" && p.skips == 0 {
		return ""
	}
	return fmt.Sprintf("%s:%d:%s", fingerprintVersion, p.skips, hash)
}

// accepts reports whether rows written under the stored fingerprint are still correct. They are if the rules only skip
// more operations, unless the sink's table then needs other keys.
func (p *plan) accepts(stored string) bool {
	parts := func(fingerprint string) (skips, string) {
		_, rest, _ := strings.Cut(fingerprint, ":")
		bits, hash, _ := strings.Cut(rest, ":")
		n, _ := strconv.ParseUint(bits, 10, 8) // the empty fingerprint skips nothing
		return skips(n), hash
	}
	oldSkips, oldHash := parts(stored)
	_, hash := parts(p.fingerprint())
	return hash == oldHash && oldSkips&^p.skips == 0
}

// Changed reports the checkpoint's tables whose rows were written under different rules. Preflight must call it even
// when there are no rules, since an earlier run may have had some.
func (s *Set) Changed(sink connector.Sink, checkpoint *connector.Checkpoint, selection connector.Selection) (problems []*fault.Problem) {
	if checkpoint == nil {
		return nil
	}
	queue := sink.Queue != nil
	for _, state := range checkpoint.States() {
		if state.Table == nil || state.Ownership == "" || !selection.Has(state.Name) || len(s.rules) == 0 && state.Transforms == "" {
			continue
		}
		p, err := s.compile(state.Table)
		if err != nil || p.accepts(state.Transforms) {
			continue // Check reports the error
		}
		problem := fault.New("table "+state.Name.String(), "its transforms have changed, and the sink has rows that were written under the old rules")
		undo := "put the old rules back"
		if slices.ContainsFunc(p.columns, func(c column) bool { return c.hashed }) { // a fingerprint does not tell which part differs
			problem.What = "its transforms or the secret of a hash mask have changed, and the sink has rows that were written under the old rules"
			undo = "put the old rules and the old secret back (check the secret's environment variable)"
		}
		problem.Warning = p.keepOldRows || queue
		if !problem.Warning {
			problem = problem.WithFix("%s; or run once with the table in source.exclude, drop the sink's table, and "+
				"then remove it from source.exclude; or, to leave those rows as they are, give it a rule with keepOldRows: true", undo)
		}
		problems = append(problems, problem)
	}
	return problems
}

// known returns the checkpoint's tables, in no order.
func (w *wrapper) known() []*connector.TableState {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Collect(maps.Values(w.states))
}

func (w *wrapper) state(name record.TableName) *connector.TableState {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.states[name]
}

// Load implements connector.Store.
func (w *wrapper) Load(ctx context.Context) (*connector.Checkpoint, error) {
	checkpoint, err := w.Sink.Load(ctx)
	if err != nil {
		return nil, err
	}
	w.plans.Clear()
	w.mu.Lock()
	defer w.mu.Unlock()
	if clear(w.states); checkpoint != nil {
		maps.Copy(w.states, checkpoint.Tables)
	}
	w.merged.Store(new(mergedPlans))
	return checkpoint, nil
}

// Acquire also records the rule changes that preflight accepted, before any row is written under the new rules.
func (w *wrapper) Acquire(ctx context.Context, previous int64) (int64, error) {
	epoch, err := w.Sink.Acquire(ctx, previous)
	if err == nil {
		_, err = w.Load(ctx)
	}
	if err != nil {
		return epoch, err
	}
	var update connector.Update
	for _, state := range w.known() {
		if next := w.stamped(state); next.Transforms != state.Transforms {
			update.Put = append(update.Put, next)
		}
	}
	if update.Put != nil {
		err = w.Save(ctx, update)
	}
	return epoch, err
}

func (w *wrapper) stamped(state *connector.TableState) *connector.TableState {
	next := *state
	if state.Table != nil {
		if p, err := w.ownPlan(state.Table); err == nil {
			next.Transforms = p.fingerprint()
		}
	}
	return &next
}

// Save implements connector.Store. Every new import of a table begins with a Save, so this is where an import that
// would destroy rows is refused.
func (w *wrapper) Save(ctx context.Context, update connector.Update) error {
	dragged, err := w.reviewRestarts(update)
	if err != nil {
		return err
	}
	// After a failover, the update has a state for every table.
	update.Put = append(slices.DeleteFunc(slices.Clone(update.Put), func(state *connector.TableState) bool {
		return slices.ContainsFunc(dragged, func(other *connector.TableState) bool { return other.Name == state.Name })
	}), dragged...)
	var stale error
	if dragged != nil {
		stale = fmt.Errorf("%s is imported again, with every table that shares its sink table", update.Put[0].Name)
	}
	for i, state := range update.Put {
		update.Put[i] = w.stamped(state)
		if update.Head == nil && w.keepStartPosition(update.Put[i]) {
			stale = fmt.Errorf("%s has been reloaded, and its changes are replayed from before that", state.Name)
		}
	}
	if err := w.finishMerged(ctx, update); err != nil {
		return err
	}
	if err := w.Sink.Save(ctx, update); err != nil {
		return err
	}
	w.commit(update)
	if stale != nil {
		// The caller's checkpoint differs from the stored one, so force a restart, which loads that.
		return fault.Transient(stale)
	}
	return nil
}

func (w *wrapper) commit(update connector.Update) {
	w.mu.Lock()
	defer w.mu.Unlock()
	newSchema := func(state *connector.TableState) bool {
		old := w.states[state.Name]
		return old == nil || old.Table != state.Table
	}
	if len(update.Remove) > 0 || slices.ContainsFunc(update.Put, newSchema) {
		w.merged.Store(new(mergedPlans))
	}
	(&connector.Checkpoint{Tables: w.states}).Commit(update)
}

// reviewRestarts returns further tables that must be imported again with those of the update, because they share a sink
// table in which their rows cannot be told apart.
func (w *wrapper) reviewRestarts(update connector.Update) (dragged []*connector.TableState, err error) {
	var restarts []*connector.TableState
	for _, state := range update.Put {
		old := w.state(state.Name)
		if old != nil && old.Removed != nil { // it is selected again, and its old rows are still there
			old = old.Removed
		}
		if state.Stage == connector.Pending && old != nil && old.Stage != connector.Pending && old.Table != nil {
			restarts = append(restarts, old)
		}
	}
	for i := 0; i < len(restarts); i++ {
		old, c := restarts[i], w.set.chain(restarts[i].Name)
		if old.Stage == connector.Ready && c.skips.retains() && !w.mayReload(old, update) {
			return nil, losesKeptRows(old.Name)
		}
		if _, erasable := w.eraser(c); erasable {
			continue
		}
		for _, peer := range w.livePeers(c) {
			named := func(state *connector.TableState) bool { return state.Name == peer.Name }
			if slices.ContainsFunc(restarts, named) {
				continue
			}
			if peer.Ownership == connector.Shared {
				return nil, connector.CannotRecopy(peer.Name, "it shares its sink table with "+old.Name.String())
			}
			restarts = append(restarts, peer)
			dragged = append(dragged, (&connector.Checkpoint{Tables: map[record.TableName]*connector.TableState{peer.Name: peer}}).Restart(peer.Name))
		}
	}
	return dragged, nil
}
