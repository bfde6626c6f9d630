package warehousesink

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"millrace/internal/connector"
	"millrace/internal/fault"
	"millrace/internal/record"
)

// What these methods write needs no checkpoint, since repeating it changes no query's result. No write buffer may have
// rows of the table while they run.

// Create makes the table, or adds the columns that it lacks.
func (s *Sink) Create(ctx context.Context, table *record.Table, _ map[string]string, _ bool) error {
	_, err := s.route(ctx, table)
	return err
}

// Finish lets readers find the columns of a table that has no rows.
func (s *Sink) Finish(ctx context.Context, table *record.Table) error {
	if content, err := s.target.Content(ctx, table.TableName); err != nil || content == connector.HasRows {
		return err
	}
	return s.publish(ctx, table, nil)
}

// Empty appends a truncation row to a change log, so that its history stays. In any other table, it removes the rows.
func (s *Sink) Empty(ctx context.Context, name record.TableName) error {
	return s.truncate(ctx, name, nil)
}

// Drop empties the table as Empty does. A warehouse's table outlives the source's.
func (s *Sink) Drop(ctx context.Context, name record.TableName) error { return s.drop(ctx, name, nil) }

func (s *Sink) drop(ctx context.Context, name record.TableName, origin *record.Origin) error {
	if err := s.truncate(ctx, name, origin); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.past.Dropped[s.target.Name(name)] = true
	return nil
}

func (s *Sink) truncate(ctx context.Context, name record.TableName, origin *record.Origin) error {
	options, err := s.optionsFor(ctx, name)
	if err != nil {
		return err
	}
	if options.CurrentRows {
		s.forgetRoutes(name)
	}
	content, err := s.target.Content(ctx, name)
	if err != nil || content != connector.HasRows {
		return err
	}
	if options.PlainRows || options.CurrentRows {
		// A process that has lost the task must not remove its successor's rows.
		if err := s.Save(ctx, connector.Update{}); err != nil {
			return err
		}
		return s.target.Clear(ctx, name)
	}
	table := &record.Table{TableName: name}
	s.mu.Lock()
	if versions := s.versions[name]; versions != nil {
		table = versions[len(versions)-1].source
	}
	s.mu.Unlock()
	marker := record.Row{record.Int(s.reserve(1)), truncated, record.Int(timeOf(origin).UnixMilli()), no, no}
	if err := s.publish(ctx, table, append(marker, slices.Repeat(record.Row{record.Null()}, len(table.Columns))...)); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.past.Retired, s.target.Name(name))
	return nil
}

// publish shows a part that has the one row, or none, in the partition of NULLs.
func (s *Sink) publish(ctx context.Context, table *record.Table, row record.Row) error {
	r, err := s.route(ctx, table)
	if err != nil {
		return err
	}
	only := buffer{route: r, key: string(appendKey(nil, slices.Repeat([]Value{{Null: true}}, len(r.levels))))}
	if row != nil {
		only.blocks, only.rows, only.bytes = [][]byte{pack(nil, row)}, 1, int64(row.Payload())
	}
	ticket, err := s.stage(ctx, r, only.part(nil, leastStage))
	if err != nil || ticket == "" {
		return err
	}
	if err := s.Save(ctx, connector.Update{}); err != nil { // the fence
		return err
	}
	return s.target.Publish(ctx, []string{ticket})
}

// Apply follows a statement after which the published parts are still correct. Any other makes the task import the
// table again.
func (s *Sink) Apply(ctx context.Context, ddl *record.DDL) error {
	if err := CheckPartitionColumns(ddl, s.config.Warehouse); err != nil {
		return err
	}
	for _, step := range ddl.Changes {
		if step.Before == nil || step.After == nil || ddl.Kind == record.CreateTable || ddl.Kind == record.TruncateTable {
			continue
		}
		outdated, err := s.outdatesRows(ctx, step)
		if err != nil {
			return err
		}
		if outdated || ddl.MovesRows || !s.keepsParts(step) {
			return connector.Recopy(fmt.Sprintf("the warehouse cannot follow what this DDL did to the rows: %.300s", ddl.SQL), ddl.Names()...)
		}
	}
	for _, step := range ddl.Changes {
		if err := s.follow(ctx, ddl, step); err != nil {
			return err
		}
	}
	return nil
}

// CheckPartitionColumns refuses a statement that takes away a column of sink.partitionBy. The table's rows would
// leave the partitions in which queries look for them.
func CheckPartitionColumns(ddl *record.DDL, options connector.WarehouseOptions) error {
	for _, step := range ddl.Changes {
		for _, by := range options.PartitionBy {
			if step.Before != nil && step.After != nil && step.Before.ColumnIndex(by.Column) >= 0 && step.After.ColumnIndex(by.Column) < 0 {
				return fault.New("table "+step.After.String(), "a DDL drops or renames column %s, which sink.partitionBy names: %.300s", by.Column, ddl.SQL).
					WithFix("run `millrace resync` for the table, which imports it again into the partition of NULL, " +
						"unless a transform that you add then gives it the column back")
			}
		}
	}
	return nil
}

// keepsParts reports whether a reader that matches columns by name, and reads missing ones as NULL, stays right.
func (s *Sink) keepsParts(step record.TableChange) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	retired := s.past.Retired[s.target.Name(step.Before.TableName)]
	for i := range step.After.Columns {
		if column := &step.After.Columns[i]; step.Source(i) < 0 && (column.Default != nil || slices.Contains(retired, strings.ToLower(column.Name))) {
			return false
		}
	}
	return step.Before.TableName == step.After.TableName && step.KeepsRows()
}

func (s *Sink) follow(ctx context.Context, ddl *record.DDL, step record.TableChange) error {
	// The truncation's row then has the table's columns.
	if err := s.Create(ctx, cmp.Or(step.Before, step.After), nil, false); err != nil {
		return err
	}
	switch {
	case step.After == nil:
		return s.drop(ctx, step.Before.TableName, ddl.Origin)
	case ddl.Kind == record.TruncateTable:
		return s.truncate(ctx, step.Before.TableName, ddl.Origin)
	case step.Before == nil || ddl.Kind == record.CreateTable:
		// A new table may find the rows of a namesake that was there before the task. Only a change log keeps them.
		if options, err := s.optionsFor(ctx, step.After.TableName); err != nil {
			return err
		} else if (options.PlainRows || options.CurrentRows) && !s.config.Truncate {
			if err := connector.CheckNameIsFree(ctx, s.target.Content, s.where, ddl, s.target.Name); err != nil {
				return err
			}
		}
		if err := s.truncate(ctx, step.After.TableName, ddl.Origin); err != nil {
			return err
		}
		return s.publish(ctx, step.After, nil)
	}
	s.retire(step)
	if !slices.ContainsFunc(step.After.Columns, func(c record.Column) bool { return step.Before.ColumnIndex(c.Name) < 0 }) {
		return s.Create(ctx, step.After, nil, false)
	}
	return s.publish(ctx, step.After, nil)
}

func (s *Sink) retire(step record.TableChange) {
	s.mu.Lock()
	defer s.mu.Unlock()
	name := s.target.Name(step.Before.TableName)
	for _, column := range step.Before.Columns {
		if folded := strings.ToLower(column.Name); step.After.ColumnIndex(folded) < 0 && !slices.Contains(s.past.Retired[name], folded) {
			s.past.Retired[name] = append(s.past.Retired[name], folded)
		}
	}
}
