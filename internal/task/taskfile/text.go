package taskfile

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"os"
	"strings"
	"unicode"
	"unicode/utf8"

	textunicode "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const maxFileSize = 256 << 10

var lineEnds = strings.NewReplacer("\r\n", "\n", "\r", "\n")

// readText returns the file as UTF-8 with plain line ends, however an editor saved it.
func (l *loader) readText() (string, bool) {
	data, err := []byte(l.input.Text), error(nil)
	if l.input.Text == "" {
		data, err = readAtMost(l.input.File, maxFileSize+1)
	}
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	if err != nil {
		l.fail(place{}, "", "cannot read the task file: %v", err)
		return "", false
	}
	if len(data) > maxFileSize {
		l.fail(place{}, "", "a task file may hold at most %d KiB", maxFileSize>>10).
			suggest("select tables with patterns, such as 'order_*'")
		return "", false
	}
	data = []byte(Decode(data))
	if json.Valid(data) {
		// JSON may be indented with tabs. It cannot have a literal tab inside a string, so every tab can be replaced.
		data = bytes.ReplaceAll(data, []byte("\t"), []byte(" "))
	}
	lines := strings.Split(lineEnds.Replace(string(data)), "\n")
	for i, line := range lines {
		lines[i] = strings.TrimRightFunc(line, unicode.IsSpace)
		if !l.checkLine(place{line: i + 1}, lines[i]) {
			return "", false
		}
		if isCommentLine(line) {
			lines[i] = "" // the parser rejects a tab before a comment
		}
	}
	return strings.Join(lines, "\n") + "\n", true
}

func isCommentLine(line string) bool { return strings.HasPrefix(strings.TrimLeft(line, " \t"), "#") }

// Decode returns a task file without its byte-order mark, and as UTF-8 if the mark says UTF-16.
func Decode(data []byte) string {
	if decoded, _, err := transform.Bytes(textunicode.BOMOverride(transform.Nop), data); err == nil {
		return string(decoded)
	}
	return string(data)
}

func (l *loader) checkLine(at place, line string) bool {
	content := strings.TrimLeftFunc(line, unicode.IsSpace)
	indent := line[:len(line)-len(content)]
	isBinary := func(r rune) bool { return r == utf8.RuneError || (unicode.IsControl(r) && r != '\t') }
	switch {
	case isCommentLine(line):
		return true
	case strings.ContainsFunc(line, isBinary):
		l.fail(at, "", "the line is not UTF-8 text").suggest("save the file as UTF-8")
	case strings.Contains(indent, "\t"):
		l.fail(at, "", "the line is indented with a tab").suggest("indent with spaces")
	case strings.Trim(indent, " ") != "":
		l.fail(at, "", "the line is indented with a no-break or wide space").suggest("indent with plain spaces")
	default:
		return true
	}
	return false
}

func readAtMost(path string, limit int64) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, limit))
}
