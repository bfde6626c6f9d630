package pipeline

import (
	"millrace/internal/connector"
	"millrace/internal/engine/dispatch"
	"millrace/internal/record"
)

// fullImagesToMergeAgain is how many consecutive full row images let a table that had partial images be merged again.
const fullImagesToMergeAgain = 100_000

// routes decides when a table switches between the merge dispatcher and the conflict dispatcher.
//
// After an import or a crash, the sink may have rows that are newer than the stream. The merge dispatcher tolerates
// that and the conflict dispatcher does not. So a table switches only once the stream has passed everything that was
// written.
type routes struct {
	checkpoint *connector.Checkpoint
	groups     dispatch.Groups
	// highWater is an offset later than every change that an earlier run wrote.
	highWater  record.Offset
	fullImages map[record.TableName]int
	keys       map[*record.Table][]int
	// due is the first offset at which a table that needs another dispatcher may switch, or nil if no table needs to. It
	// is valid while planned is set and merge equals the hotKeyMerge setting.
	due            *record.Offset
	planned, merge bool
}

func newRoutes(checkpoint *connector.Checkpoint) *routes {
	r := &routes{
		checkpoint: checkpoint, groups: dispatch.CascadeGroups(checkpoint.Schemas()),
		fullImages: map[record.TableName]int{}, keys: map[*record.Table][]int{},
	}
	for _, mark := range checkpoint.Marks {
		r.highWater = r.highWater.Max(mark.End)
	}
	return r
}

func (r *routes) exactFrom(state *connector.TableState) record.Offset {
	return r.highWater.Max(state.Settled)
}

func (r *routes) wantsOrder(state *connector.TableState) bool {
	partial := state.PartialImages && r.fullImages[state.Name] < fullImagesToMergeAgain
	return !r.merge || partial || state.Serial || !r.groups.CanMerge(state.Table)
}

// voluntary returns the new states of the tables that would be better served by the other dispatcher, and that may
// switch at the offset.
func (r *routes) voluntary(at record.Offset, merge bool) []*connector.TableState {
	if r.planned && r.merge == merge && (r.due == nil || at.Before(*r.due)) || !at.IsBoundary() {
		return nil
	}
	r.due, r.merge = nil, merge
	var moved []*connector.TableState
	for _, state := range r.checkpoint.Tables {
		if state.Table == nil || r.wantsOrder(state) == state.Ordered {
			continue
		}
		if from := r.exactFrom(state); at.Before(from) {
			if r.due == nil || from.Before(*r.due) {
				r.due = &from
			}
			continue
		}
		next := *state
		next.Ordered, next.PartialImages = !state.Ordered, false
		moved = append(moved, &next)
	}
	r.planned = len(moved) == 0
	return moved
}

// forced finds a merged table that has a partial row image among the changes, and returns its new, ordered state. It
// reports ahead if the sink may have newer rows than the stream, in which case the table must be imported again.
func (r *routes) forced(changes []record.Change) (moved *connector.TableState, ahead bool) {
	var state *connector.TableState
	var key []int
	for i := range changes {
		change := &changes[i]
		if state == nil || change.Table != changes[i-1].Table {
			state, key = r.checkpoint.Tables[change.Table.TableName], r.keyOf(change.Table)
		}
		switch complete := change.Mergeable(key); {
		case !complete && !state.PartialImages && r.groups.CanMerge(state.Table):
			next := *state
			next.Ordered, next.PartialImages = true, true
			return &next, !state.Ordered && firstChangeOf(change.Table, changes).Before(r.exactFrom(state))
		case !state.PartialImages:
		case complete:
			r.fullImages[state.Name]++
			r.planned = r.planned && r.fullImages[state.Name] != fullImagesToMergeAgain
		default:
			delete(r.fullImages, state.Name)
		}
	}
	return nil, false
}

func (r *routes) keyOf(table *record.Table) []int {
	key, known := r.keys[table]
	if !known {
		key = table.Key()
		r.keys[table] = key
	}
	return key
}

func firstChangeOf(table *record.Table, changes []record.Change) record.Offset {
	i := 0
	for changes[i].Table != table {
		i++
	}
	return changes[i].At
}
