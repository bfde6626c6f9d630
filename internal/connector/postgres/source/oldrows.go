package source

import (
	"context"
	"slices"
	"strings"

	"millrace/internal/connector"
	"millrace/internal/record"
)

// OldRowGaps implements connector.OldRowChecker. Old rows are whole only if a table and all of its partitions have REPLICA
// IDENTITY FULL.
func (s *Source) OldRowGaps(ctx context.Context) (map[record.TableName]connector.OldRowGap, error) {
	relations, err := s.relations(ctx, s.DB)
	if err != nil {
		return nil, err
	}
	gaps := map[record.TableName]connector.OldRowGap{}
	for _, r := range relations {
		var fixes []string
		require := func(name record.TableName, identity string) {
			if identity != string(fullIdentity) {
				fixes = append(fixes, "ALTER TABLE "+quoteName(name)+" REPLICA IDENTITY FULL;")
			}
		}
		require(r.Table.TableName, r.Identity)
		for _, heap := range r.Heaps {
			if heap.OID != r.OID {
				require(heap.TableName, heap.Identity)
			}
		}
		if fixes == nil {
			continue
		}
		gap, key := connector.OldRowGap{Fix: "run " + strings.Join(fixes, " ")}, r.Table.Key()
		for i, column := range r.Table.Columns {
			if !slices.Contains(key, i) {
				gap.Columns = append(gap.Columns, column.Name)
			}
		}
		gaps[r.Table.TableName] = gap
	}
	return gaps, nil
}
