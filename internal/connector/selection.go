package connector

import (
	"path"
	"slices"
	"strings"

	"millrace/internal/record"
)

// Selection says which of a source's tables belong to a task.
type Selection struct {
	// Database is the database in the source's URL. If it is empty, patterns have the form "db.table".
	Database string   `json:"database,omitempty"`
	Include  []string `json:"include,omitempty"` // globs; none means all
	Exclude  []string `json:"exclude,omitempty"`
	// Reserved lists the databases that no pattern selects: the server's system databases, and the bookkeeping
	// database.
	Reserved []string `json:"reserved,omitempty"`
	// IgnoreCase is set if the source stores every name in lower case, so that a pattern matches in any case.
	IgnoreCase bool `json:"ignoreCase,omitempty"`
}

// Has reports whether the table belongs to the task.
func (s Selection) Has(name record.TableName) bool {
	matches := func(pattern string) bool { return s.Matches(pattern, name) }
	return s.HasDatabase(name.DB) &&
		(len(s.Include) == 0 || slices.ContainsFunc(s.Include, matches)) &&
		!slices.ContainsFunc(s.Exclude, matches)
}

// HasDatabase reports whether any table of the database could belong to the task.
func (s Selection) HasDatabase(db string) bool {
	if s.Database != "" {
		return db == s.Database
	}
	return !slices.Contains(s.Reserved, db) && (len(s.Include) == 0 || slices.ContainsFunc(s.Include,
		func(pattern string) bool {
			dbPattern, _, qualified := CutPattern(pattern)
			return !qualified || s.glob(dbPattern, db)
		}))
}

// Matches reports whether one pattern, "table" or "db.table", names the table.
func (s Selection) Matches(pattern string, name record.TableName) bool {
	if s.glob(pattern, name.Name) {
		return true
	}
	dbPattern, tablePattern, qualified := CutPattern(pattern)
	return qualified && s.glob(dbPattern, name.DB) && s.glob(tablePattern, name.Name)
}

// Equal reports whether two selections have the same patterns.
func (s Selection) Equal(other Selection) bool {
	return s.Database == other.Database && s.IgnoreCase == other.IgnoreCase &&
		slices.Equal(s.Include, other.Include) && slices.Equal(s.Exclude, other.Exclude)
}

func (s Selection) glob(pattern, name string) bool {
	if s.IgnoreCase {
		pattern, name = strings.ToLower(pattern), strings.ToLower(name)
	}
	// path.Match stops "*" at a slash, which is an ordinary character in a table's name.
	plain := func(s string) string { return strings.ReplaceAll(s, "/", "\x00") }
	matched, _ := path.Match(plain(pattern), plain(name))
	return matched || pattern == name
}
