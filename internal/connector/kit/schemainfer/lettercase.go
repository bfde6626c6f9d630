package schemainfer

import (
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"millrace/internal/format"
	"millrace/internal/record"
)

// A sink column that ignores case treats the keys "ab" and "aB" as equal, and one row would overwrite the other. The task
// cannot remember every key, so it remembers the character positions at which keys have had lower-case letters, and those at
// which they have had upper-case letters. As long as no position has had both, no two keys differ only in case. So "Alice" and
// "Bob" pass, and so does any set of keys that are all in one case.

// letterCases has a bit for each place in a key, modulo 64.
type letterCases struct {
	Lower uint64 `json:"lower,omitempty"`
	Upper uint64 `json:"upper,omitempty"`
}

func looseCollation(c *record.Column) string {
	if c.Type == record.TypeText && (strings.HasSuffix(c.Collation, "_ci") || strings.EqualFold(c.Collation, "nocase")) {
		return strings.ToLower(c.Collation)
	}
	return ""
}

// with adds a key. Other differences that MySQL's collations ignore count as both cases: accents and, in collations older than
// 0900, a trailing space and characters outside the basic plane.
func (l letterCases) with(key, collation string) letterCases {
	mysql, place := collation != "nocase", 0
	older := mysql && !strings.Contains(collation, "_0900_")
	for i, r := range key {
		bit := uint64(1) << (place % 64)
		place++
		switch {
		case mysql && r >= utf8.RuneSelf && unicode.In(r, unicode.Latin, unicode.Mn), older && (r > 0xFFFF || r == ' ' && i == len(key)-1):
			l.Lower, l.Upper = l.Lower|bit, l.Upper|bit
		case unicode.IsLower(r):
			l.Lower |= bit
		case unicode.IsUpper(r):
			l.Upper |= bit
		}
	}
	return l
}

// watchedCollation returns the collation under which two of a key column's values could be one row, or "".
// If the source ignores case too, they are one row there, but only a single partition keeps their changes in order.
func (in *Intake) watchedCollation(t *table, c *column) string {
	if in.config.Target == nil || t.SourceIgnoresCase && !in.unordered() {
		return ""
	}
	return c.looseCollation
}

// noteCases fails if the sink could take a row's key for another's.
func (in *Intake) noteCases(t *table, fields []format.Field, key []string) error {
	for _, name := range key {
		c, field := t.column(name), findField(fields, name)
		collation := in.watchedCollation(t, c)
		if collation == "" || field == nil || isNull(field) {
			continue
		}
		value, err := in.formatFor(t.name).Value(field, new(inUTF8(c.Column)))
		if err != nil {
			continue // the conversion reports it
		}
		cases := t.Cases[c.Name].with(value.Text(), collation)
		if cases.Lower&cases.Upper != 0 {
			return t.problem("key column %s has collation %s, and its keys mix cases or have accents, so the sink could take two rows for one", c.Name, collation).
				WithFix("give the column a binary collation on the sink, such as utf8mb4_bin, and run again")
		}
		if cases != t.Cases[c.Name] {
			t.Cases = with(t.Cases, c.Name, cases)
		}
	}
	return nil
}

// knowsCases reports whether noteCases would find nothing new in a row, which may be nil.
func (v *version) knowsCases(row record.Row) bool {
	return row == nil || !slices.ContainsFunc(v.key, func(c int) bool {
		r := &v.rules[c]
		return r.looseCollation != "" && r.cases.with(row[c].Text(), r.looseCollation) != r.cases
	})
}

func keyIgnoresCase(t *record.Table) bool {
	texts := slices.DeleteFunc(slices.Clone(t.Key()), func(c int) bool { return t.Columns[c].Type != record.TypeText })
	return len(texts) > 0 && !slices.ContainsFunc(texts, func(c int) bool { return looseCollation(&t.Columns[c]) == "" })
}
