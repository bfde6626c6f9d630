package taskfile

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/goccy/go-yaml/lexer"
	"github.com/goccy/go-yaml/token"
)

// No pattern finds every secret in prose, so an editor gets no stored comment at all. It gets markers: "# ***3" stands for the
// stored file's third comment, wherever it is moved and however often it is copied.

// marker matches a marker anywhere in a comment, since a line that has one may be commented out.
var marker = regexp.MustCompile(`#[ \t]*\*\*\*(\d+)\b(?:\s+$)?`)

// CommentMask gives the text that is shown for a file's nth comment, counted from 1. Both texts start with their #.
type CommentMask func(n int, comment string) string

// NumberComments is for a stored file. It gives the markers that Unmask takes.
func NumberComments(n int, _ string) string { return "# " + mask + strconv.Itoa(n) }

// HideTypedComments is for a draft. It keeps the markers, and hides all else for good.
func HideTypedComments(_ int, comment string) string {
	var shown []string
	markers := marker.FindAllString(comment, -1)
	for i, typed := range marker.Split(comment, -1) {
		if typed = strings.TrimSpace(typed); typed != "" && i == 0 {
			shown = append(shown, "# "+mask)
		} else if typed != "" {
			shown = append(shown, mask)
		}
		if i < len(markers) {
			shown = append(shown, markers[i])
		}
	}
	return strings.Join(shown, " ")
}

// ShowComments is for a file whose comments millrace has written.
func ShowComments(_ int, comment string) string { return comment }

// restoreComments returns the inverse of NumberComments for this file. All but its markers stays as it was typed.
func (l *loader) restoreComments() CommentMask {
	var stored []string
	starts := l.commentStarts()
	for i, line := range strings.Split(l.input.Text, "\n") {
		if start, found := starts[i]; found {
			stored = append(stored, line[start:])
		}
	}
	return func(_ int, comment string) string {
		size := 0
		return marker.ReplaceAllStringFunc(comment, func(found string) string {
			n, _ := strconv.Atoi(marker.FindStringSubmatch(found)[1])
			if n < 1 || n > len(stored) || size > maxFileSize { // withComments refuses a text that is too long
				return found
			}
			size += len(stored[n-1])
			return stored[n-1]
		})
	}
}

// withComments returns the text with each comment passed through replace.
func (l *loader) withComments(replace CommentMask) (string, error) {
	lines, starts := strings.Split(l.input.Text, "\n"), l.commentStarts()
	count, size := 0, 0
	for i, line := range lines {
		if start, found := starts[i]; found {
			count++
			lines[i] = line[:start] + replace(count, line[start:])
		}
		// Copies of a long comment's marker could fill the memory, and the next reading refuses what is already too long.
		if size += len(lines[i]); size > maxFileSize {
			break
		}
	}
	next, sound := l.reread(strings.Join(lines, "\n"))
	if !sound {
		return "", next.err()
	}
	// A comment that became part of a value could be read in an error, or sent to a server.
	if !slices.Equal(l.tokenTexts(), next.tokenTexts()) {
		l.fail(place{}, "", "a comment cannot be told from the value beside it").suggest("put the comment on a line of its own")
		return "", l.err()
	}
	return next.input.Text, nil
}

// commentStarts returns the offset of the # in each line that has a comment, by the line's index.
//
// The lexer gives no exact offsets. So each # gets its place written after it, in characters that mean nothing in YAML, and the
// comments that the lexer then finds begin with their places.
func (l *loader) commentStarts() map[int]int {
	starts := map[int]int{}
	for i, line := range strings.Split(l.input.Text, "\n") {
		if isCommentLine(line) {
			starts[i] = strings.IndexByte(line, '#')
		}
	}
	text, _ := l.readText()
	var labelled strings.Builder
	for i, line := range strings.Split(text, "\n") {
		for at := range len(line) {
			labelled.WriteByte(line[at])
			if line[at] == '#' {
				fmt.Fprintf(&labelled, "%dx%dx", i, at)
			}
		}
		labelled.WriteByte('\n')
	}
	for _, t := range lexer.Tokenize(labelled.String()) {
		var i, at int
		if _, err := fmt.Sscanf(t.Value, "%dx%dx", &i, &at); err == nil && t.Type == token.CommentType {
			starts[i] = at
		}
	}
	return starts
}

// tokenTexts returns the text of every token that is no comment.
func (l *loader) tokenTexts() (texts []string) {
	text, _ := l.readText()
	for _, t := range lexer.Tokenize(text) {
		if t.Type != token.CommentType {
			texts = append(texts, t.Value)
		}
	}
	return texts
}
