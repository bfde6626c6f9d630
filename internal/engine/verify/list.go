package verify

import (
	"context"
	"slices"
	"strings"

	"millrace/internal/connector"
	"millrace/internal/fault"
	"millrace/internal/lib/typo"
	"millrace/internal/record"
)

// list returns the source's tables that the task has copied or will copy in its first run. It also returns a result for each
// wanted table that cannot be compared, because only the source or only the checkpoint has it.
func (v *Verifier) list(ctx context.Context, checkpoint *connector.Checkpoint) (names []record.TableName, left []*Table, err error) {
	all, err := v.Source.Tables(ctx)
	if err != nil {
		return nil, nil, err
	}
	listed := map[record.TableName]bool{}
	for _, name := range all {
		listed[name] = true
	}
	if checkpoint != nil {
		for _, table := range checkpoint.Schemas() {
			if name := table.TableName; !listed[name] && v.Source.Selection().Has(name) {
				all = append(all, name)
			}
		}
	}
	if v.Wanted == nil {
		if v.Wanted, err = v.pick(all); err != nil {
			return nil, nil, err
		}
	}
	leave := func(name record.TableName, reason string) {
		if v.Wanted(name) && !v.RowsOnly {
			left = append(left, unjudged(&group{names: []record.TableName{name}}, reason))
		}
	}
	for _, name := range all {
		switch {
		case !listed[name]:
			leave(name, "the source no longer has it, and the task has yet to follow")
		case checkpoint == nil || !v.Source.LeavesOut(checkpoint, name):
			names = append(names, name)
		case !checkpoint.Selection.Has(name):
			leave(name, "the task last ran without it")
		}
	}
	return names, left, nil
}

// pick applies Patterns and Excluded. It refuses a pattern that matches nothing, since a typo would otherwise leave a table out
// unnoticed.
func (v *Verifier) pick(names []record.TableName) (func(record.TableName) bool, error) {
	wanted := map[record.TableName]bool{}
	for _, name := range names {
		wanted[name] = len(v.Patterns) == 0
	}
	for i, pattern := range slices.Concat(v.Patterns, v.Excluded) {
		includes := i < len(v.Patterns)
		picked, err := v.Source.Selection().Pick(pattern, names)
		if err != nil {
			return nil, err
		}
		if includes && len(picked) == 0 {
			return nil, noSuchTable(pattern, names)
		}
		for _, name := range picked {
			wanted[name] = includes
		}
	}
	return func(name record.TableName) bool { return wanted[name] }, nil
}

func noSuchTable(pattern string, names []record.TableName) error {
	problem := fault.New("verify", "the task has no table %q: none of its tables matches", pattern)
	var spellings []string
	for _, name := range names {
		spellings = append(spellings, name.Name, name.String())
	}
	if slices.ContainsFunc(spellings, func(spelling string) bool { return strings.HasPrefix(spelling, pattern+",") }) {
		return problem.WithFix(`write a comma in a table's name as \,`).AsWrongCall()
	}
	if nearest, _ := typo.Nearest(pattern, spellings); nearest != "" {
		return problem.WithFix("correct the name; the nearest is %s", nearest).AsWrongCall()
	}
	return problem.WithFix("check source.tables and the source's URL").AsWrongCall()
}
