package connector

import (
	"context"
	"slices"

	"millrace/internal/record"
)

// Cascading reports whether the change, which is part of the write, made the source cascade to child rows.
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

// CascadeMode says how a sink comes by the changes that a source's foreign keys make and its log leaves out.
type CascadeMode uint8

// The modes.
const (
	// PerformsCascades is for a sink that follows Write.Cascades.
	PerformsCascades CascadeMode = iota
	// NeedsCascades is for any other sink. The engine gives it the cascades as ordinary changes.
	NeedsCascades
	// SkipsCascades is what a task makes of NeedsCascades if the log is enough.
	SkipsCascades
)

// Collator is a source whose foreign keys can be followed outside it. Its offsets must have events; see Offset.EventStart.
type Collator interface {
	// SortKeys returns a key for each text. Two keys are equal exactly if the column's collation finds their texts equal.
	SortKeys(ctx context.Context, column *record.Column, texts []string) ([]string, error)
}
