package verify

import (
	"context"
	"slices"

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
	leave := func(name record.TableName, reason string) {
		if v.Wanted(name) && !v.RowsOnly {
			left = append(left, unjudged(&group{names: []record.TableName{name}}, reason))
		}
	}
	listed := map[record.TableName]bool{}
	for _, name := range all {
		listed[name] = true
		switch {
		case checkpoint == nil || !v.Source.LeavesOut(checkpoint, name):
			names = append(names, name)
		case !checkpoint.Selection.Has(name):
			leave(name, "the task last ran without it")
		}
	}
	if checkpoint != nil {
		for _, table := range checkpoint.Schemas() {
			if name := table.TableName; !listed[name] && v.Source.Selection().Has(name) {
				all = append(all, name)
				leave(name, "the source no longer has it, and the task has yet to follow")
			}
		}
	}
	return names, left, v.checkPatterns(all)
}

// checkPatterns refuses a pattern that matches nothing, since a typo would otherwise leave a table out unnoticed.
func (v *Verifier) checkPatterns(names []record.TableName) error {
	for _, pattern := range v.Patterns {
		if slices.ContainsFunc(names, func(name record.TableName) bool { return v.Source.Selection().Matches(pattern, name) }) {
			continue
		}
		problem := fault.New("verify", "the task has no table %q: none of its tables matches", pattern)
		var spellings []string
		for _, name := range names {
			spellings = append(spellings, name.Name, name.String())
		}
		if nearest, _ := typo.Nearest(pattern, spellings); nearest != "" {
			return problem.WithFix("correct the name; the nearest is %s", nearest).AsWrongCall()
		}
		return problem.WithFix("check source.tables and the source's URL").AsWrongCall()
	}
	return nil
}
