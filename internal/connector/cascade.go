package connector

import (
	"slices"

	"millrace/internal/record"
)

// Cascading reports whether the source changed child rows along with one of the write's changes.
func (w *Write) Cascading(change *record.Change) bool {
	return !change.ChecksOff && slices.ContainsFunc(w.Cascades[change.Table.TableName], func(r Reference) bool {
		if change.Op == record.Delete {
			return r.Key.OnDelete != ""
		}
		return change.Op == record.Update && r.Key.OnUpdate != "" &&
			slices.ContainsFunc(change.Table.ColumnIndexes(r.Key.ParentColumns), func(c int) bool {
				return c < 0 || change.After[c].Known() && change.After[c] != change.Before[c]
			})
	})
}
