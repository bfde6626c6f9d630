package taskfile

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/goccy/go-yaml/ast"

	"millrace/internal/connector"
	"millrace/internal/fault"
)

// maxProblems limits the problems reported, so that passing the wrong file does not fill the screen.
const maxProblems = 50

// place is where a key was given: a line of the file, or a flag.
type place struct {
	line int
	flag string
}

// entry is one known key with its value as typed.
type entry struct {
	place
	key    string // may be an older name
	values []string
	// scalars has the YAML node of each value that comes from the file.
	scalars []ast.Node
	list    bool
	// flow is set for a list in brackets. YAML splits such a list at every comma, even the comma in decimal(12,2).
	flow bool
	// unusable marks an entry whose problem has been reported.
	unusable bool
	withheld bool
	// node is the YAML value of the transforms key, which has nested keys. That key's values are only its masks' secrets.
	node ast.Node
}

// mistake is a problem, and the place in the input where it was found.
type mistake struct {
	place
	problem *fault.Problem
}

// suggest says how to mend the mistake.
func (m mistake) suggest(format string, args ...any) { m.problem.Fix = fmt.Sprintf(format, args...) }

// loader turns an Input into entries, and the entries into a Spec. It continues after a problem, in order to report all
// problems.
type loader struct {
	input    Input
	drivers  connector.Drivers
	entries  map[string]entry // by canonical key
	sections map[string]place
	problems []mistake
}

// read fills the entries. It returns false if the file cannot be read or parsed.
func (l *loader) read() bool {
	l.entries, l.sections = map[string]entry{}, map[string]place{}
	if l.input.fileName() != "" && !l.readFile() {
		return false
	}
	for _, override := range l.input.Overrides {
		at := place{flag: override.Flag}
		if !isKey(override.Key) {
			l.unknownKey(at, override.Key)
			continue
		}
		l.entries[canonical(override.Key)] = entry{
			place: at, key: override.Key, values: []string{override.Value}, withheld: override.Withheld,
		}
	}
	return true
}

// fail records a problem with a key, or with the file if key is empty.
func (l *loader) fail(at place, key, format string, args ...any) mistake {
	where := cmp.Or(at.flag, l.input.fileName())
	if at.line > 0 {
		where = fmt.Sprintf("%s:%d", where, at.line)
	}
	m := mistake{at, fault.New(where, "%s", strings.TrimSpace(key+" "+fmt.Sprintf(format, args...)))}
	l.problems = append(l.problems, m)
	return m
}

// reject records a problem with an entry's value.
func (l *loader) reject(e entry, format string, args ...any) mistake {
	return l.fail(e.place, e.key, format, args...)
}

func (l *loader) err() error {
	order := func(p mistake) int { return cmp.Or(p.line, math.MaxInt) }
	slices.SortStableFunc(l.problems, func(a, b mistake) int { return cmp.Compare(order(a), order(b)) })
	err := new(Error)
	for _, m := range l.problems[:min(len(l.problems), maxProblems)] {
		err.Problems = append(err.Problems, m.problem)
	}
	if more := len(l.problems) - maxProblems; more > 0 {
		err.Problems = append(err.Problems, fault.New(l.input.fileName(), "and %d more problems", more))
	}
	return err
}
