package format

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"millrace/internal/record"
)

// Place is the position and the time of a change at the source.
type Place struct {
	// Origin is never nil, and Time never zero.
	Origin *record.Origin
	Time   time.Time
	// Txn numbers the transaction, and fits a Java long. It and Row are zero for an imported row and a DDL.
	Txn, Row uint64
}

var nowhere record.Origin

// PlaceOf returns the place of something other than a change, such as an imported row or a DDL. The origin may be nil.
func PlaceOf(origin *record.Origin) Place {
	if origin == nil {
		origin = &nowhere
	}
	if origin.Time.IsZero() {
		return Place{Origin: origin, Time: time.Now()}
	}
	return Place{Origin: origin, Time: origin.Time}
}

// PlaceOfChange returns a change's place.
func PlaceOfChange(change *record.Change) Place {
	place, at := PlaceOf(change.Origin), change.Applied()
	place.Txn, place.Row = at.Txn&math.MaxInt64, at.Row
	return place
}

// AppendPosition appends "LOG:POS", or "TOPIC:PARTITION:OFFSET", as the inside of a JSON string.
func (p Place) AppendPosition(dst []byte) []byte {
	dst = append(AppendEscaped(dst, p.Origin.Log), ':')
	if p.Origin.Partition != "" {
		dst = append(AppendEscaped(dst, p.Origin.Partition), ':')
	}
	return strconv.AppendUint(dst, p.Origin.Pos, 10)
}

// AppendSequence appends a number that grows with the source's log: the transaction's, then twenty digits for the row.
func (p Place) AppendSequence(dst []byte) []byte {
	const zeros = "00000000000000000000"
	var digits [len(zeros)]byte
	row := strconv.AppendUint(digits[:0], p.Row, 10)
	return append(append(strconv.AppendUint(dst, p.Txn, 10), zeros[len(row):]...), row...)
}

// TruncateSQL returns MySQL's statement that empties the table.
func TruncateSQL(table record.TableName) string {
	quote := func(name string) string { return "`" + strings.ReplaceAll(name, "`", "``") + "`" }
	return "TRUNCATE TABLE " + quote(table.DB) + "." + quote(table.Name)
}

// StatementType returns the name that Canal and DataWorks have for a kind of DDL.
func StatementType(kind record.DDLKind) string {
	switch kind {
	case record.CreateTable:
		return "CREATE"
	case record.AlterTable:
		return "ALTER"
	case record.RenameTable:
		return "RENAME"
	case record.TruncateTable:
		return "TRUNCATE"
	case record.DropTable:
		return "ERASE"
	default:
		return "QUERY"
	}
}

// ChangeType returns the name that Canal, OMS and DataWorks have for an operation.
func ChangeType(op record.Op) string {
	return [...]string{record.Insert: "INSERT", record.Update: "UPDATE", record.Delete: "DELETE"}[op]
}

// ParseType undoes ChangeType and StatementType, in any case. A truncate is Op 0. It reports false for
// a type that changes no row, and fails for one that it does not know.
func ParseType(name string) (op record.Op, rows bool, err error) {
	switch strings.ToUpper(name) {
	case "INSERT", "ROW", "INIT":
		return record.Insert, true, nil
	case "UPDATE":
		return record.Update, true, nil
	case "DELETE":
		return record.Delete, true, nil
	case "TRUNCATE":
		return 0, true, nil
	case "CREATE", "ALTER", "RENAME", "ERASE", "QUERY", "CINDEX", "DINDEX", "DDL", "GTID", "XACOMMIT", "XAROLLBACK",
		"HEARTBEAT", "MHEARTBEAT", "TRANSACTION_BEGIN", "TRANSACTION_END", "BEGIN", "COMMIT":
		return 0, false, nil
	default:
		return 0, false, UnknownType(name)
	}
}

// UnknownType returns the error for a message of a type that its format does not have.
func UnknownType(name string) error {
	return fmt.Errorf("its type %.40q is unknown", name)
}

// NotOf returns the error for a message that lacks a member which every one of its format has.
func NotOf(format, member string) error {
	return fmt.Errorf("it has no string %q, so it is not in the format %s", member, format)
}
