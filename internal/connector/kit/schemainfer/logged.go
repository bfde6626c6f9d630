package schemainfer

import (
	"regexp"
	"slices"
	"strings"

	"millrace/internal/record"
)

// changesOnlyExcluded reports whether an INSERT, UPDATE or DELETE leaves the task's tables alone. Its message names only the
// first table that it changes, and an UPDATE or a DELETE may change each table that it joins.
func (in *Intake) changesOnlyExcluded(s *statement) bool {
	if unnamed := in.tableName(record.TableName{}); s.Table == unnamed || in.selects(s.Table, s.Schema) {
		return false
	}
	all := splitWords(s.sql)
	if all.begins("INSERT|REPLACE") {
		return true
	}
	tables := all
	// After a subquery, a WHERE may be the subquery's own, with more tables to follow.
	if end := slices.IndexFunc(tables, func(word string) bool { return hasName([]string{"SET", "WHERE", "SELECT"}, word) }); end >= 0 && !tables[end:].begins("SELECT") {
		tables = tables[:end]
	}
	for name := range in.stored {
		if tables.names(name.Name) && (name.DB == s.Table.DB || tables.names(name.DB)) {
			return false
		}
	}
	return true
}

// words are those of a statement. They keep their quotes, so that no name is taken for a keyword.
type words []string

var sqlWord = regexp.MustCompile("(?s)/\\*.*?\\*/|(?:--\\s|#)[^\\n]*|`(?:[^`]|``)*`|\"[^\"]*\"|'(?:[^'\\\\]|\\\\.)*'|[\\pL\\pN_$]+|\\S")

func splitWords(sql string) words {
	return slices.DeleteFunc(sqlWord.FindAllString(sql, -1), func(word string) bool {
		return strings.HasPrefix(word, "/*") || strings.HasPrefix(word, "--") || strings.HasPrefix(word, "#")
	})
}

// begins reports whether the words begin with the keywords, each of which may be several divided by |.
func (w words) begins(keywords ...string) bool {
	return len(w) >= len(keywords) && slices.EqualFunc(w[:len(keywords)], keywords, func(word, choices string) bool {
		return hasName(strings.Split(choices, "|"), word)
	})
}

func (w words) names(name string) bool {
	return slices.ContainsFunc(w, func(word string) bool { return strings.EqualFold(strings.Trim(word, "`\""), name) })
}
