package ddl

import (
	"slices"
	"strings"

	"millrace/internal/connector"
	"millrace/internal/record"
)

// Check is a CHECK constraint of a table. One that is part of a column's definition has the column's name.
type Check struct{ Name, Condition string }

// Checks returns the CHECK constraints in the Definition of a table that a server has described.
func Checks(table *record.Table) (checks []Check) {
	ts, _ := lex(table.Definition, record.Session{Flavor: table.Flavor})
	for _, definition := range ts.at(ts.firstGroup()).inner.split() {
		name := definition.first()
		if name.is("CONSTRAINT") {
			name = definition.at(1)
		}
		if at := definition.index("CHECK"); at >= 0 {
			checks = append(checks, Check{name.text, definition.at(at + 1).inner.String()})
		}
	}
	return checks
}

// ComesFrom reports whether a source's table has the same constraint, or has a JSON column for which MariaDB adds it.
func (c Check) ComesFrom(source *record.Table) bool {
	return slices.ContainsFunc(Checks(source), func(theirs Check) bool { return sameSQL(c.Condition, theirs.Condition) }) ||
		slices.ContainsFunc(source.Columns, func(column record.Column) bool {
			return column.Type == record.TypeJSON && sameSQL(c.Condition, "json_valid("+Quote(column.Name)+")")
		})
}

// readCheck reads a CHECK constraint as SHOW CREATE TABLE prints it.
func readCheck(definition tokens, table *record.Table) connector.Check {
	check := connector.Check{SQL: definition.String()}
	if definition.first().is("CONSTRAINT") {
		check.Name = definition.at(1).text
	}
	at := definition.index("CHECK")
	condition := definition.at(at + 1).inner
	if len(condition) == 2 && condition[0].is("json_valid") && len(condition[1].inner) == 1 && table.ColumnIndex(condition[1].inner[0].text) >= 0 {
		check.JSON = table.Columns[table.ColumnIndex(condition[1].inner[0].text)].Name
	}
	if t := (translation{table: table}); len(definition) == at+2 { // NOT ENFORCED would follow
		if standard, ok := t.expression(condition); ok && t.isUniform() {
			check.Standard, check.Columns = standard, slices.Compact(slices.Sorted(slices.Values(t.columns)))
		}
	}
	return check
}

// translation spells a condition in standard SQL. It takes only comparisons of numbers, of dates or of texts, with no arithmetic that could
// round or overflow otherwise, and with no value that MySQL would convert.
type translation struct {
	table   *record.Table
	columns []string
	// These say what the condition has: numbers, dates, texts, texts that ignore case, quoted constants, and comparisons of order.
	numbers, dates, texts, folded, quoted, orders bool
	// compares is set once an operator has made a truth value, which MySQL does not insist on.
	compares bool
}

func (t *translation) isUniform() bool {
	switch {
	case !t.compares || t.columns == nil:
		return false
	case t.texts || t.folded:
		return !t.numbers && !t.dates && !t.orders && t.texts != t.folded
	default:
		return !t.numbers || !t.dates && !t.quoted
	}
}

func (t *translation) expression(ts tokens) (string, bool) {
	var text strings.Builder
	for len(ts) > 0 {
		if text.Len() > 0 && ts.first().spaced {
			text.WriteByte(' ')
		}
		part, ok := t.next(&ts)
		if !ok {
			return "", false
		}
		text.WriteString(part)
	}
	return text.String(), true
}

func (t *translation) next(ts *tokens) (string, bool) {
	switch token := ts.next(); {
	case token.kind == groupToken:
		inner, ok := t.expression(token.inner)
		return "(" + inner + ")", ok
	case token.kind == numberToken:
		t.numbers = true
		return token.text, !strings.ContainsAny(token.text, "eE")
	case token.kind == wordToken && strings.HasPrefix(token.text, "_") && ts.first().kind == stringToken: // a character set
		return t.next(ts)
	case token.kind == stringToken:
		t.quoted = true
		literal := "'" + strings.ReplaceAll(token.text, "'", "''") + "'"
		if t.folded {
			literal = strings.ToLower(literal)
		}
		plain := !strings.ContainsFunc(token.text, func(r rune) bool { return r < ' ' || r > '~' || r == '\\' })
		return literal, plain && (t.texts || t.folded || t.dates && token.text > "0001")
	case token.is("char_length", "character_length") && len(ts.first().inner) == 1:
		t.numbers = true
		column := t.column(ts.next().inner[0])
		return "char_length(" + quoteStandard(column) + ")", column != nil && column.Type == record.TypeText
	case token.kind == nameToken:
		return t.operand(t.column(token))
	case token.is("<", ">", "BETWEEN"):
		t.compares = true
		if token.is("<") && ts.accept(">") {
			return "<>", true
		}
		t.orders = true
		return strings.ToUpper(token.text), !ts.startsWith("<", ">", "= >") // a shift, or <=>
	case token.is("=", "IN", "IS"):
		t.compares = true
		return strings.ToUpper(token.text), true
	case token.is("-") && (ts.first().kind == numberToken || len(ts.first().inner) == 1 && ts.first().inner[0].kind == numberToken):
		return "-", true
	default:
		return strings.ToUpper(token.text), token.is(",", "AND", "OR", "NOT", "NULL")
	}
}

func (t *translation) column(name token) *record.Column {
	at := t.table.ColumnIndex(name.text)
	if at < 0 || name.kind != nameToken {
		return nil
	}
	t.columns = append(t.columns, t.table.Columns[at].Name)
	return &t.table.Columns[at]
}

func (t *translation) operand(column *record.Column) (string, bool) {
	switch {
	case column == nil:
		return "", false
	case column.Type == record.TypeInt || column.Type == record.TypeDecimal || column.Type == record.TypeDouble:
		t.numbers = true
	case column.Type == record.TypeDate || column.Type == record.TypeDateTime:
		t.dates = true
	case column.Type != record.TypeText:
		return "", false
	case strings.HasSuffix(column.Collation, "_ci"):
		t.folded = true
		return "lower(" + quoteStandard(column) + ")", true
	default:
		t.texts = true
	}
	return quoteStandard(column), true
}

func quoteStandard(column *record.Column) string {
	if column == nil {
		return ""
	}
	return `"` + strings.ReplaceAll(column.Name, `"`, `""`) + `"`
}
