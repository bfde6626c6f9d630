package taskfile

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"millrace/internal/connector"
	"millrace/internal/lib/typo"
	"millrace/internal/settings"
)

// variable matches the escape $${, a whole ${NAME}, or the start of a broken one.
var variable = regexp.MustCompile(`\$\$\{|\$\{(?:[A-Za-z_]\w*\})?`)

// substitute replaces each ${NAME} with the variable's value, which is not searched for further variables. A variable
// that is not set is left as written.
func substitute(text string, lookup func(string) (string, error)) (string, []error) {
	var errs []error
	return variable.ReplaceAllStringFunc(text, func(match string) string {
		switch match {
		case "$${":
			return "${"
		case "${":
			errs = append(errs, errors.New("has a ${ that does not start a ${NAME}; write $${ for the plain characters"))
			return match
		}
		name := match[2 : len(match)-1]
		value, err := lookup(name)
		if err != nil {
			errs = append(errs, fmt.Errorf("needs the environment variable %s, which %w", name, err))
			return match
		}
		return value
	}), errs
}

// expand substitutes environment variables in one value of a key.
func (l *loader) expand(key, text string) (string, []error) {
	text = strings.TrimSpace(text)
	if !isURLKey(key) {
		value, errs := substitute(text, l.input.Limits.lookup)
		return strings.TrimSpace(value), errs
	}
	_, errs := substitute(text, l.input.Limits.lookup)
	return l.drivers.ByURL(text).URLForm.Expand(text, func(part string) string {
		value, _ := substitute(part, l.input.Limits.lookup)
		return value
	}), errs
}

// expanded returns a key's entry with environment variables substituted. It returns false if the key is missing or has
// a problem.
func (l *loader) expanded(key string) (entry, bool) {
	e, given := l.entries[key]
	if !given || e.unusable {
		return e, false
	}
	if e.withheld {
		l.reject(e, "held a password, which millrace does not store").
			suggest("pass %s again, or the task file; a password written as ${NAME} is read anew each time", e.flag)
		return e, false
	}
	e.values = slices.Clone(e.values)
	for i, text := range e.values {
		var errs []error
		e.values[i], errs = l.expand(key, text)
		for _, err := range errs {
			l.reject(e, "%v", err)
			e.unusable = true
		}
	}
	return e, !e.unusable
}

// single returns the one value of a key, or "" for a key that is left out or has a problem.
func (l *loader) single(key string) (entry, string) {
	e, ok := l.expanded(key)
	switch {
	case !ok:
	case e.list:
		l.reject(e, "takes one value, not a list")
	case e.values[0] == "":
		l.reject(e, "has no value").suggest("give it one, or leave the key out")
	default:
		return e, e.values[0]
	}
	return e, ""
}

// several returns the values of a key that takes a list. A single text is split at its commas.
func (l *loader) several(key string) (entry, []string, bool) {
	e, ok := l.expanded(key)
	if !ok {
		return e, nil, false
	}
	switch {
	case e.list:
		return e, withoutEmpty(e.values), true
	case slices.Contains(SelectionKeys, key):
		return e, connector.SplitPatterns(e.values[0]), true
	default:
		return e, splitList(e.values[0]), true
	}
}

func splitList(text string) []string { return withoutEmpty(strings.Split(text, ",")) }

func withoutEmpty(items []string) (kept []string) {
	for _, item := range items {
		if item = strings.TrimSpace(item); item != "" {
			kept = append(kept, item)
		}
	}
	return kept
}

// choose returns a key's value, which must be one of choices. The first choice is the default. It returns "" after a
// problem.
func choose[T ~string](l *loader, key string, choices ...T) T {
	if _, given := l.entries[key]; !given {
		return choices[0]
	}
	e, text := l.single(key)
	words := make([]string, len(choices))
	for i, choice := range choices {
		words[i] = string(choice)
	}
	return T(l.among(e, text, words))
}

// among returns the choice that equals the text, ignoring case. It returns "" after a problem.
func (l *loader) among(e entry, text string, words []string) string {
	if text == "" {
		return ""
	}
	word, distance := typo.Nearest(text, words)
	if distance > 0 {
		l.reject(e, "must be %s", strings.Join(words, " or ")).suggest("did you mean %s?", word)
		return ""
	}
	return word
}

// number parses a whole number by the same rules as a live setting. It returns 0 if text is empty. If text is invalid, it
// reports a problem and returns 0.
func (l *loader) number(e entry, text string, least, most int64) int64 {
	return l.parse(e, text, settings.Setting{Kind: settings.Count, Min: least, Max: most})
}

// isOn reads a boolean in the spellings that a setting takes.
func (l *loader) isOn(e entry, text string) bool {
	return l.parse(e, text, settings.Setting{Kind: settings.Switch}) != 0
}

func (l *loader) parse(e entry, text string, as settings.Setting) int64 {
	value, err := as.Parse(text)
	if err != nil && text != "" {
		l.reject(e, "%v", err)
	}
	return value
}

// count returns a key's whole number from 1 up, or 0 if it is left out.
func (l *loader) count(key string, most int64) int64 {
	e, text := l.single(key)
	return l.number(e, text, 1, most)
}

// toggle returns a key's boolean value, or the default if the key is left out or has a problem.
func (l *loader) toggle(key string, usual bool) bool {
	e, text := l.single(key)
	before := len(l.problems)
	if on := l.isOn(e, text); text != "" && len(l.problems) == before {
		return on
	}
	return usual
}
