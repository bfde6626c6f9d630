package iceberg

import (
	"context"
	"fmt"
	"strings"

	ice "github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"millrace/internal/connector"
	"millrace/internal/connector/kit/alterplan"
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
	if !s.lake.Truncate {
		if err := connector.CheckNameIsFree(ctx, s.lake.Content, s.lake.catalog.where, ddl, s.lake.Name); err != nil {
			return err
		}
	}
	plans, err := alterplan.Plans(ddl)
	if err != nil {
		return err
	}
	for _, plan := range plans {
		if reason := outdatesFiles(plan); reason != "" {
			return alterplan.Recopy(ddl, reason)
		}
	}
	for i, step := range ddl.Changes {
		switch {
		case plans[i] != nil:
			err = s.alter(ctx, ddl, plans[i])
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

// outdatesFiles says why files that were written before the plan do not give the rows after it, when they are read by field id. It
// returns "" if they do, or if the plan is nil. A new key needs no new files, since the key index is then read again.
func outdatesFiles(plan *alterplan.Plan) string {
	if plan == nil {
		return ""
	}
	if plan.Before.TableName != plan.After.TableName {
		return "the table has a new name"
	}
	for _, added := range plan.Added {
		if added.Value.Kind() != record.KindNull {
			return "the old rows have a value in the new column " + added.Column.Name + ", and their files would give NULL"
		}
	}
	for _, kept := range plan.Kept {
		narrow, _ := typeOf(kept.Old)
		wide, _ := typeOf(kept.New)
		switch {
		case !promotes(narrow, wide):
			return fmt.Sprintf("Iceberg cannot promote %s from %s to %s", kept.New.Name, narrow, wide)
		case wide.Equals(types.String) && kept.Old.Scale != kept.New.Scale:
			return kept.New.Name + " is stored as text, and now has a fraction of another length"
		}
	}
	return ""
}

// alter renames, drops, adds and widens columns.
func (s rowSchemas) alter(ctx context.Context, ddl *record.DDL, plan *alterplan.Plan) error {
	wanted, err := s.lake.shapeOfTable(plan.After)
	if err != nil {
		return err
	}
	t := s.lake.table(plan.After.TableName)
	if v, err := t.load(ctx); err != nil {
		return t.explain("alter", err)
	} else if v == nil {
		return alterplan.Recopy(ddl, "the sink's table is gone")
	}
	var stale string
	seen := t.fingerprinted.Swap(nil)
	_, err = t.update(ctx, "alter", func(c *change) (err error) {
		fields, found := followLineage(c.schema.Fields(), plan.TableChange)
		switch {
		case seen != nil && seen.ID != c.schema.ID:
			// An earlier run's commit of this very statement may have come late. Swapping two names again would undo it.
			stale = "the sink's table changed while the statement was applied"
		case ddl.SinkChanged && wanted.fits(c.schema, c.spec):
			// An ALTER is one commit. So one that an earlier run began is complete, unless someone else has changed the table. The
			// empty snapshot completes a commit that was cut short, as before the catalog's version hint.
			return nil
		case ddl.SinkChanged || !found:
			stale = "the sink's table has other columns than the source's had"
		default:
			if stale, err = c.base.checkGuards(ctx, plan.Guards); err != nil {
				return err
			}
		}
		if stale != "" {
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
	if err == nil && stale != "" {
		return alterplan.Recopy(ddl, stale)
	}
	return err
}

// checkGuards scans for a value that the source has replaced, and returns the reason for a reload if it finds one. The table must
// have the guards' columns.
func (v *version) checkGuards(ctx context.Context, guards []alterplan.Guard) (reason string, err error) {
	fields := v.schema.Fields()
	for _, guard := range guards {
		field := fields[fieldPlace(fields, guard.Column)]
		for row, err := range v.rows(ctx, []ice.NestedField{field}) {
			if err != nil {
				return "", err
			}
			if guard.Matches(row[0]) {
				return guard.Reason(), nil
			}
		}
	}
	return "", nil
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
			t.fingerprinted.Store(v.schema)
			for _, field := range v.schema.Fields() {
				fmt.Fprintf(&schemas, "%d %q %s,", field.ID, field.Name, field.Type)
			}
		}
		schemas.WriteByte(';')
	}
	return digest(schemas.String()), nil
}
