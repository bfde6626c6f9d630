package iceberg

import (
	"context"
	"fmt"
	"slices"
	"strings"

	ice "github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"millrace/internal/connector"
	"millrace/internal/connector/kit/warehousesink"
	"millrace/internal/record"
)

// logSchemas serves tables that keep the change log, which follow a DDL as in any warehouse.
type logSchemas struct {
	connector.Schemas
	lake *lake
}

// Create implements connector.Schemas.
func (s logSchemas) Create(ctx context.Context, source *record.Table, defaults map[string]string, later bool) error {
	if err := (rowSchemas{s.lake}).Create(ctx, source, defaults, later); err != nil {
		return err
	}
	return s.Schemas.Create(ctx, source, defaults, later)
}

// rowSchemas serves tables that hold current or plain rows. Each of its changes to a table is one snapshot.
type rowSchemas struct{ lake *lake }

// Create implements connector.Schemas.
func (s rowSchemas) Create(ctx context.Context, source *record.Table, _ map[string]string, _ bool) error {
	wanted, err := s.lake.shapeOfTable(source)
	if err == nil {
		_, err = s.lake.table(source.TableName).create(ctx, wanted)
	}
	return err
}

// Finish shows readers the rows of a reload, in place of the old ones.
func (s rowSchemas) Finish(ctx context.Context, source *record.Table) error {
	_, err := s.lake.table(source.TableName).update(ctx, "finish", func(c *change) error {
		c.branch = table.MainBranch
		return nil
	})
	return err
}

// Empty implements connector.Schemas.
func (s rowSchemas) Empty(ctx context.Context, name record.TableName) error {
	return s.lake.table(name).clear(ctx, "")
}

// Drop only empties the table, which keeps its grants and its history. A table of the same name then takes it over.
func (s rowSchemas) Drop(ctx context.Context, name record.TableName) error {
	return s.lake.table(name).clear(ctx, stateDropped)
}

// clear removes a table's rows, and leaves it in the state. Before a reload, readers keep the rows, and the task turns to an empty
// branch.
func (t *lakeTable) clear(ctx context.Context, state string) error {
	if v, err := t.load(ctx); err != nil || v == nil {
		return t.explain("empty", err)
	}
	_, err := t.update(ctx, "empty", func(c *change) error {
		hadReaders := len(c.base.data) > 0 || c.branch == reloadBranch
		c.cleared, c.branch = true, table.MainBranch
		if state != "" {
			c.properties[stateProperty] = state
		}
		if connector.IsReimport(ctx) {
			c.properties[stateProperty] = stateEmptied
			if hadReaders {
				c.branch, c.properties[reloadProperty] = reloadBranch, t.lake.store.owned().life
			}
		}
		return nil
	})
	return err
}

// Apply follows a statement that leaves the data files right. Any other makes the task import the tables again.
func (s rowSchemas) Apply(ctx context.Context, ddl *record.DDL) error {
	if err := warehousesink.CheckPartitionColumns(ddl, s.lake.Warehouse); err != nil {
		return err
	}
	reload := connector.Recopy(fmt.Sprintf("Iceberg's files cannot follow what this DDL did to the rows: %.300s", ddl.SQL), ddl.Names()...)
	alters := func(step record.TableChange) bool {
		return step.Before != nil && step.After != nil && ddl.Kind != record.CreateTable && ddl.Kind != record.TruncateTable
	}
	for _, step := range ddl.Changes {
		if alters(step) && (ddl.MovesRows || !keepsFiles(step)) {
			return reload
		}
	}
	for _, step := range ddl.Changes {
		var err error
		switch {
		case alters(step):
			err = s.alter(ctx, step, ddl.SinkChanged, reload)
		case step.After == nil:
			err = s.Drop(ctx, step.Before.TableName)
		case ddl.Kind == record.TruncateTable:
			err = s.Empty(ctx, step.After.TableName)
		default: // a new table may find the rows and columns of a namesake
			if err = s.Drop(ctx, step.After.TableName); err == nil {
				err = s.Create(ctx, step.After, nil, false)
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// keepsFiles reports whether files that were written before the step give the rows after it, when they are read by field id.
func keepsFiles(step record.TableChange) bool {
	if step.Before.TableName != step.After.TableName || step.MayHideRename() {
		return false
	}
	// KeepsRows judges a reader that goes by name. So it is asked about a table whose columns already have their new names.
	names, lineage := map[string]string{}, make([]int, len(step.After.Columns))
	for i, column := range step.After.Columns {
		if lineage[i] = step.Source(i); lineage[i] >= 0 {
			names[strings.ToLower(step.Before.Columns[lineage[i]].Name)] = column.Name
		} else if column.Default != nil {
			return false // the old rows have the default, and their files would give NULL
		}
	}
	before := step.Before.WithColumnNames(func(name string) string {
		if renamed, stays := names[strings.ToLower(name)]; stays {
			return renamed
		}
		return "\x00" + name
	})
	for i, from := range lineage {
		if from < 0 {
			continue
		}
		old, column := &before.Columns[from], &step.After.Columns[i]
		narrow, _ := typeOf(old)
		if wide, _ := typeOf(column); !promotes(narrow, wide) || narrowsInteger(old, column) {
			return false
		}
		if old.Type == record.TypeFloat && column.Type == record.TypeDouble && column.Length == 0 {
			old.Type = record.TypeDouble
		}
	}
	return record.TableChange{Before: before, After: step.After, Lineage: lineage}.KeepsRows()
}

// narrowsInteger reports whether the source may have clipped values, although both types are one in Iceberg.
func narrowsInteger(old, column *record.Column) bool {
	sizes := []string{"tinyint", "smallint", "mediumint", "int", "bigint"}
	from, to := slices.Index(sizes, old.Native), slices.Index(sizes, column.Native)
	return old.Type == record.TypeInt && (to < from || old.Unsigned != column.Unsigned && (column.Unsigned || to == from))
}

// alter renames, drops, adds and widens columns. begun is set if the schema has changed since an earlier run began the statement.
func (s rowSchemas) alter(ctx context.Context, step record.TableChange, begun bool, reload error) error {
	wanted, err := s.lake.shapeOfTable(step.After)
	if err != nil {
		return err
	}
	t := s.lake.table(step.After.TableName)
	if v, err := t.load(ctx); err != nil {
		return t.explain("alter", err)
	} else if v == nil {
		return reload
	}
	stale := false
	_, err = t.update(ctx, "alter", func(c *change) error {
		fields, found := followLineage(c.schema.Fields(), step)
		// An ALTER is one commit. So one that has begun is complete, unless someone else has changed the table.
		if stale = begun && !wanted.fits(c.schema, c.spec) || !begun && !found; begun || stale {
			return errUnchanged
		}
		if err := c.evolve(ctx, fields, wanted, true); err != nil {
			return err
		}
		if c.schema.ID == c.base.schema.ID && c.spec.ID() == c.base.spec.ID() {
			return errUnchanged
		}
		return nil
	})
	if err == nil && stale {
		return reload
	}
	return err
}

// followLineage renames and drops fields as the step does. It returns false if a column that stays is missing, or if a field that
// the source does not have is in the way.
func followLineage(old []ice.NestedField, step record.TableChange) (fields []ice.NestedField, found bool) {
	for i, column := range step.After.Columns {
		if from := step.Source(i); from >= 0 {
			at := fieldPlace(old, step.Before.Columns[from].Name)
			if at < 0 {
				return nil, false
			}
			fields = append(fields, old[at])
			fields[len(fields)-1].Name = column.Name
		}
	}
	for _, field := range old {
		if step.Before.ColumnIndex(field.Name) >= 0 {
			continue
		}
		if i := step.After.ColumnIndex(field.Name); i >= 0 && step.Source(i) >= 0 {
			return nil, false
		}
		fields = append(fields, field)
	}
	return fields, true
}

// inspector adds fingerprints, by which a restart tells whether an ALTER has run.
type inspector struct {
	connector.Inspector
	lake *lake
}

// Fingerprint implements connector.Inspector.
func (i inspector) Fingerprint(ctx context.Context, names []record.TableName) (string, error) {
	var schemas strings.Builder
	for _, name := range names {
		t := i.lake.table(name)
		v, err := t.load(ctx)
		if err != nil {
			return "", t.explain("look at", err)
		}
		if v != nil {
			for _, field := range v.schema.Fields() {
				fmt.Fprintf(&schemas, "%d %q %s,", field.ID, field.Name, field.Type)
			}
		}
		schemas.WriteByte(';')
	}
	return digest(schemas.String()), nil
}
