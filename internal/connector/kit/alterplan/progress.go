package alterplan

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"millrace/internal/record"
)

// Progress says whether a sink's tables show a statement that an earlier run began.
type Progress int

// The kinds of progress.
const (
	// Untold means that the tables cannot tell: the statement changes nothing that a Layout describes.
	Untold Progress = iota
	Undone
	Done
)

// Layout describes a table in a sink's own words. It is nil for a table that does not exist.
type Layout map[Trait]string

// Trait is one thing that a statement can change.
type Trait struct {
	Aspect Aspect
	// Of names the column or the index. It is empty for the table itself.
	Of string
}

// Aspect is a kind of Trait. The aspects are ordered by how reliably a sink reports them, the most reliable first.
type Aspect int

// The aspects.
const (
	Existence Aspect = iota
	Type
	Nullability
	Default
	Index
)

// NewLayout returns the layout of an existing table with no columns.
func NewLayout() Layout { return Layout{{Existence, ""}: "exists"} }

// AddColumn describes a column. A sink that ignores the case of names gives them in one case.
func (l Layout) AddColumn(name, declared string, notNull bool) {
	l[Trait{Existence, name}], l[Trait{Type, name}], l[Trait{Nullability, name}] = "exists", declared, fmt.Sprint(notNull)
}

// AddIndex describes an index or a foreign key by its content, since an operator may give it another name.
func (l Layout) AddIndex(kind string, columns ...string) {
	l[Trait{Index, kind + " " + strings.Join(columns, ", ")}] = "exists"
}

// Sink is what Judge asks of a sink.
type Sink struct {
	// Name returns the same string for all source names that map to one sink table.
	Name func(record.TableName) string
	// Wanted returns the layout that the sink would give a source table. Held returns the layout that the sink has now under a
	// name.
	Wanted func(*record.Table) Layout
	Held   func(record.TableName) (Layout, error)
}

// Judge decides from the shape of the sink's tables whether a statement has taken effect. It is not enough that they have
// changed: an operator who fixes the cause of a refused ALTER may also add an index.
//
// Each trait that the statement changes is evidence for or against. After a refusal, all traits must show the change, since
// the operator may have made part of it by hand. After a crash, the statement has run completely or not at all, so the most
// reliable aspect decides. Where a wrong guess would mix up rows, the error is a connector.RecopyError.
func Judge(ddl *record.DDL, sink Sink) (Progress, error) {
	found, err := gatherEvidence(ddl, sink)
	if err != nil {
		return Untold, err
	}
	var all evidence
	for _, e := range found {
		all.done, all.undone, all.custom = all.done || e.done, all.undone || e.undone, all.custom || e.custom
	}
	if i := slices.IndexFunc(found[:], func(e evidence) bool { return e.done || e.undone }); i >= 0 && !ddl.Refused {
		all = evidence{done: found[i].done, undone: found[i].undone, custom: found[i].custom && ddl.Swaps()}
	}
	if ddl.Swaps() && (all.done == all.undone || all.custom) {
		return Untold, Recopy(ddl, "the sink does not show whether it has swapped tables or columns that look alike")
	}
	// An operator who adds a column by hand may choose its type, which is checked before the next write.
	switch {
	case all.undone || all.custom && (!found[Existence].done || !valuesAreKnown(ddl)):
		return Undone, nil
	case all.done:
		return Done, nil
	default:
		return Untold, nil
	}
}

func valuesAreKnown(ddl *record.DDL) bool {
	_, err := Plans(ddl)
	return err == nil
}

// evidence says whether any trait is as after the statement, as before it, or neither.
type evidence struct{ done, undone, custom bool }

func gatherEvidence(ddl *record.DDL, sink Sink) (found [Index + 1]evidence, err error) {
	before, after := layouts(ddl, sink)
	for _, name := range ddl.Names() {
		held, err := sink.Held(name)
		if err != nil {
			return found, err
		}
		was, now := before[sink.Name(name)], after[sink.Name(name)]
		for _, trait := range slices.Concat(slices.Collect(maps.Keys(was)), slices.Collect(maps.Keys(now))) {
			e := &found[trait.Aspect]
			switch {
			case was[trait] == now[trait]:
			case held[trait] == now[trait]:
				e.done = true
			case held[trait] == was[trait]:
				e.undone = true
			default:
				e.custom = true
			}
		}
	}
	return found, nil
}

// layouts returns the layouts of the statement's tables before and after it, keyed by the sink's names.
func layouts(ddl *record.DDL, sink Sink) (before, after map[string]Layout) {
	before, after = map[string]Layout{}, map[string]Layout{}
	for _, step := range ddl.Changes {
		if step.Before != nil {
			name := sink.Name(step.Before.TableName)
			if _, madeByEarlierStep := after[name]; !madeByEarlierStep {
				before[name] = sink.Wanted(step.Before)
			}
			after[name] = nil
		}
		if step.After != nil {
			after[sink.Name(step.After.TableName)] = sink.Wanted(step.After)
		}
	}
	return before, after
}
