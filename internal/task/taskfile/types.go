package taskfile

import (
	"github.com/goccy/go-yaml/ast"

	"millrace/internal/connector"
	"millrace/internal/engine/retype"
)

// The keys of a task that moves an application.
const (
	KeyTypes              = "types"
	KeyCutoverRole        = "cutover.role"
	KeyCutoverForeignKeys = "cutover.foreignKeys"
)

func (l *loader) cutover() connector.CutoverOptions {
	_, role := l.single(KeyCutoverRole)
	return connector.CutoverOptions{Role: role, DeferForeignKeys: choose(l, KeyCutoverForeignKeys, "immediate", "deferred") == "deferred"}
}

func (l *loader) types() (rules []connector.TypeRule) {
	e, given := l.entries[KeyTypes]
	source, sink := l.driver(KeySourceURL), l.driver(KeySinkURL)
	switch {
	case !given || e.node != nil && e.node.Type() == ast.NullType || source.Kind == "" || sink.Kind == "":
		return nil
	case e.node == nil:
		l.reject(e, "cannot be given as a flag").suggest("put the rules in a task file; millrace plan writes one")
		return nil
	case e.node.Type() != ast.MappingType:
		l.reject(e, `takes "key: value" lines`).suggest("write a rule as in: tinyint(1): boolean")
		return nil
	case source.TypeWords == nil || sink.TypeWords == nil:
		l.reject(e, "needs MySQL or PostgreSQL as both the source and the sink").suggest("compute the columns with a transform instead")
		return nil
	}
	for _, match := range l.items(item{entry: e, node: e.node}) {
		rule := connector.TypeRule{Match: match.name}
		l.validated(match, func() error {
			fields := map[string]*string{"type": &rule.Type, "from": &rule.From, "to": &rule.To, "ambiguous": &rule.Ambiguous, "missing": &rule.Missing}
			for _, it := range l.options(match, "type", "from", "to", "ambiguous", "missing") {
				*fields[it.name] = l.value(it)
			}
			return retype.Validate(rule, source.TypeWords, sink.TypeWords)
		})
		rules = append(rules, rule)
	}
	return rules
}
