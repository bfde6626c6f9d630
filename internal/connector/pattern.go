package connector

import (
	"regexp"
	"slices"
	"strings"

	"millrace/internal/fault"
	"millrace/internal/record"
)

// In a table pattern, a backslash makes the next character plain: a wildcard, the dot after the database, or a comma in a list.

var (
	escapedChar = regexp.MustCompile(`(?s)\\(.)`)
	specialChar = regexp.MustCompile(`[\\*?[.,]|^\s|\s$`)
	// listItem matches up to a comma, without the spaces at either end.
	listItem = regexp.MustCompile(`(?s)(?:\\.?|[^\\,\s])(?:\s*(?:\\.?|[^\\,\s]))*`)
)

// SplitPatterns splits a list of patterns at its commas.
func SplitPatterns(list string) []string { return listItem.FindAllString(list, -1) }

// CutPattern splits "db.table" at its first dot that is not escaped.
func CutPattern(pattern string) (db, table string, qualified bool) {
	if dots := unescaped(pattern, "."); len(dots) > 0 {
		return pattern[:dots[0]], pattern[dots[0]+1:], true
	}
	return pattern, "", false
}

// unescaped returns the places in the pattern where one of chars stands with no backslash before it.
func unescaped(pattern, chars string) (places []int) {
	for i := 0; i < len(pattern); i++ {
		if pattern[i] == '\\' {
			i++
		} else if strings.IndexByte(chars, pattern[i]) >= 0 {
			places = append(places, i)
		}
	}
	return places
}

// Pick returns those of the tables that an operator means by a pattern, as in a resync. Unlike Matches, it prefers a name to a glob,
// so that a name copied from the status picks that table alone, whatever characters it has. It refuses a name that can be
// split into a database and a table in two ways that both exist.
func (s Selection) Pick(pattern string, tables []record.TableName) ([]record.TableName, error) {
	if s.IgnoreCase {
		pattern = strings.ToLower(pattern)
	}
	plain := func(text string) string { return escapedChar.ReplaceAllString(text, "$1") }
	bare, qualified := "", []record.TableName(nil)
	if unescaped(pattern, "*?[") == nil {
		bare = plain(pattern)
		for _, dot := range unescaped(pattern, ".") {
			qualified = append(qualified, record.TableName{DB: plain(pattern[:dot]), Name: plain(pattern[dot+1:])})
		}
	}
	for _, reading := range []struct {
		isOneTable bool
		fits       func(record.TableName) bool
	}{
		{true, func(name record.TableName) bool { return slices.Contains(qualified, name) }},
		{true, func(name record.TableName) bool { return name.String() == pattern }},
		{false, func(name record.TableName) bool { return name.Name == bare }},
		{false, func(name record.TableName) bool { return name.Name == pattern }},
		{false, func(name record.TableName) bool { return s.Matches(pattern, name) }},
	} {
		picked := slices.DeleteFunc(slices.Clone(tables), func(name record.TableName) bool { return !reading.fits(name) })
		if len(picked) > 1 && reading.isOneTable {
			return nil, fault.New("table "+picked[0].String(), "tables of two databases have that name").
				WithFix("write %s or %s", patternOf(picked[0]), patternOf(picked[1])).AsWrongCall()
		}
		if len(picked) > 0 {
			return picked, nil
		}
	}
	return nil, nil
}

// patternOf returns the pattern that picks only this table.
func patternOf(name record.TableName) string {
	return specialChar.ReplaceAllString(name.DB, `\$0`) + "." + specialChar.ReplaceAllString(name.Name, `\$0`)
}
