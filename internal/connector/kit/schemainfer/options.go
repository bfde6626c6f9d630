package schemainfer

import (
	"slices"
	"strings"
	"unicode"

	"millrace/internal/connector"
	"millrace/internal/fault"
	"millrace/internal/record"
)

// readOptions returns the declared columns, and all that is wrong with the options.
func readOptions(options connector.QueueOptions) (columns []declaredColumn, problems []*fault.Problem) {
	if err := checkName(options.Table); err != nil && options.Table != "" {
		problems = append(problems, fault.New("source.table", "%.80q cannot be a table's name: %v", options.Table, err).WithFix("choose another"))
	}
	var names []string
	for _, text := range options.Columns {
		d, err := parseDeclared(text)
		if err != nil {
			problems = append(problems, fault.New("source.columns", "%.100q is no column: %v", text, err).
				WithFix(`write a name and a type, as in "price decimal(10,2)" or "placed datetime(3) milliseconds"`))
			continue
		}
		if slices.ContainsFunc(columns, func(other declaredColumn) bool {
			return other.table == d.table && strings.EqualFold(other.Name, d.Name)
		}) {
			problems = append(problems, fault.New("source.columns", "%s is there twice", d.Name).WithFix("keep one; names ignore case"))
		}
		columns, names = append(columns, d), append(names, d.Name)
	}
	if len(columns) > maxColumns {
		problems = append(problems, fault.New("source.columns", "it has %d columns, and the limit is %d", len(columns), maxColumns).WithFix("declare fewer"))
	}
	if len(options.Key) > maxKeyColumns {
		problems = append(problems, fault.New("source.key", "it has %d columns, and the limit is %d", len(options.Key), maxKeyColumns).WithFix("name fewer"))
	}
	for i, name := range options.Key {
		at := slices.IndexFunc(names, func(other string) bool { return strings.EqualFold(other, name) })
		switch err := checkName(name); {
		case err != nil:
			problems = append(problems, fault.New("source.key", "%.80q cannot be a column's name: %v", name, err).WithFix("name the key's columns"))
		case hasName(options.Key[:i], name):
			problems = append(problems, fault.New("source.key", "%s is there twice", name).WithFix("keep one; names ignore case"))
		case at >= 0 && (columns[at].Type == record.TypeJSON || columns[at].Type == record.TypeGeometry):
			problems = append(problems, fault.New("source.key", "%s has type %s, which cannot be part of a key", name, columns[at].Native).
				WithFix("name another column"))
		}
	}
	return columns, problems
}

// splitColumn divides "name type". A name with spaces stands in backquotes or double quotes.
func splitColumn(text string) (name, kind string) {
	text = strings.TrimSpace(text)
	if strings.HasPrefix(text, "`") || strings.HasPrefix(text, `"`) {
		name, kind, _ = strings.Cut(text[1:], text[:1])
		return name, strings.TrimSpace(kind)
	}
	if at := strings.IndexFunc(text, unicode.IsSpace); at >= 0 {
		return text[:at], strings.TrimSpace(text[at:])
	}
	return text, ""
}

// optionsApply reports whether source.columns and source.key are about the table. With no source.table they are about all.
func (in *Intake) optionsApply(name record.TableName) bool {
	return in.config.Options.Table == "" || in.config.Options.Table == name.Name
}

func (in *Intake) keyFor(name record.TableName) []string {
	if !in.optionsApply(name) || len(in.config.Options.Key) == 0 {
		return nil
	}
	return in.config.Options.Key
}
