package sink

import (
	"bytes"
	"encoding/hex"
	"math"
	"strings"
	"sync"

	"millrace/internal/connector/kit/sqlsink"
	"millrace/internal/connector/mysql/conn"
	"millrace/internal/connector/mysql/ddl"
	"millrace/internal/lib/charset"
	"millrace/internal/lib/mysqljson"
	"millrace/internal/record"
)

const (
	statementBytes = 512 << 10
	// indexedBytes is the longest text for which a row search adds a plain = comparison, so that an index can be used.
	indexedBytes = 255
)

type dialect struct {
	ddl.Target
	// database is the database that the URL names; when it is empty, tables keep their source database's name.
	database    string
	bookkeeping string
	// escapesZeros is set for OceanBase, whose time to parse a string with bare zero bytes grows with the square of its length.
	escapesZeros bool
	// styles maps a record.TableName to its upsertStyle.
	styles *sync.Map
}

func (d dialect) name(source record.TableName) record.TableName {
	return record.TableName{DB: d.databaseFor(source.DB), Name: source.Name}
}

func (d dialect) Quote(name string) string { return ddl.Quote(name) }

func (d dialect) Table(name record.TableName) string { return conn.QuoteTable(d.name(name)) }

func (d dialect) BookkeepingTable(name string) string {
	return conn.QuoteTable(record.TableName{DB: d.bookkeeping, Name: name})
}

func (d dialect) Computes(column *record.Column) bool { return column.Generated != "" }

// Infers is true wherever the sink's table has the source's default. The source logs the values of defaults that are expressions.
func (d dialect) Infers(column *record.Column, op record.Op) bool {
	return op != record.Insert || !d.DropsDefault(column)
}

func (d dialect) Full(s *sqlsink.Statement) bool { return len(s.SQL) >= statementBytes }

func (d dialect) OneRow(*record.Table) (before, after string) { return "", " LIMIT 1" }

// Upsert uses REPLACE only where it must: ON DUPLICATE KEY UPDATE is cheaper, but resolves a conflict with only one
// row.
func (d dialect) Upsert(table *record.Table, columns []string) (before, after string) {
	if style := d.styleOf(table.TableName); style.exact {
		return "INSERT INTO " + d.Table(table.TableName), ""
	} else if style.replace || style.extras == nil && len(table.UniqueIndexes()) > 1 {
		return "REPLACE INTO " + d.Table(table.TableName), ""
	}
	assignments := make([]string, len(columns))
	for i, column := range columns {
		assignments[i] = column + "=VALUES(" + column + ")"
	}
	return "INSERT INTO " + d.Table(table.TableName), " ON DUPLICATE KEY UPDATE " + strings.Join(assignments, ",")
}

func (d dialect) Value(s *sqlsink.Statement, column *record.Column, value record.Value) {
	switch {
	case column.Type == record.TypeJSON && value.Kind() == record.KindBytes && d.Flavor == conn.MySQL:
		s.SQL = mysqljson.AppendSQL(s.SQL, value.Text(), conn.AppendString)
		return
	case d.escapesZeros && column.Type == record.TypeBinary && value.Kind() == record.KindBytes && len(value.Text()) > maxKeyBytes:
		// A short value stays a string, since the server misses an empty key in hexadecimal.
		s.SQL = append(hex.AppendEncode(append(s.SQL, "x'"...), []byte(value.Text())), '\'')
		return
	case isEnumError(column, value), isRoundedLimit(column, value):
		s.Lax = true
	}
	column, value = d.readable(column, value)
	s.SQL = d.escapeZeros(conn.AppendLiteral(s.SQL, column, value), len(s.SQL))
	if column.Collation == exactCollation && value.Kind() == record.KindBytes {
		s.Text(" COLLATE ", d.Collation(binaryCollation))
	}
}

// escapeZeros escapes the zero bytes of the literal that begins at start, if the server needs that.
func (d dialect) escapeZeros(sql []byte, start int) []byte {
	if !d.escapesZeros || bytes.IndexByte(sql[start:], 0) < 0 {
		return sql
	}
	return append(sql[:start], bytes.ReplaceAll(sql[start:], []byte{0}, []byte(`\0`))...)
}

// readable converts text to UTF-8 if the server lacks its character set. fits has refused what would not convert.
func (d dialect) readable(column *record.Column, value record.Value) (*record.Column, record.Value) {
	if column.Type != record.TypeText || column.Charset == "utf8mb4" || value.Kind() != record.KindBytes || d.HasCharset(column.Charset) {
		return column, value
	}
	text, _ := charset.ToUTF8(column.Charset, value.Text())
	return &utf8Text, record.String(text)
}

var utf8Text = record.Column{Type: record.TypeText, Charset: "utf8mb4"}

// isEnumError reports the empty value that a non-strict session stores for a wrong label. A strict session refuses it.
func isEnumError(column *record.Column, value record.Value) bool {
	return column.Type == record.TypeEnum && value == record.Uint(0)
}

// isRoundedLimit reports the largest value of a FLOAT(M,D), where it rounds to one outside the column's
// range. A lax session clips it to the limit, which rounds the same way again.
func isRoundedLimit(column *record.Column, value record.Value) bool {
	return value.Kind() == record.KindFloat && column.Length > 0 &&
		math.Abs(value.Float()) >= math.Pow10(column.Length-column.Scale)-math.Pow10(-column.Scale)
}

func (d dialect) Identical(s *sqlsink.Statement, column *record.Column, value record.Value) {
	name := ddl.Quote(column.Name)
	switch column.Type {
	case record.TypeText:
		column, value = d.readable(column, value)
		if len(value.Text()) <= indexedBytes {
			s.Text(name, "=")
			d.Value(s, column, value)
			s.Text(" AND ")
		}
		s.Text("CAST(CONVERT(", name, " USING ", column.Charset, ") AS BINARY)=_binary")
		s.SQL = d.escapeZeros(conn.AppendString(s.SQL, value.Text()), len(s.SQL))
	case record.TypeJSON, record.TypeGeometry:
		s.Text("CAST(", name, " AS BINARY)=CAST(")
		d.Value(s, column, value)
		s.Text(" AS BINARY)")
	case record.TypeSet, record.TypeBit:
		s.Text("CAST(", name, " AS UNSIGNED)=")
		d.Value(s, column, value)
	default:
		s.Text(name, "=")
		d.Value(s, column, value)
	}
	if isZero(value) && keepsSignOfZero(d.Flavor) {
		// 0 equals -0 in SQL, but ATAN2 tells them apart.
		sign := ">0"
		if math.Signbit(value.Float()) {
			sign = "<0"
		}
		s.Text(" AND ATAN2(", name, ",-1)", sign)
	}
}

func isZero(value record.Value) bool { return value.Kind() == record.KindFloat && value.Float() == 0 }

// keepsSignOfZero is false for a server that stores 0 when it is given -0.
func keepsSignOfZero(flavor string) bool { return flavor != conn.MariaDB }
