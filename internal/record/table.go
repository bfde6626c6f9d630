package record

import (
	"cmp"
	"slices"
	"strings"
)

// Generation says whether the source computes a column.
type Generation string

// The ways a column gets its value; the empty Generation is an ordinary column.
const (
	Stored   Generation = "stored"
	Virtual  Generation = "virtual"
	RowStart Generation = "rowStart" // of a system-versioned table
	RowEnd   Generation = "rowEnd"
)

// Column describes one column, invisible ones included.
type Column struct {
	Name string `json:"name"`
	Type Type   `json:"type"`
	// Native is MySQL's name for the type in lower case, with no length: "mediumint", "varchar", "point". It also gives the
	// size of an integer, a text or bytes from any other source. It is empty for a type that MySQL lacks; see Basic.
	Native string `json:"native"`
	// Foreign is the type as PostgreSQL spells it, where that is the source: "timestamp(3) with time zone". If the column is
	// declared with a domain, Domain spells that, and Foreign the type under it.
	Foreign string `json:"foreign,omitempty"`
	Domain  string `json:"domain,omitempty"`
	// Expression is set if a PostgreSQL source generates the column. Rows carry its values, as for any other column.
	Expression *Expression `json:"expression,omitempty"`
	// Element is the type of an array's elements. It is never an array, an enum or a set.
	Element *Column `json:"element,omitempty"`
	// Length counts the characters, bytes, bits or decimal digits of a type that declares them.
	Length int `json:"length,omitempty"`
	// Scale counts the digits after the point of a decimal or a time.
	Scale         int        `json:"scale,omitempty"`
	Unsigned      bool       `json:"unsigned,omitempty"`
	Nullable      bool       `json:"nullable,omitempty"`
	Charset       string     `json:"charset,omitempty"`
	Collation     string     `json:"collation,omitempty"`
	Labels        []string   `json:"labels,omitempty"` // of an ENUM or SET, in UTF-8
	Generated     Generation `json:"generated,omitempty"`
	AutoIncrement bool       `json:"autoIncrement,omitempty"`
	// Zoned is set, in place of Generated, for a stored generated column whose values depend on their writer's time zone.
	Zoned bool `json:"zoned,omitempty"`
	// Default is nil when the column has none, or has NULL.
	Default *Default `json:"default,omitempty"`
	// Flag is set for MySQL's TINYINT(1), which applications use as a boolean.
	Flag bool `json:"flag,omitempty"`
	// ConvertedFrom is the source's type if a type rule has given the column another.
	ConvertedFrom Type `json:"-"`
}

// IgnoresCase reports whether the column's MySQL collation ignores case.
func (c *Column) IgnoresCase() bool {
	return c.Type == TypeText && strings.HasSuffix(c.Collation, "_ci")
}

// IgnoresASCIICase is IgnoresCase without the Turkic collations, to which i and I are different letters.
func (c *Column) IgnoresASCIICase() bool {
	return c.IgnoresCase() && !strings.Contains(c.Collation, "turkish") && !strings.Contains(c.Collation, "_tr_")
}

// PadsSpaces reports whether the column's collation ignores trailing spaces.
func (c *Column) PadsSpaces() bool {
	return !strings.Contains(c.Collation, "_0900_") && !strings.Contains(c.Collation, "_nopad_")
}

// HasSynonyms reports whether the source may find two values equal that differ in their payloads, for a reason that no
// collation tells. Examples are PostgreSQL's 1.0 and 1.00, its 1 day and 24 hours, and the type of an extension.
func (c *Column) HasSynonyms() bool {
	switch c.Type {
	case TypeInterval, TypeArray, TypeOpaque, TypeJSON:
		return true
	case TypeDecimal:
		return c.Length == 0 && c.Foreign != ""
	case TypeText:
		return c.Foreign != "" && c.Foreign != "text" && !strings.HasPrefix(c.Foreign, "character")
	default:
		return false
	}
}

// Default is a column's default: a constant's text with no quotes, or an expression.
type Default struct {
	Text       string `json:"text"`
	Expression bool   `json:"expression,omitempty"`
	// Evaluated is set on a constant that the source declares as an expression, such as (JSON_ARRAY()).
	Evaluated bool `json:"evaluated,omitempty"`
}

// Expression is how PostgreSQL generates a column.
type Expression struct {
	SQL string `json:"sql"`
	// Locale is empty if every database gets the same result. Otherwise it describes the collations, or whatever else, that
	// the result depends on.
	Locale string `json:"locale,omitempty"`
}

// IndexPart is one column or expression of an index.
type IndexPart struct {
	Column     string `json:"column,omitempty"` // empty for an expression
	Prefix     int    `json:"prefix,omitempty"` // leading characters or bytes indexed; 0 for all
	Descending bool   `json:"descending,omitempty"`
}

// Index is a primary key, a unique key or a plain index.
type Index struct {
	Name    string      `json:"name"`
	Primary bool        `json:"primary,omitempty"`
	Unique  bool        `json:"unique,omitempty"` // also set on a primary key
	Method  string      `json:"method,omitempty"` // "fulltext", "spatial", "hash" (a long unique key) or empty
	Parts   []IndexPart `json:"parts"`
	// Unheld marks a key for which the sink's table has no unique index, so that an upsert cannot rely on it.
	Unheld bool `json:"unheld,omitempty"`
}

// Action is what a foreign key does to child rows. The empty Action changes none.
type Action string

// The actions that change child rows.
const (
	Cascade Action = "cascade"
	SetNull Action = "setNull"
)

// ForeignKey ties a table's columns to a parent's.
type ForeignKey struct {
	Name          string    `json:"name"`
	Columns       []string  `json:"columns"`
	Parent        TableName `json:"parent"`
	ParentColumns []string  `json:"parentColumns"`
	OnDelete      Action    `json:"onDelete,omitempty"`
	OnUpdate      Action    `json:"onUpdate,omitempty"`
}

// Cascades reports whether a change of the parent can change child rows.
func (f ForeignKey) Cascades() bool { return f.OnDelete != "" || f.OnUpdate != "" }

// TableName names a table at the source.
type TableName struct {
	DB   string `json:"db"`
	Name string `json:"name"`
}

// String returns "db.table" for messages. It is not safe in SQL, nor unique.
func (n TableName) String() string { return n.DB + "." + n.Name }

// Compare orders names by database, then table.
func (n TableName) Compare(other TableName) int {
	return cmp.Or(cmp.Compare(n.DB, other.DB), cmp.Compare(n.Name, other.Name))
}

// Table is one version of a table's schema. It is immutable once shared: DDL makes a new Table.
type Table struct {
	TableName
	Columns     []Column     `json:"columns"`
	Indexes     []Index      `json:"indexes,omitempty"`
	ForeignKeys []ForeignKey `json:"foreignKeys,omitempty"`
	Collation   string       `json:"collation,omitempty"` // the default for new columns
	Engine      string       `json:"engine,omitempty"`    // in lower case
	Versioned   bool         `json:"versioned,omitempty"` // MariaDB's system versioning
	// Definition is the source's own CREATE statement, in the dialect of Flavor.
	// It is empty once DDL has changed the table.
	Definition string `json:"definition,omitempty"`
	Flavor     string `json:"flavor,omitempty"`
	// Storage is the source's own record of how it stores the table. It may change while the schema does not.
	Storage string `json:"storage,omitempty"`
	// Partitioning is nil if a MySQL table has no partitions, or if they are not known.
	Partitioning *Partitioning `json:"partitioning,omitempty"`
	// Only is set on a table that is given to a snapshot, if no other rows are needed. The snapshot may still read others.
	Only *Condition `json:"-"`
	// Merged is set on a table for a queue if other source tables may share its name. Their columns may differ for a while.
	// Shard then names the source table, if that is known.
	Merged bool   `json:"-"`
	Shard  string `json:"-"`
	// UserTypes lists the user-defined types that occur in the columns' types, at any depth.
	UserTypes []UserType `json:"userTypes,omitempty"`
}

// IsConverted reports whether a type rule has given one of the columns its type.
func (t *Table) IsConverted() bool {
	return slices.ContainsFunc(t.Columns, func(c Column) bool { return c.ConvertedFrom != "" })
}

// ColumnIndex returns the position of the named column, ignoring case, or -1.
func (t *Table) ColumnIndex(name string) int {
	return slices.IndexFunc(t.Columns, func(c Column) bool { return strings.EqualFold(c.Name, name) })
}

// ColumnIndexes returns the ColumnIndex of each name.
func (t *Table) ColumnIndexes(names []string) []int {
	columns := make([]int, len(names))
	for i, name := range names {
		columns[i] = t.ColumnIndex(name)
	}
	return columns
}

// KeyIndex returns the index that identifies rows: the primary key, or else the first unique key
// whose columns are all NOT NULL and stored. It returns nil for a table with no key.
func (t *Table) KeyIndex() *Index {
	var key *Index
	for i := range t.Indexes {
		index := &t.Indexes[i]
		if index.Primary {
			return index
		}
		if key == nil && index.Unique && !slices.ContainsFunc(index.Parts, t.unfitForKey) {
			key = index
		}
	}
	return key
}

func (t *Table) unfitForKey(part IndexPart) bool {
	c := t.ColumnIndex(part.Column)
	return c < 0 || t.Columns[c].Nullable || t.Columns[c].Generated == Virtual
}

// Key returns the positions of the columns that identify a current row, or nil if none do.
func (t *Table) Key() []int {
	index := t.KeyIndex()
	if index == nil {
		return nil
	}
	var key []int
	for _, part := range index.Parts {
		if c := t.ColumnIndex(part.Column); t.Columns[c].Generated != RowEnd {
			key = append(key, c)
		}
	}
	return key
}

// DescribeKey shows the given columns of a row in a message: "id=7".
func (t *Table) DescribeKey(row Row, columns []int) string {
	parts := make([]string, len(columns))
	for i, c := range columns {
		parts[i] = t.Columns[c].Name + "=" + row[c].String()
	}
	return strings.Join(parts, ", ")
}

// UniqueIndexes returns the primary key and every unique key.
func (t *Table) UniqueIndexes() []Index {
	return slices.DeleteFunc(slices.Clone(t.Indexes), func(i Index) bool { return !i.Unique })
}

// WithColumnNames returns a copy of the table in which each column has been renamed, in its keys too.
func (t *Table) WithColumnNames(rename func(name string) string) *Table {
	table := *t
	table.Columns, table.Indexes, table.ForeignKeys = slices.Clone(table.Columns), slices.Clone(table.Indexes), slices.Clone(table.ForeignKeys)
	for i := range table.Columns {
		table.Columns[i].Name = rename(table.Columns[i].Name)
	}
	for i := range table.Indexes {
		parts := slices.Clone(table.Indexes[i].Parts)
		for j := range parts {
			parts[j].Column = rename(parts[j].Column)
		}
		table.Indexes[i].Parts = parts
	}
	for i := range table.ForeignKeys {
		names := slices.Clone(table.ForeignKeys[i].Columns)
		for j := range names {
			names[j] = rename(names[j])
		}
		table.ForeignKeys[i].Columns = names
	}
	return &table
}
