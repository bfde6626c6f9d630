package api

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"millrace/internal/fault"
	"millrace/internal/observe/history"
	"millrace/internal/server/supervisor"
	"millrace/internal/task/control"
)

const maxBody = 1 << 20

var errTooLarge = fmt.Errorf("a request may hold at most %d KiB", maxBody>>10)

const forwardedHeader = "Millrace-Forwarded"

type forwardedKey struct{}

// Forwarded reports whether a call comes from another node.
func Forwarded(ctx context.Context) bool { return ctx.Value(forwardedKey{}) == true }

// call is one API request. A method that reads an invalid parameter sets err and returns a harmless value.
type call struct {
	ctx   context.Context
	info  Info
	tasks control.Tasks
	// name is the task name in the request's path, and task is that task. Both are empty for a route that names no task.
	name  string
	task  control.Controls
	query url.Values
	body  []byte
	err   error
}

// file is a result that is not JSON.
type file struct {
	contentType string
	data        []byte
}

func (r route) handler(info Info, tasks control.Tasks) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		c := &call{ctx: request.Context(), info: info, tasks: tasks, name: request.PathValue("name")}
		c.ctx = context.WithValue(c.ctx, forwardedKey{}, request.Header.Get(forwardedHeader) != "")
		var result any
		var err error
		c.body, err = readBody(w, request)
		if err == nil {
			c.query, err = r.readQuery(request.URL.RawQuery)
		}
		if err == nil && c.name != "" {
			c.task, err = tasks.Task(c.ctx, c.name)
		}
		if err == nil {
			result, err = r.serve(c)
		}
		if whole, isFile := result.(file); err != nil {
			fail(w, err)
		} else if isFile {
			w.Header().Set("Content-Type", whole.contentType)
			_, _ = w.Write(whole.data) // a write fails only if the client has disconnected
		} else {
			reply(w, http.StatusOK, result)
		}
	})
}

// readQuery parses the query string. It rejects unknown parameters, because a mistyped filter must not select
// everything.
func (r route) readQuery(text string) (url.Values, error) {
	query, err := url.ParseQuery(text)
	if err != nil {
		return nil, control.UsageError{Err: fault.New("the query", "is malformed").WithFix("percent-encode each value")}
	}
	for name := range query {
		if !slices.Contains(r.query, name) {
			return nil, control.UsageError{Err: fault.New("the query", "has the unknown parameter %.40q", name).
				WithFix("this route takes %s", cmp.Or(strings.Join(r.query, ", "), "none"))}
		}
	}
	return query, nil
}

func readBody(w http.ResponseWriter, request *http.Request) ([]byte, error) {
	if request.ContentLength == 0 {
		return nil, nil
	}
	control := http.NewResponseController(w)
	_ = control.SetReadDeadline(time.Now().Add(readPatience)) // net/http's own connections all support deadlines
	body, err := io.ReadAll(http.MaxBytesReader(w, request.Body, maxBody))
	if _, large := errors.AsType[*http.MaxBytesError](err); large {
		return nil, errTooLarge
	} else if err != nil {
		return nil, err
	}
	return body, control.SetReadDeadline(time.Time{})
}

// reply writes result as JSON. It masks passwords again, in case text from a database or a library contains one.
func reply(w http.ResponseWriter, status int, result any) {
	var text strings.Builder
	if err := control.WriteJSON(&text, result, ""); err != nil {
		fail(w, err)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	body := text.String()
	// A File is masked already. A second pass would alter its variables and expressions, and an edit would store that.
	if _, masked := result.(supervisor.File); !masked {
		body = redactStrings(body)
	}
	_, _ = io.WriteString(w, body) // a write fails only if the client has disconnected
}

// redactStrings masks passwords in JSON text. It splits the text into strings first, because Redact quickly skips a
// piece that cannot match.
func redactStrings(text string) string {
	var out strings.Builder
	out.Grow(len(text))
	for piece := range strings.SplitAfterSeq(text, `",`) {
		out.WriteString(history.Redact(piece))
	}
	return out.String()
}

func (c *call) wrong(format string, args ...any) {
	if c.err == nil {
		c.err = control.UsageError{Err: fmt.Errorf(format, args...)}
	}
}

func (c *call) span(usual time.Duration) control.Span {
	span, err := control.ParseSpan(c.query.Get("start"), c.query.Get("end"), usual, time.Now())
	if err != nil {
		c.wrong("%w", err)
	}
	return span
}

func (c *call) number(name string, usual, least, most int) int {
	if !c.query.Has(name) {
		return usual
	}
	number, err := strconv.Atoi(c.query.Get(name))
	if err != nil || number < least || number > most {
		c.wrong("%s must be a whole number from %d to %d", name, least, most)
	}
	return number
}

func (c *call) flag(name string, usual bool) bool {
	if !c.query.Has(name) {
		return usual
	}
	set, err := strconv.ParseBool(c.query.Get(name))
	if err != nil {
		c.wrong("%s must be true or false", name)
	}
	return set
}

func (c *call) ids() (ids []int64) {
	for _, text := range c.query["id"] {
		id, err := strconv.ParseInt(text, 10, 64)
		if ids = append(ids, id); err != nil {
			c.wrong("id must be a whole number")
		}
	}
	return ids
}

// decode parses the JSON body into the given value. An empty body leaves the value unchanged.
func (c *call) decode(into any) {
	if len(bytes.TrimSpace(c.body)) == 0 {
		return
	}
	decoder := json.NewDecoder(bytes.NewReader(c.body))
	decoder.DisallowUnknownFields()
	decoder.UseNumber()
	if err := decoder.Decode(into); err != nil {
		c.wrong("the body is not the JSON that this route takes: %v", err)
	} else if len(bytes.TrimSpace(c.body[decoder.InputOffset():])) > 0 {
		c.wrong("the body has more text after its JSON value")
	}
}

func (c *call) taskFile() string {
	if len(bytes.TrimSpace(c.body)) == 0 {
		c.wrong("the task file is empty; send its text as the body")
	}
	return string(c.body)
}

// then runs work, unless one of the call's parameters was invalid.
func then[R any](c *call, work func() (R, error)) (result R, err error) {
	if c.err != nil {
		return result, c.err
	}
	return work()
}
