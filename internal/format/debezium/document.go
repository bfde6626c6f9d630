package debezium

import (
	"strings"

	"millrace/internal/format"
	"millrace/internal/record"
)

// A JSON column comes from a SELECT as MySQL prints it, with a space after each comma and colon, and from the
// log with none. The reader puts those spaces back, so a document arrives the same either way.

// nextMark returns the position of the first comma, colon or white space outside strings, or -1.
func nextMark(text string) int {
	quoted := false
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case c == '"':
			quoted = !quoted
		case c == '\\':
			i++
		case !quoted && (c == ',' || c == ':' || c <= ' '):
			return i
		}
	}
	return -1
}

// isSpaced reports whether each comma and colon is followed by the gap, and there is no other white space.
func isSpaced(text, gap string) bool {
	for i := nextMark(text); i >= 0; i = nextMark(text) {
		if text[i] <= ' ' || !strings.HasPrefix(text[i+1:], gap) {
			return false
		}
		text = text[i+1+len(gap):]
	}
	return true
}

func isCompact(text string) bool { return nextMark(text) >= 0 && isSpaced(text, "") }

var documentColumn = &record.Column{Type: record.TypeJSON}

func isDocument(text string) bool {
	_, err := format.FromText(text, documentColumn)
	return err == nil
}

func appendDocument(dst []byte, text string, how style) ([]byte, bool) {
	if how == imported || !isSpaced(text, " ") || !isDocument(text) {
		dst, same := format.AppendDocumentString(dst, text)
		return dst, same && !isCompact(text)
	}
	dst = append(dst, '"')
	for i := nextMark(text); i >= 0; i = nextMark(text) {
		dst, text = format.AppendEscaped(dst, text[:i+1]), text[i+2:]
	}
	return append(format.AppendEscaped(dst, text), '"'), true
}

// respace returns a document that has no white space as MySQL would print it, and any other as it is.
func respace(text string) string {
	if !isCompact(text) {
		return text
	}
	var spaced strings.Builder
	spaced.Grow(len(text) + len(text)/4)
	for i := nextMark(text); i >= 0; i = nextMark(text) {
		spaced.WriteString(text[:i+1])
		spaced.WriteByte(' ')
		text = text[i+1:]
	}
	spaced.WriteString(text)
	return spaced.String()
}
