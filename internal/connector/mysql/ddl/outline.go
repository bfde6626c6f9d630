package ddl

import (
	"slices"

	"millrace/internal/record"
)

// outlineCreate cuts what follows the name in a CREATE TABLE into its parts.
func (s *Statement) outlineCreate(ts tokens) {
	if ts.first().inner.startsWith("LIKE") {
		ts = ts.first().inner
	}
	if ts.accept("LIKE") {
		source := ts.tableName(s.session)
		s.like = &source
		return
	}
	if holdsQuery(ts) {
		s.verb, s.Kind = 0, Write
		return
	}
	s.clauses = ts.next().inner.split()
	s.options = ts.until("PARTITION BY")
	s.partition = ts.without("START TRANSACTION")
	if slices.ContainsFunc(readOptions(s.options), option.makesSequence) {
		s.verb, s.Tables = 0, nil
	}
}

func holdsQuery(ts tokens) bool {
	return ts.without("WITH SYSTEM").index("SELECT", "WITH", "TABLE", "VALUES") >= 0 ||
		slices.ContainsFunc(ts, isSubquery)
}

func isSubquery(t token) bool {
	return t.kind == groupToken && (t.inner.startsWith("SELECT", "WITH", "TABLE", "VALUES") || isSubquery(t.inner.first()))
}

// outlineCreateIndex turns a CREATE INDEX into the ALTER TABLE that does the same.
func (s *Statement) outlineCreateIndex(ts tokens) {
	head := ts.until("ON")
	ts.next()
	s.setSubject(alterTable, &ts)
	if s.orReplace {
		name := head.at(head.index("INDEX") + 1)
		s.clauses = []tokens{{verbatim("DROP"), verbatim("INDEX"), verbatim("IF"), verbatim("EXISTS"), name}}
	}
	add := slices.Concat(tokens{verbatim("ADD")}, head, tokens{ts.next()})
	ts.skipWait()
	for len(ts) > 0 {
		add = append(add, ts.until("ALGORITHM", "LOCK")...)
		ts.next()
		ts.accept("=")
		ts.next()
	}
	s.clauses = append(s.clauses, add)
}

// outlineAlter cuts an ALTER TABLE into clauses. Partition commands and ORDER BY hold commas of
// their own, and always come last.
func (s *Statement) outlineAlter(ts tokens) {
	if end := ts.index("PARTITION", "REMOVE PARTITIONING"); end >= 0 {
		if !ts[end:].startsWith("PARTITION BY", "REMOVE") {
			for end > 0 && !ts[end-1].is(",") {
				end--
			}
		}
		ts, s.partition = ts[:end], ts[end:]
	}
	s.clauses = ts.until("ORDER BY").split()
	if len(ts) > 0 {
		s.clauses = append(s.clauses, ts)
	}
	for _, clause := range s.clauses {
		if to, ok := s.renameTarget(clause); ok {
			s.renames = nil // the last one wins
			s.addRename(s.table, to)
		}
	}
	if partner, ok := s.partner(); ok {
		s.touch(partner)
	}
}

func (s *Statement) renameTarget(clause tokens) (record.TableName, bool) {
	if !clause.accept("RENAME") || clause.startsWith("COLUMN", "INDEX", "KEY") {
		return record.TableName{}, false
	}
	clause.accept("TO", "AS", "=")
	return clause.tableName(s.session), true
}

// partner returns the other table of an EXCHANGE or a CONVERT.
func (s *Statement) partner() (record.TableName, bool) {
	ts := s.partition
	ts.until("TABLE")
	if !ts.accept("TABLE") {
		return record.TableName{}, false
	}
	return ts.tableName(s.session), true
}

func (s *Statement) movesRows() bool {
	return s.partition.startsWith("DROP", "TRUNCATE", "EXCHANGE", "CONVERT")
}

// hasClause reports whether a clause of the ALTER opens with one of the phrases.
func (s *Statement) hasClause(phrases ...string) bool {
	return s.partition.startsWith(phrases...) ||
		slices.ContainsFunc(s.clauses, func(clause tokens) bool { return clause.startsWith(phrases...) })
}

// onlyRenames reports whether an ALTER does no more than RENAME TABLE would.
func (s *Statement) onlyRenames() bool {
	return len(s.renames) > 0 && len(s.partition) == 0 && !slices.ContainsFunc(s.clauses, func(clause tokens) bool {
		_, renames := s.renameTarget(clause)
		return !renames && !clause.startsWith("ALGORITHM", "LOCK")
	})
}
