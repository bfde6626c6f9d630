package taskfile

import (
	"encoding/json"
	"regexp"
	"slices"
	"strings"

	"github.com/goccy/go-yaml/ast"
	"github.com/goccy/go-yaml/lexer"
	"github.com/goccy/go-yaml/token"
)

// The functions here change one value or comment of a task file, and leave its layout alone. The parser gives no exact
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
	// In a mapping of headers, the name is part of the value but not of the scalar.
	scalar := strings.TrimPrefix(value, strings.TrimSuffix(e.values[i], old))
	for _, span := range spansOf(text, e.scalars[i], old) {
		for _, spelling := range spellings(scalar, e.scalars[i].GetToken().Type) {
			next, sound := l.reread(text[:span[0]] + spelling + text[span[1]:])
			if values := next.entries[key].values; sound && len(values) == len(e.values) && values[i] == value {
				return next
			}
		}
	}
	return nil
}

// spansOf returns the parts of the text that may be the scalar, with its quotes or its block header.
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
		pattern = `[|>][-+\d]*[ \t]*(?:#.*)?\n\s*` + pattern
	}
	words, err := regexp.Compile(pattern)
	if err != nil {
		return nil
	}
	return words.FindAllStringIndex(text, -1)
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

// withComments returns the text with each comment, from its # on, passed through replace. It returns false if that would
// change a value too.
func (l *loader) withComments(replace func(comment string) string) (string, bool) {
	comments, values := l.tokenTexts()
	lines := strings.Split(l.input.Text, "\n")
	for i, line := range lines {
		for at, r := range line {
			if r == '#' && (strings.Trim(line[:at], " \t") == "" || slices.Contains(comments, strings.TrimSpace(line[at+1:]))) {
				lines[i] = line[:at] + replace(line[at:])
				break
			}
		}
	}
	next, sound := l.reread(strings.Join(lines, "\n"))
	_, nextValues := next.tokenTexts()
	return next.input.Text, sound && slices.Equal(values, nextValues)
}

// tokenTexts returns the comments at the ends of lines, and the text of every other token.
func (l *loader) tokenTexts() (comments, others []string) {
	text, _ := l.readText()
	for _, t := range lexer.Tokenize(text) {
		if t.Type == token.CommentType {
			comments = append(comments, strings.TrimSpace(t.Value))
		} else {
			others = append(others, t.Value)
		}
	}
	return comments, others
}
