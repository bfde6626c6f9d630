package iceberg

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"

	ice "github.com/apache/iceberg-go"

	"millrace/internal/connector/kit/parquetfile"
	"millrace/internal/fault"
)

// create makes the table unless it exists, and fits it to the shape.
func (t *lakeTable) create(ctx context.Context, s *shape) (*version, error) {
	v, err := t.load(ctx)
	if err == nil && v == nil {
		fields := make([]ice.NestedField, len(s.columns))
		for i, column := range s.columns {
			fields[i] = ice.NestedField{ID: i + 1, Name: column.name, Type: column.typ}
		}
		if err = t.lake.store.confirm(ctx); err == nil {
			spec := s.spec(fields, nil, ice.PartitionDataIDStart-1)
			err = t.lake.catalog.create(ctx, t.id, ice.NewSchema(0, fields...), spec, ice.Properties{
				makerProperty: t.lake.Task, logProperty: strconv.FormatBool(t.lake.keepsLog()),
			})
		}
	}
	if err != nil {
		return nil, t.explain("create", err)
	}
	return t.fit(ctx, s)
}

// fit gives the table the columns and partitions that the shape needs. Other columns stay, unless the table has just been emptied
// to take a new shape.
func (t *lakeTable) fit(ctx context.Context, s *shape) (*version, error) {
	return t.update(ctx, "alter", func(c *change) error {
		fields := c.schema.Fields()
		if c.base.state() == "" {
			if s.fits(c.schema, c.spec) {
				return errUnchanged
			}
			return c.evolve(ctx, fields, s, false)
		}
		c.properties[stateProperty] = ""
		if len(c.base.data) > 0 { // only the branch of a reload was emptied, and a reset has given that up
			return c.evolve(ctx, fields, s, false)
		}
		fields = slices.DeleteFunc(fields, func(f ice.NestedField) bool {
			i := s.place(f.Name)
			return i < 0 || f.Name != s.columns[i].name || !promotes(f.Type, s.columns[i].typ)
		})
		return c.evolve(ctx, fields, s, true)
	})
}

// evolve sets the change's schema to the fields, with whatever the shape needs added or widened. If ordered is set, the columns get
// the shape's order.
func (c *change) evolve(ctx context.Context, fields []ice.NestedField, s *shape, ordered bool) error {
	meta := c.base.meta
	lastID, retyped := meta.LastColumnID(), map[int]ice.NestedField{}
	for _, column := range s.columns {
		added := ice.NestedField{ID: lastID + 1, Name: column.name, Type: column.typ}
		switch i := fieldPlace(fields, column.name); {
		case i < 0:
			fields = append(fields, added)
		case column.heldBy(fields[i]):
			continue
		case promotes(fields[i].Type, column.typ):
			fields[i].Type = column.typ
			continue
		case c.table.lake.keepsLog() && !converts(fields[i].Type, column.typ):
			// A log never loses its history, so the old values stay under another name.
			fields[i].Name = fmt.Sprintf("%s_%d", fields[i].Name, fields[i].ID)
			fields = append(fields, added)
		default:
			retyped[added.ID], fields[i] = fields[i], added
		}
		lastID++
	}
	if ordered {
		slices.SortStableFunc(fields, func(a, b ice.NestedField) int {
			return cmp.Compare(uint(s.place(a.Name)), uint(s.place(b.Name))) // a column that the shape lacks goes last
		})
	}
	c.schema = schemaFor(meta.Schemas(), fields)
	if !s.fitsSpec(fields, c.spec) {
		c.spec = s.spec(fields, meta.PartitionSpecs(), *cmp.Or(meta.LastPartitionSpecID(), new(ice.PartitionDataIDStart-1)))
	}
	if len(retyped) == 0 {
		return nil
	}
	return c.retype(ctx, retyped)
}

// schemaFor returns a schema with the id that the catalog will give it.
func schemaFor(earlier []*ice.Schema, fields []ice.NestedField) *ice.Schema {
	id, wanted := 0, ice.NewSchema(0, fields...)
	for _, old := range earlier {
		if old.Equals(wanted) {
			return old
		}
		id = max(id, old.ID+1)
	}
	return ice.NewSchema(id, fields...)
}

// retype rewrites every file, and converts the values of columns whose types Iceberg cannot promote. It serves sources that cannot
// be imported again. retyped has the field that each new field replaces.
func (c *change) retype(ctx context.Context, retyped map[int]ice.NestedField) error {
	read := c.schema.Fields()
	columns := storedColumns(read)
	var what string
	for i, field := range read {
		if old, replaces := retyped[field.ID]; replaces {
			read[i], columns[i].Convert = old, recaster(old.Type, field.Type)
			what += fmt.Sprintf("; column %s must change from %s to %s", field.Name, old.Type, field.Type)
		}
	}
	refuse := func(reason string) error {
		return fault.New(c.table.lake.catalog.where, "table %s cannot follow the source, because %s%s", c.table.name, reason, what).
			WithFix("keep the column's type with a transform or with source.columns, or write to a new table")
	}
	for _, f := range c.base.data {
		for _, old := range retyped {
			if len(c.base.meta.PartitionSpecByID(f.spec).FieldsBySourceID(old.ID)) > 0 {
				return refuse("the column partitions it")
			}
		}
		written, err := c.draft.rewrite(ctx, c.base, []*file{f}, c.base.dead, read, columns)
		if errors.Is(err, parquetfile.ErrMisfit) {
			return refuse("the new type cannot hold one of its values")
		} else if err != nil {
			return err
		}
		c.removed[f.path] = true
		if err := c.addData(written); err != nil {
			return err
		}
	}
	return nil
}
