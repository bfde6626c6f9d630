package canal

import (
	"errors"
	"strings"

	"millrace/internal/format"
	"millrace/internal/format/jsonscan"
	"millrace/internal/record"
)

// TiCDC writes Canal's messages, but by default its "mysqlType" has no lengths, scales or labels.

// widestTypes has a type that holds every value of a bare one. In SQL, a bare CHAR, BINARY or BIT would have the length 1.
var widestTypes = map[string]string{"char": "varchar(255)", "binary": "varbinary(255)", "bit": "bigint unsigned", "vector": "longtext"}

// unlabelled stands in a message's declared columns for a bare ENUM or SET.
var unlabelled = new(record.Column)

var errUnlabelled = errors.New("it is an ENUM or a SET, of which the message has only the number and not the labels " +
	"(TiCDC sends them with content-compatible=true)")

// declare gives a row's fields their columns. A time that is declared with no fraction takes the scale of its value.
func declare(row []format.Field, declared format.Declared, dialect uint8) {
	declared.Apply(row, dialect)
	for i := range row {
		switch field, column := &row[i], row[i].Declared; {
		case column == nil || dialect != dialectCanal:
		case column == unlabelled:
			field.Declared, field.Dialect = nil, dialectUnlabelled
		case column.Scale == 0 && (column.Type == record.TypeDateTime || column.Type == record.TypeTimestamp || column.Type == record.TypeTime):
			if _, fraction, found := strings.Cut(field.JSON, "."); found {
				field.Declared = new(*column)
				field.Declared.Scale = min(len(fraction)-len(strings.TrimLeft(fraction, "0123456789")), 6)
			}
		}
	}
}

// Doubt implements format.Doubter.
func (*canal) Doubt(field *format.Field) error {
	if field.Dialect == dialectUnlabelled && !field.IsNull() {
		return errUnlabelled
	}
	return nil
}

// checkWhole fails if TiCDC has cut a large row down to its key, which would overwrite the other columns with NULL.
func checkWhole(extension jsonscan.Value, op record.Op, key []string) error {
	if extension.Raw == "" || op == record.Delete && len(key) > 0 {
		return nil
	}
	if extension.Get("onlyHandleKey").Raw == "true" || extension.Get("claimCheckLocation").Str() != "" {
		return errors.New("TiCDC found the row too large, and sent only its key; raise max-message-bytes, and turn large-message-handle off")
	}
	return nil
}
