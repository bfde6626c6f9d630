package taskfile

import (
	"cmp"
	"slices"
	"strings"

	"millrace/internal/connector"
	"millrace/internal/settings"
)

// SelectionKeys are the keys that select a task's tables. They are not settings, but `millrace set` can override them.
var SelectionKeys = []string{KeyTables, KeyExclude}

// ChangesSelection reports whether the result of ParseAssignments has one of the SelectionKeys.
func ChangesSelection(values map[string]string) bool {
	return slices.ContainsFunc(SelectionKeys, func(key string) bool {
		_, given := values[key]
		return given
	})
}

// WithOverrides returns the task with the tables that the runtime overrides select, in place of any earlier overrides.
func (s *Spec) WithOverrides(overrides settings.RuntimeOverrides) *Spec {
	fromFile := cmp.Or(s.FromFile, s)
	spec := *fromFile
	spec.FromFile = fromFile
	for key, patterns := range map[string]*[]string{KeyTables: &spec.Source.Tables, KeyExclude: &spec.Source.Exclude} {
		if set, given := overrides.Set[key]; given && set.Value != settings.Auto {
			*patterns = connector.SplitPatterns(set.Value)
		}
	}
	return &spec
}

// SameSelection reports whether both tasks have the same table patterns.
func (s *Spec) SameSelection(other *Spec) bool {
	return slices.Equal(s.Source.Tables, other.Source.Tables) && slices.Equal(s.Source.Exclude, other.Source.Exclude)
}

// ListSelection returns the value and the origin of each of the SelectionKeys.
func ListSelection(written Written, overrides settings.RuntimeOverrides) (list []settings.Current) {
	for _, key := range SelectionKeys {
		current := settings.Current{Key: key, Value: written.Text[key], Origin: settings.FromFile}
		if set, given := overrides.Set[key]; given && set.Value != settings.Auto {
			current.Value, current.Origin = set.Value, settings.FromSet
		} else if current.Value == "" {
			current.Origin = settings.FromDefault
		}
		if key == KeyTables && current.Value == "" {
			current.Value = "*"
		}
		list = append(list, current)
	}
	return list
}

// selectionText checks the patterns that were given to the set command, and returns them with only commas between them.
func (l *loader) selectionText(at place, key, text string) string {
	patterns := connector.SplitPatterns(text)
	l.checkPatterns(entry{place: at, key: key}, key, patterns)
	text = strings.Join(patterns, ",")
	if strings.EqualFold(text, settings.Auto) {
		text += "," // a table of that name
	}
	return text
}
