package verify

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"millrace/internal/connector"
	"millrace/internal/record"
)

// Restore says how a reload gives a table that millrace made its definition back.
type Restore struct {
	// Types is set if each column is to have millrace's type, except those in Keep. They are the sink's columns to which the
	// user gave a type that does no harm.
	Types bool     `json:"types,omitempty"`
	Keep  []string `json:"keep,omitempty"`
	// Nullability names the source's columns that allow NULL on only one side.
	Nullability []string `json:"nullability,omitempty"`
	// Key is set if the table lacks its key, and Indexes if it lacks another index.
	Key     bool `json:"key,omitempty"`
	Indexes bool `json:"indexes,omitempty"`
}

// Amend returns a reload that restores the definition. A reload alters only what an earlier schema explains, so it is given
// one that has the sink's faults.
func (r *Restore) Amend(reload connector.Reload, table *record.Table) *connector.Reload {
	faulty := *table
	faulty.Definition, faulty.Columns = "", slices.Clone(table.Columns)
	for i := range faulty.Columns {
		if column := &faulty.Columns[i]; slices.Contains(r.Nullability, column.Name) {
			column.Nullable = !column.Nullable
		}
	}
	if key := table.KeyIndex(); r.Key || r.Indexes && key == nil {
		faulty.Indexes = nil
	} else if r.Indexes {
		faulty.Indexes = []record.Index{*key}
	}
	reload.Earlier = append(slices.Clip(reload.Earlier), &faulty)
	if r.Types {
		reload.UserTyped, reload.Surveyed = r.Keep, true
	}
	return &reload
}

// restoreColumns returns what gives missing columns their NOT NULL and their indexes back, or nil for a table of the user's.
func (m *member) restoreColumns(lacks []string) *Restore {
	if m.state.Ownership != connector.Owned {
		return nil
	}
	restore := &Restore{Indexes: true}
	for _, c := range m.Table.ColumnIndexes(lacks) {
		restore.Key = restore.Key || slices.Contains(m.Table.Key(), c)
		if origin := m.Origin(c); origin >= 0 && !m.from.Columns[origin].Nullable {
			restore.Nullability = append(restore.Nullability, m.from.Columns[origin].Name)
		}
	}
	return restore
}

// review is the comparison of one sink table's definition with its source's.
type review struct {
	*member
	// shape has the sink's columns in the terms of a source.
	shape *record.Table
	// ours is set if millrace made the table for this source table alone, and has followed each DDL. A table with tags may have
	// been altered by other tasks.
	ours bool
	// original is set on the way back from a cut-over, for a table that millrace did not make. Its types are narrower than the
	// source's wherever the way there had to widen them, as for an unsigned number, and they are the ones that the application knows.
	original bool
	// others has the other source tables that go to the sink's table.
	others []*member

	differences, notes []string
	restore            Restore
	restorable         bool
}

// compareDefinitions reports what keeps the sink's table from holding the source's rows, and what is missing from a table that
// millrace made.
func (c *comparison) compareDefinitions(ctx context.Context) error {
	m := c.members[0]
	d, err := c.Sink.Auditor.Definition(ctx, m.Table)
	if d == nil {
		return cmp.Or(err, errGone)
	}
	shape := new(record.Table) // without a Shaper, the definition alone says which types are too small
	if c.Sink.Shaper != nil {
		shape, err = c.Sink.Shaper.Shape(ctx, m.Table.TableName)
	}
	if shape == nil {
		return cmp.Or(err, errGone)
	}
	r := &review{member: m, shape: shape, others: slices.Concat(c.members[1:], c.neighbours)}
	r.ours = m.state.Ownership == connector.Owned && m.state.Stage == connector.Ready && m.state.Drift == "" && r.others == nil && len(m.Tags) == 0
	r.original = c.wayBack && m.state.Ownership != connector.Owned
	for _, column := range d.Columns {
		r.column(column)
	}
	r.indexes(d)
	c.result.Notes, c.result.Definition, c.result.Problem = r.notes, r.differences, strings.Join(r.differences, "; ")
	if r.differences == nil {
		return nil
	}
	if r.restorable {
		c.result.Damage.Rows, c.result.Damage.Whole, c.result.Damage.Restore = nil, "its definition differs", &r.restore
	}
	return c.confirmProblem(ctx)
}

// errGone never reaches a user, since a table that has moved is compared again.
var errGone = errors.New("the sink's table was dropped during the comparison")

// differs records a difference. restorable says whether a reload could mend it, were the table millrace's own.
func (r *review) differs(restorable bool, format string, args ...any) {
	difference := fmt.Sprintf(format, args...)
	if restorable && r.ours && !r.MayRetain {
		r.restorable = true
	} else {
		difference += " (alter it by hand: a repair does not)"
	}
	r.differences = append(r.differences, difference)
}

func (r *review) note(format string, args ...any) {
	r.notes = append(r.notes, fmt.Sprintf(format, args...))
}

func (r *review) column(c connector.ColumnDefinition) {
	if c.Source < 0 {
		switch {
		case slices.ContainsFunc(r.others, func(m *member) bool { return m.Table.ColumnIndex(c.Name) >= 0 }):
		case c.NotNull && !c.Filled:
			r.differs(false, "only the sink has the column %s, which is NOT NULL with no default, and so refuses new rows", c.Name)
		default:
			r.note("only the sink has the column %s", c.Name)
		}
		return
	}
	source := &r.Table.Columns[c.Source]
	if c.Type != c.WantedType {
		inSink := r.shape.ColumnIndex(c.Name)
		if c.Changes || c.MayChange && r.ours || inSink >= 0 && !r.original && narrower(&r.shape.Columns[inSink], source, r.ours) {
			r.restore.Types = true
			r.differs(true, "column %s is %s, which cannot hold every value of the source's as %s does", c.Name, c.Type, c.WantedType)
		} else {
			r.restore.Keep = append(r.restore.Keep, c.Name)
			if !r.original {
				r.note("column %s is %s, where millrace would create %s", c.Name, c.Type, c.WantedType)
			}
		}
	}
	origin := r.Origin(c.Source)
	restorable := origin >= 0 && r.from.Columns[origin].Nullable == source.Nullable
	switch {
	case c.NotNull && !c.WantedNotNull && source.Nullable && source.Expression == nil: // the log lacks a generated value, so it counts as nullable
		r.differs(restorable, "column %s is NOT NULL, and the source's allows NULL", c.Name)
	case !c.NotNull && c.WantedNotNull && r.ours:
		r.differs(restorable, "column %s allows NULL, and the source's does not", c.Name)
	default:
		return
	}
	if restorable {
		r.restore.Nullability = append(r.restore.Nullability, r.from.Columns[origin].Name)
	}
}

func (r *review) indexes(d *connector.Definition) {
	// A table that has ignored a DDL is compared by its key alone, so its other keys would all seem stricter.
	for i := 0; i < len(d.StricterKeys) && r.state.Drift == ""; i++ {
		r.differs(false, "%s", d.StricterKeys[i].What)
	}
	if d.NoKey != nil {
		// Rows with no key are replaced as a whole, which would lose the values of the user's own columns.
		r.restore.Key = !slices.ContainsFunc(d.Columns, func(c connector.ColumnDefinition) bool { return c.Source < 0 })
		r.differs(r.restore.Key, "%s", d.NoKey.What)
	}
	key := r.Table.KeyIndex()
	isKey := func(index record.Index) bool { return key != nil && index.Unique && sameColumns(index, *key) }
	for _, wanted := range d.WantedIndexes {
		if r.ours && !isKey(wanted) && !slices.ContainsFunc(d.Indexes, func(has record.Index) bool { return serves(has, wanted) }) {
			r.differs(true, "the sink lacks the index on (%s)", strings.Join(indexed(wanted), ", "))
			r.restore.Indexes = true
		}
	}
	for _, has := range d.Indexes {
		known := func(other record.Index) bool { return other.Name == has.Name || sameColumns(other, has) }
		if !isKey(has) && !slices.ContainsFunc(d.WantedIndexes, known) && !slices.ContainsFunc(r.Table.Indexes, known) {
			r.note("only the sink has the index %s", has.Name)
		}
	}
}

func indexed(index record.Index) (columns []string) {
	for _, part := range index.Parts {
		columns = append(columns, strings.ToLower(part.Column))
	}
	return columns
}

func sameColumns(a, b record.Index) bool { return slices.Equal(indexed(a), indexed(b)) }

// serves reports whether an index does the work of a wanted one. MySQL drops a foreign key's index for a longer one by itself.
func serves(has, wanted record.Index) bool {
	if wanted.Unique {
		return has.Unique && sameColumns(has, wanted)
	}
	has.Parts = has.Parts[:min(len(has.Parts), len(wanted.Parts))]
	return sameColumns(has, wanted)
}

// narrower reports whether a sink's column is of the source's kind, and too small for some of its values. Such a column refuses
// them. The sign counts only if signs is set, since a user who declares another knows that the values lie in both ranges.
func narrower(sink, source *record.Column, signs bool) bool {
	isNumber := func(c *record.Column) bool { return c.Type == record.TypeInt || c.Type == record.TypeDecimal }
	switch {
	case !signs && sink.Type == record.TypeInt && source.Type == record.TypeInt && sink.Native == source.Native:
		return false
	case isNumber(sink) && isNumber(source):
		return digits(sink) < digits(source) || signs && sink.Unsigned && !source.Unsigned
	case sink.Type != source.Type:
		return false
	case sink.Type == record.TypeText:
		return capacity(sink) < capacity(source) || sink.Charset != source.Charset && repertoire(sink.Charset) < repertoire(source.Charset)
	case sink.Type == record.TypeBinary:
		return capacity(sink) < capacity(source)
	default:
		return sink.Type == record.TypeBit && sink.Length < source.Length
	}
}

var integerBits = map[string]float64{"tinyint": 8, "smallint": 16, "mediumint": 24, "int": 32, "bigint": 64}

// digits returns the decimal logarithm of the bound on a number's magnitude.
func digits(c *record.Column) float64 {
	switch {
	case c.Type == record.TypeDecimal && c.Length == 0:
		return math.Inf(1)
	case c.Type == record.TypeDecimal:
		return float64(c.Length - c.Scale)
	case c.Unsigned:
		return integerBits[c.Native] * math.Log10(2)
	default:
		return (integerBits[c.Native] - 1) * math.Log10(2)
	}
}

// capacity returns the most characters or bytes that a column holds.
func capacity(c *record.Column) int {
	switch c.Native {
	case "char", "varchar", "binary", "varbinary":
		return c.Length
	case "tinytext", "tinyblob":
		return 1<<8 - 1
	case "text", "blob":
		return 1<<16 - 1
	case "mediumtext", "mediumblob":
		return 1<<24 - 1
	default:
		return math.MaxInt
	}
}

// repertoire ranks character sets by how much of Unicode they have.
func repertoire(charset string) int {
	switch charset {
	case "ascii":
		return 0
	case "utf8mb3", "ucs2":
		return 2
	case "", "utf8mb4", "utf16", "utf16le", "utf32", "gb18030":
		return 3
	default:
		return 1
	}
}
