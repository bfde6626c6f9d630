package sqlite

import (
	"context"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"millrace/internal/connector"
	"millrace/internal/fault"
	"millrace/internal/record"
)

// affinity is what SQLite converts a column's values to, where it can.
type affinity int

const (
	integerAffinity affinity = iota
	textAffinity
	noAffinity
	realAffinity
	numericAffinity
)

// affinity follows SQLite's rules, in their order.
func (c stored) affinity() affinity {
	switch {
	case c.typeHas("INT"):
		return integerAffinity
	case c.typeHas("CHAR", "CLOB", "TEXT"):
		return textAffinity
	case c.declared == "" || c.typeHas("BLOB"):
		return noAffinity
	case c.typeHas("REAL", "FLOA", "DOUB"): //nolint:misspell // SQLite looks for these stems
		return realAffinity
	default:
		return numericAffinity
	}
}

func (c stored) typeHas(parts ...string) bool {
	return slices.ContainsFunc(parts, func(part string) bool { return strings.Contains(strings.ToUpper(c.declared), part) })
}

// Write implements connector.Writer.
func (s *Sink) Write(ctx context.Context, write *connector.Write) error {
	for _, rows := range write.Upserts {
		if err := s.keepDigits(ctx, rows.Table, rows.Rows...); err != nil {
			return err
		}
	}
	for i := range write.Changes {
		if change := &write.Changes[i]; change.Op != record.Delete {
			if err := s.keepDigits(ctx, change.Table, change.After); err != nil {
				return err
			}
		}
	}
	return s.Writer.Write(ctx, write)
}

// Import implements connector.Writer.
func (s *Sink) Import(ctx context.Context, rows connector.Rows) error {
	if err := s.keepDigits(ctx, rows.Table, rows.Rows...); err != nil {
		return err
	}
	return s.Writer.Import(ctx, rows)
}

// ForgetLayouts drops what is cached about tables.
func (s *Sink) ForgetLayouts() {
	s.Writer.ForgetLayouts()
	s.rounding.Clear()
}

// keepDigits refuses a number that a user's column, such as a DECIMAL, would round to a float without a word.
func (s *Sink) keepDigits(ctx context.Context, table *record.Table, rows ...record.Row) error {
	columns, err := s.roundingColumns(ctx, table)
	for _, c := range columns {
		for _, row := range rows {
			if row[c].Kind() == record.KindInt {
				continue
			}
			if text, ok := argument(&table.Columns[c], row[c]).(string); ok && isRounded(text) {
				return fault.BadRow(fault.New(s.Where, "column %s of %s has a numeric type, in which SQLite would round the value to a float",
					table.Columns[c].Name, table.Name).WithFix("declare the column as TEXT, which keeps every digit, or as REAL to accept rounding"))
			}
		}
	}
	return err
}

// roundingColumns lists the columns whose text SQLite turns into numbers, though they are not declared as floats.
func (s *Sink) roundingColumns(ctx context.Context, table *record.Table) (rounding []int, err error) {
	if known, ok := s.rounding.Load(table); ok {
		return known.([]int), nil
	}
	columns, err := s.columns(ctx, table.Name)
	if len(columns) == 0 {
		return nil, err
	}
	for _, column := range columns {
		if c, kind := table.ColumnIndex(column.name), column.affinity(); c >= 0 && (kind == integerAffinity || kind == numericAffinity) {
			rounding = append(rounding, c)
		}
	}
	s.rounding.Store(table, rounding)
	return rounding, nil
}

var numberLiteral = regexp.MustCompile(`^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$`)

// isRounded reports whether text is a number that reads back otherwise from a column of numeric affinity.
func isRounded(text string) bool {
	text = strings.TrimSpace(text)
	if _, err := strconv.ParseInt(text, 10, 64); err == nil || !numberLiteral.MatchString(text) {
		return false
	}
	n, outOfRange := strconv.ParseFloat(text, 64)
	kept := strconv.FormatFloat(n, 'e', -1, 64)
	if n == math.Trunc(n) && math.Abs(n) < math.MaxInt64 {
		kept = strconv.FormatInt(int64(n), 10) // SQLite stores such a float as an integer
	}
	return outOfRange != nil || significantDigits(kept) != significantDigits(text)
}

func significantDigits(number string) string {
	mantissa, _, _ := strings.Cut(strings.ToLower(number), "e")
	return strings.Trim(strings.ReplaceAll(mantissa, ".", ""), "+-0")
}
