package warehousesink

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"millrace/internal/connector"
	"millrace/internal/fault"
	"millrace/internal/record"
)

// A table of current rows gets upserts and deletes by key, where a change log gets appended rows. Writing a stretch of
// changes again leaves the same rows, so a flush whose outcome is unknown is simply repeated.

// Upserter is a Target whose tables can hold the source's current rows. A key is unique only within a partition.
type Upserter interface {
	// HoldsCurrentRows reports whether the table exists, and takes only upserts.
	HoldsCurrentRows(ctx context.Context, source record.TableName) (bool, error)
	// Retypes reports whether a change of a source's column needs another type in the warehouse.
	Retypes(before, after *record.Column) bool
}

// ErrRepeatable is the ErrExpired of a flush that has only upserts and deletes, none of which can still take effect.
var ErrRepeatable = fmt.Errorf("%w, or were published without notice", ErrExpired)

// Deletes reports whether a row stands for a delete. It then has only its key, and the columns that name its partition.
func (l *Layout) Deletes(row record.Row) bool {
	return l.CurrentRows && row[len(l.Columns)].Text() == no.Text()
}

// width is the number of values in a row.
func (l *Layout) width() int {
	if l.CurrentRows {
		return len(l.Columns) + 1
	}
	return len(l.Columns)
}

// optionsFor returns the task's options, with CurrentRows set also if the warehouse's table calls for it.
func (s *Sink) optionsFor(ctx context.Context, name record.TableName) (options connector.WarehouseOptions, err error) {
	options = s.config.Warehouse
	if target, upserts := s.target.(Upserter); upserts && !options.CurrentRows && !options.ChangeLogChosen {
		options.CurrentRows, err = target.HoldsCurrentRows(ctx, name)
	}
	return options, err
}

// checkCurrentRows refuses a table in which a change could not find the row that it replaces.
func (r *route) checkCurrentRows(inexactOldRows bool) *fault.Problem {
	where := "table " + r.source.String()
	switch movable := r.movableBy(); {
	case !r.layout.CurrentRows:
	case r.key == nil:
		return fault.New(where, "it has no key, and the warehouse keeps current rows by key").
			WithFix("give it a primary key; or exclude it, and write it to a new table in a task with sink.changeLog: true")
	case slices.ContainsFunc(r.levels, func(l level) bool { return l.Column == connector.EventTime }):
		return fault.New(where, "sink.partitionBy uses %s, so each change would leave the row's old version in an earlier partition", connector.EventTime).
			WithFix("partition by a column of the table, or write to a new table with sink.changeLog: true")
	case inexactOldRows && movable != nil:
		return fault.New(where, "a row moves to another partition when column %s changes, and with a queue source or badRows: keep, "+
			"a change does not always say where the warehouse has the row", movable[0].Column).
			WithFix("name only columns of the key in sink.partitionBy, or write to a new table with sink.changeLog: true")
	}
	return nil
}

// checkOldRows refuses a table of current rows whose partition is named by a column that the source's old rows lack.
func (r *route) checkOldRows(gap connector.OldRowGap) (problems []*fault.Problem) {
	for _, l := range r.movableBy() {
		if r.layout.CurrentRows && l.column != nil && slices.Contains(gap.Columns, l.column.Name) {
			return append(problems, fault.New("table "+r.source.String(), "sink.partitionBy names column %s, and the source does not log its old values, "+
				"so an update or a delete would not say which partition has the row", l.column.Name).
				WithFix("%s or name only columns of the key in sink.partitionBy", gap.Fix))
		}
	}
	return nil
}

// movableBy returns the levels whose value can change while a row keeps its key.
func (r *route) movableBy() (levels []level) {
	for _, l := range r.levels {
		if !slices.Contains(r.key, l.at) {
			levels = append(levels, l)
		}
	}
	return levels
}

// locators returns the columns that say where a row is stored: its key, and those that name its partition.
func (r *route) locators() []int {
	columns := slices.Clone(r.key)
	for _, l := range r.movableBy() {
		if l.at >= 0 {
			columns = append(columns, l.at)
		}
	}
	return columns
}

// addCurrent adds a change as an upsert, after a delete if the row leaves its key or its partition.
func (p *parcel) addCurrent(r *route, e event, change *record.Change) error {
	if change.Op == record.Insert {
		return p.add(r, e, change.After, no, yes)
	}
	hasOld := change.Op == record.Delete || hasOldRow(change)
	leaves := change.Op == record.Delete
	for i, column := range r.locating {
		if i >= len(r.key) && (!hasOld || change.OldKeyOnly || !change.Before[column].Known()) {
			return fault.New("table "+r.source.String(), "a change lacks the old value of column %s, which names the partition that has the row",
				r.source.Columns[column].Name).
				WithFix("have the source log whole old rows (in PostgreSQL, REPLICA IDENTITY FULL), and run `millrace resync` for the table")
		}
		leaves = leaves || hasOld && change.Before[column] != change.After[column]
	}
	if leaves {
		if err := p.addDelete(r, e, change.Before); err != nil || change.Op == record.Delete {
			return err
		}
	}
	return p.add(r, e, change.After, no, yes)
}

// addDelete passes over a row whose key or partition the warehouse cannot hold, since that row was never written.
func (p *parcel) addDelete(r *route, e event, old record.Row) error {
	bare := slices.Repeat(record.Row{record.Null()}, len(old))
	for _, column := range r.locating {
		bare[column] = old[column]
	}
	err := p.add(r, e, bare, yes, no)
	if fault.IsBadRow(err) && !slices.ContainsFunc(r.key, func(column int) bool { return old[column].Kind() == record.KindNull }) {
		return nil
	}
	return err
}

// outdatesRows reports whether a DDL would leave a table of current rows with values of a dropped column, or with the wrong
// type. A change log keeps both as history.
func (s *Sink) outdatesRows(ctx context.Context, step record.TableChange) (bool, error) {
	options, err := s.optionsFor(ctx, step.Before.TableName)
	target, upserts := s.target.(Upserter)
	if err != nil || !options.CurrentRows || !upserts {
		return false, err
	}
	for i := range step.Before.Columns {
		old := &step.Before.Columns[i]
		if now := step.After.ColumnIndex(old.Name); now < 0 || target.Retypes(old, &step.After.Columns[now]) {
			return true, nil
		}
	}
	return false, nil
}

// forgetRoutes makes the next write open the table again. The target may then give an emptied table a new key or new types.
func (s *Sink) forgetRoutes(name record.TableName) {
	s.mu.Lock()
	defer s.mu.Unlock()
	maps.DeleteFunc(s.routes, func(source *record.Table, _ *route) bool { return source.TableName == name })
	delete(s.versions, name)
}
