package transform

import (
	"context"
	"maps"
	"slices"

	"millrace/internal/connector"
	"millrace/internal/record"
)

// A sink with AtomicReloads shows its readers a table's old rows until Finish. The shards of a merged table start over together,
// but end one by one, so only the last of them may finish it.

// finishMerged finishes each merged table whose last import the update ends. It goes by the update, and not by the importer's
// calls of Finish, because an import also ends when the source drops the shard or the task stops selecting it.
func (w *wrapper) finishMerged(ctx context.Context, update connector.Update) error {
	if !w.AtomicReloads {
		return nil
	}
	ended := slices.Clone(update.Remove)
	for _, state := range update.Put {
		if state.Stage == connector.Ready {
			ended = append(ended, state.Name)
		}
	}
	places := map[string]bool{}
	for _, name := range ended {
		if old := w.state(name); old != nil && old.Stage != connector.Ready && w.set.chain(name).merges() {
			places[w.place(name)] = true
		}
	}
	if len(places) == 0 {
		return nil
	}
	w.mu.Lock()
	next := connector.Checkpoint{Tables: maps.Clone(w.states)}
	w.mu.Unlock()
	next.Commit(update)
	for place := range places {
		shards := slices.DeleteFunc(next.States(), func(s *connector.TableState) bool { return s.Table == nil || w.place(s.Name) != place })
		if len(shards) == 0 || slices.ContainsFunc(shards, lacksRows) {
			continue
		}
		p, err := w.plan(shards[0].Table)
		if err == nil {
			err = w.Sink.Finish(ctx, p.out)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func lacksRows(state *connector.TableState) bool {
	return state.Stage == connector.Pending || state.Stage == connector.Copying
}

// forgetSchema keeps a dropped table from counting as a peer. The importer saves that only after it has cleared all tables.
func (w *wrapper) forgetSchema(name record.TableName) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if state := w.states[name]; state != nil && state.Stage == connector.Pending {
		dropped := *state
		dropped.Table = nil
		w.states[name] = &dropped
	}
}

// takesFromPeers reports whether a shard's ALTER would take from the sink's table a column or a key that another shard still has.
func (w *wrapper) takesFromPeers(t transition) bool {
	return slices.ContainsFunc(w.ownPlans(w.peers(t.before.chain)), func(peer *plan) bool {
		return !slices.Equal(t.before.keyNames(), t.after.keyNames()) || slices.ContainsFunc(t.before.out.Columns, func(c record.Column) bool {
			return t.after.out.ColumnIndex(c.Name) < 0 && peer.out.ColumnIndex(c.Name) >= 0
		})
	})
}
