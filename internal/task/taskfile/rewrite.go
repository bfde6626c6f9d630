package taskfile

import (
	"encoding/json"
	"regexp"
	"strings"

	"github.com/goccy/go-yaml/ast"
	"github.com/goccy/go-yaml/lexer"
	"github.com/goccy/go-yaml/token"
)

// The functions here change one value of a task file, and leave its layout alone. The parser gives no exact
// offsets, so each change is tried, and counts only if the file then reads as intended.

var quotedScalar = regexp.MustCompile(`(?s)^(?:"(?:[^"\\]|\\.)*"|'(?:[^']|'')*')`)

// reread returns a loader that has read another text, and whether the text's syntax and keys are sound.
func (l *loader) reread(text string) (*loader, bool) {
	next := &loader{input: Input{Text: text, Limits: l.input.Limits}, drivers: l.drivers}
	return next, next.read() && len(next.problems) == 0
}

// withValue returns a loader of the same text, but for item i of a key's values. It returns nil if it cannot find the item.
func (l *loader) withValue(key string, i int, value string) *loader {
	e, text := l.entries[key], l.input.Text
	old, _ := l.readScalar(e, e.scalars[i])
	// The name of a header, or of a mask's secret, is part of the value but not of the scalar.
	scalar := strings.TrimPrefix(value, strings.TrimSuffix(e.values[i], old))
	for _, span := range spansOf(text, e.scalars[i], old) {
		rest := text[span[1]:]
		if len(span) > 2 && span[2] >= 0 {
			rest = text[span[2]:span[3]] + rest
		}
		for _, spelling := range spellings(scalar, e.scalars[i].GetToken().Type) {
			next, sound := l.reread(text[:span[0]] + spelling + rest)
			if values := next.entries[key].values; sound && len(values) == len(e.values) && values[i] == value {
				return next
			}
		}
	}
	return nil
}

// spansOf returns the parts of the text that may be the scalar, with its quotes or its block header. A second pair of
// offsets, if there is one, is the comment after that header.
func spansOf(text string, node ast.Node, value string) (spans [][]int) {
	if kind := node.GetToken().Type; kind == token.SingleQuoteType || kind == token.DoubleQuoteType {
		for start := range text {
			found := quotedScalar.FindStringIndex(text[start:])
			if found == nil {
				continue
			}
			if tokens := lexer.Tokenize(text[start : start+found[1]]); len(tokens) == 1 && tokens[0].Value == value {
				spans = append(spans, []int{start, start + found[1]})
			}
		}
		return spans
	}
	pattern := strings.Join(strings.Fields(regexp.QuoteMeta(value)), `\s+`)
	if node.Type() == ast.LiteralType {
		pattern = `[|>][-+\d]*(?:([ \t]+#.*)|[ \t]*)\n\s*` + pattern
	}
	words, err := regexp.Compile(pattern)
	if err != nil {
		return nil
	}
	return words.FindAllStringSubmatchIndex(text, -1)
}

// spellings returns ways to write a value: first in the given style, and then in one that suits any value.
func spellings(value string, style token.Type) []string {
	var quoted strings.Builder
	encoder := json.NewEncoder(&quoted)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(value) // a string always encodes
	double := strings.TrimSpace(quoted.String())
	switch style {
	case token.DoubleQuoteType:
		return []string{double}
	case token.SingleQuoteType:
		return []string{"'" + strings.ReplaceAll(value, "'", "''") + "'", double}
	default:
		return []string{value, double}
	}
}
