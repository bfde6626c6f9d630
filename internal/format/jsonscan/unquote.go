package jsonscan

import (
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

// unescaped holds the byte that each letter stands for after a backslash.
var unescaped = [256]byte{'"': '"', '\\': '\\', '/': '/', 'b': '\b', 'f': '\f', 'n': '\n', 'r': '\r', 't': '\t'}

const unitBytes = len(`\u0000`)

// codeUnit returns the number of the \u escape that the text opens with, or -1.
func codeUnit(text string) rune {
	if len(text) < unitBytes || text[:2] != `\u` {
		return -1
	}
	n, err := strconv.ParseUint(text[2:unitBytes], 16, 16)
	if err != nil {
		return -1
	}
	return rune(n)
}

// Unescape returns the text that the inside of a string stands for. It reports false if it had to put U+FFFD
// for half of a surrogate pair, or for an escape that JSON does not have.
func Unescape(inside string) (text string, exact bool) {
	at := strings.IndexByte(inside, '\\')
	if at < 0 {
		return inside, true
	}
	var out strings.Builder
	out.Grow(len(inside))
	for exact = true; at >= 0; at = strings.IndexByte(inside, '\\') {
		out.WriteString(inside[:at])
		r, size, ok := readEscape(inside[at:])
		out.WriteRune(r)
		inside, exact = inside[at+size:], exact && ok
	}
	out.WriteString(inside)
	return out.String(), exact
}

func readEscape(text string) (r rune, size int, ok bool) {
	if c := unescaped[byteAt(text, 1)]; c != 0 {
		return rune(c), 2, true
	}
	switch r = codeUnit(text); {
	case r < 0:
		return utf8.RuneError, 1, false
	case !utf16.IsSurrogate(r):
		return r, unitBytes, true
	}
	if r = utf16.DecodeRune(r, codeUnit(text[unitBytes:])); r == utf8.RuneError {
		return r, unitBytes, false
	}
	return r, 2 * unitBytes, true
}
