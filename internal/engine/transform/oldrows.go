package transform

import (
	"slices"

	"millrace/internal/connector"
	"millrace/internal/record"
)

// mapOldRowGaps returns what the old rows lack once they are transformed, by the sink's names.
func mapOldRowGaps(gaps map[record.TableName]connector.OldRowGap, plans []*plan) map[record.TableName]connector.OldRowGap {
	mapped := map[record.TableName]connector.OldRowGap{}
	for _, p := range plans {
		gap, found := gaps[p.source]
		if !found || p.skips&skipUpdate != 0 && p.skips&skipDelete != 0 {
			continue
		}
		lacks := func(at int) bool { return at < len(p.in.Columns) && has(gap.Columns, p.in.Columns[at].Name) }
		onlyKey := slices.ContainsFunc(p.inputs, lacks) // see formerRow
		all := mapped[p.target]
		for i, c := range p.columns {
			if lacks(c.at) || onlyKey && !slices.Contains(p.key, i) {
				all.Columns = append(all.Columns, c.Name)
			}
		}
		if all.Fix != "" {
			all.Fix += " and "
		}
		all.Fix += gap.Fix
		mapped[p.target] = all
	}
	return mapped
}
