package compare

import (
	"encoding/hex"
	"errors"
	"fmt"
	"maps"
	"strconv"
	"strings"
	"time"

	"millrace/internal/test/testserver"
)

// Iceberg compares the table names, column names and values with what an outside reader found in Iceberg tables.
//
// Values are as in SQLite, except that a zero keeps its sign, and a date that the calendar lacks must be NULL. A table that the
// source has dropped stays in the sink, and must be empty.
func Iceberg(source Database, tables map[string]testserver.IcebergTable) error {
	from, err := source.open()
	if err != nil {
		return err
	}
	defer from.db.Close()
	tables = maps.Clone(tables)
	maps.DeleteFunc(tables, func(name string, table testserver.IcebergTable) bool {
		return from.tables[name] == nil && table.Error == "" && len(table.Rows) == 0
	})
	to := &side{tables: map[string][]column{}}
	for name, table := range tables {
		if table.Error != "" {
			return fmt.Errorf("read %s: %.600s", name, table.Error)
		}
		for _, c := range table.Columns {
			to.tables[name] = append(to.tables[name], column{name: c.Name})
		}
	}
	if err := sameNames(from, to); err != nil {
		return err
	}
	var differences []error
	for name, table := range tables {
		want, err := from.readMySQL(name, portable, showAsIceberg)
		if err != nil {
			return err
		}
		differences = append(differences, difference("rows of "+name, want, icebergRows(table)))
	}
	return errors.Join(differences...)
}

func icebergRows(table testserver.IcebergTable) bag {
	rows := bag{}
	for _, row := range table.Rows {
		texts := make([]string, len(row))
		for i, cell := range row {
			texts[i] = "NULL"
			if cell != nil {
				texts[i] = showText(*cell)
			}
		}
		rows[strings.Join(texts, ", ")]++
	}
	return rows
}

// showAsIceberg turns MySQL's answer into the cell that a reader should find, and shows that.
func showAsIceberg(c column, cell any) string {
	if number, ok := cell.(float64); ok {
		if c.dataType == "float" {
			return showText(strconv.FormatFloat(number, 'g', -1, 32))
		}
		return showText(strconv.FormatFloat(number, 'g', -1, 64))
	}
	text := fmt.Sprintf("%s", cell)
	switch {
	case c.storage() == asBlob:
		return showText(hex.EncodeToString([]byte(text)))
	case c.dataType == "date":
		return showTime(text, time.DateOnly, time.DateOnly)
	case c.dataType == "datetime", c.dataType == "timestamp":
		return showTime(text, time.DateTime, time.DateTime+".000000")
	default:
		return showText(text)
	}
}

func showTime(text, layout, shownLayout string) string {
	moment, err := time.Parse(layout, text)
	if err != nil {
		return "NULL"
	}
	return showText(moment.Format(shownLayout))
}
