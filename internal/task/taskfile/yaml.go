package taskfile

import (
	"errors"
	"strings"

	"github.com/goccy/go-yaml"
	"github.com/goccy/go-yaml/ast"
	"github.com/goccy/go-yaml/lexer"
	"github.com/goccy/go-yaml/parser"
	"github.com/goccy/go-yaml/token"
)

const (
	maxNesting = 16
	maxKeys    = 1000
)

const quoteHint = "put a value in single quotes if it starts with a character such as * or !, holds \": \" or \" #\", " +
	"or has a ${NAME} inside [] or {}"

// readFile turns the file into entries. It walks the syntax tree, which keeps lines and spellings.
func (l *loader) readFile() bool {
	text, ok := l.readText()
	if !ok {
		return false
	}
	tokens := lexer.Tokenize(text)
	if !l.checkLimits(tokens) || !l.checkSigns(tokens) {
		return false
	}
	file, err := parser.Parse(tokens, 0, parser.AllowDuplicateMapKey())
	if err != nil {
		// The error's own text quotes the lines around it, passwords included.
		at, cause := place{}, "syntax error"
		if syntax, ok := errors.AsType[yaml.Error](err); ok {
			at = placeOf(syntax.GetToken())
			cause, _, _ = strings.Cut(syntax.GetMessage(), `: "`) // what follows is the value
		}
		l.fail(at, "", "not valid YAML: %s", cause).suggest("check the indentation, and %s", quoteHint)
		return false
	}
	var bodies []ast.Node
	for _, document := range file.Docs {
		if document.Body != nil && document.Body.Type() != ast.DirectiveType {
			bodies = append(bodies, document.Body)
		}
	}
	if len(bodies) > 1 {
		l.fail(placeOf(bodies[1].GetToken()), "", "a second YAML document starts here").suggest("keep one task in a file")
		return false
	}
	return len(bodies) == 0 || l.readSection(placeOf(bodies[0].GetToken()), "", bodies[0])
}

// checkLimits refuses input that would be slow to parse.
func (l *loader) checkLimits(tokens token.Tokens) bool {
	var brackets []token.Type // those that are open
	// A key needs no colon after a "?" or inside {}, so marked counts the keys in those places.
	var dashes, keys, marked int
	for _, t := range tokens {
		if t.Prev != nil && t.Prev.Position.Line != t.Position.Line {
			dashes = 0
		}
		switch t.Type {
		case token.SequenceStartType, token.MappingStartType:
			brackets = append(brackets, t.Type)
		case token.SequenceEndType, token.MappingEndType:
			brackets = brackets[:max(0, len(brackets)-1)]
		case token.SequenceEntryType:
			dashes++
		case token.MappingKeyType:
			dashes++
			marked++
		case token.CollectEntryType:
			if len(brackets) > 0 && brackets[len(brackets)-1] == token.MappingStartType {
				marked++
			}
		case token.MappingValueType, token.TagType, token.AnchorType, token.DocumentHeaderType:
			keys++
		default:
		}
		switch {
		case len(brackets)+dashes > maxNesting:
			l.fail(placeOf(t), "", "a task file may nest at most %d levels deep", maxNesting)
			return false
		case max(keys, marked) > maxKeys:
			l.fail(placeOf(t), "", "a task file may hold at most %d keys", maxKeys)
			return false
		}
	}
	return true
}

// readSection reads the keys under a section, or with an empty name those of the whole file.
func (l *loader) readSection(at place, section string, node ast.Node) bool {
	mapping, ok := node.(*ast.MappingNode)
	switch {
	case !ok && node.Type() == ast.NullType:
		return true
	case !ok && section == "":
		l.fail(at, "", `a task file must hold "key: value" lines`).suggest("millrace init writes an example")
		return false
	case !ok:
		l.fail(at, section, "is a section, and takes keys").suggest(`indent "key: value" lines under it`)
		return false
	}
	for _, pair := range mapping.Values {
		at, path := placeOf(pair.Key.GetToken()), pair.Key.GetToken().Value
		if section != "" {
			path = section + "." + path
		}
		switch {
		case isKey(path) && (path != keyBadRows && path != KeyDDL && path != KeyStore || pair.Value.Type() != ast.MappingType):
			l.readEntry(entry{place: at, key: path}, pair.Value)
		case isSection(path):
			if first, repeated := l.sections[path]; repeated {
				l.fail(at, path, "is given twice").suggest("merge it with line %d", first.line)
			}
			l.sections[path] = at
			l.readSection(at, path, pair.Value)
		case mapping.IsFlowStyle && pair.Value.Type() == ast.NullType:
			l.strayText(at) // a comma in a password leaves such a key
		default:
			l.unknownKey(at, path)
		}
	}
	return true
}

func (l *loader) readEntry(e entry, node ast.Node) {
	if first, repeated := l.entries[canonical(e.key)]; repeated {
		l.reject(e, "is given twice").suggest("keep either this, or %s on line %d", first.key, first.line)
		return
	}
	items := []ast.Node{node}
	if sequence, ok := node.(*ast.SequenceNode); ok {
		items, e.list, e.flow = sequence.Values, true, sequence.IsFlowStyle
	}
	if e.key == KeyTransforms || e.key == KeyTypes {
		items, e.node = nil, node
	}
	if e.key == KeyTransforms {
		e.values, e.scalars = hashSecrets(node)
	}
	if mapping, ok := node.(*ast.MappingNode); ok && (e.key == KeyColumns || e.key == KeyAlertHeaders) {
		separator := " "
		if e.key == KeyAlertHeaders {
			separator = ": "
		}
		items, e.list, e.flow = nil, true, mapping.IsFlowStyle
		for _, pair := range mapping.Values {
			value, ok := l.readScalar(e, pair.Value)
			e.values, e.unusable = append(e.values, pair.Key.GetToken().Value+separator+value), e.unusable || !ok
			e.scalars = append(e.scalars, pair.Value)
		}
	}
	for _, item := range items {
		value, ok := l.readScalar(e, item)
		if !ok {
			e.unusable = true
			break
		}
		e.values, e.scalars = append(e.values, value), append(e.scalars, item)
	}
	l.entries[canonical(e.key)] = e
}

// readScalar returns a value as it was typed, so that a table named 007 keeps its zeros.
func (l *loader) readScalar(e entry, node ast.Node) (string, bool) {
	switch node := node.(type) {
	case *ast.NullNode:
		return "", true
	case *ast.LiteralNode:
		return node.Value.Value, true
	case *ast.StringNode, *ast.IntegerNode, *ast.FloatNode, *ast.BoolNode, *ast.InfinityNode, *ast.NanNode:
		return node.GetToken().Value, true
	default:
		l.reject(e, "holds nested keys or lists where a value should be").suggest("%s", quoteHint)
	}
	return "", false
}

func placeOf(t *token.Token) place {
	if t == nil {
		return place{}
	}
	return place{line: t.Position.Line}
}
