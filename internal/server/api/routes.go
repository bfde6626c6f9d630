package api

import (
	"context"
	_ "embed"
	"fmt"
	"maps"
	"math"
	"net/http"
	"reflect"
	"slices"
	"strings"

	"millrace/internal/engine/badrows"
	"millrace/internal/metrics"
	"millrace/internal/observe/history"
	"millrace/internal/server/supervisor"
	"millrace/internal/settings"
	"millrace/internal/task/control"
	"millrace/internal/task/taskfile"
)

const (
	usualPoints = 600
	mostPoints  = 5000
)

//go:embed openapi.json
var description []byte

// route is one API operation, with the details that the OpenAPI description needs.
type route struct {
	method, path, summary string
	query                 []string
	body, result          reflect.Type
	serve                 func(*call) (any, error)
}

func newRoute[R any](method, path, summary string, serve func(*call) (R, error)) route {
	return route{method: method, path: path, summary: summary, result: reflect.TypeFor[R](), serve: func(c *call) (any, error) { return serve(c) }}
}

func get[R any](path, summary string, serve func(*call) (R, error)) route {
	return newRoute(http.MethodGet, path, summary, serve)
}

func post[R any](path, summary string, serve func(*call) (R, error)) route {
	return newRoute(http.MethodPost, path, summary, serve)
}

func (r route) with(query ...string) route {
	r.query = query
	return r
}

// taking declares the request body: JSON of the example's type, or a task file if the example is a string.
func (r route) taking(example any) route {
	r.body = reflect.TypeOf(example)
	return r
}

// Done is the result of a stop or a removal.
type Done struct {
	Name string `json:"name"`
	Done string `json:"done"`
}

// Setting is one setting's entry in the manual.
type Setting struct {
	Key     string   `json:"setting"`
	Kind    string   `json:"kind"`
	Accepts string   `json:"accepts"`
	Choices []string `json:"choices,omitempty"`
	Default string   `json:"default"`
	Meaning string   `json:"meaning"`
	Basic   bool     `json:"basic"`
}

// Tables names tables, or patterns of them.
type Tables struct {
	Tables []string `json:"tables"`
}

// Rows selects bad rows. With no IDs, a replay takes all rows, but a drop does so only if All is set.
type Rows struct {
	IDs []int64 `json:"ids,omitempty"`
	All bool    `json:"all,omitempty"`
}

const one = "/tasks/{name}"

var routes = []route{
	get("/server", "Say what this server is", func(c *call) (Info, error) { return c.info, nil }),
	get("/openapi.json", "Get this description", func(*call) (file, error) { return file{"application/json", description}, nil }),
	get("/settings", "List every setting with its meaning", listSettings),
	get("/tasks", "List the tasks", func(c *call) ([]control.Summary, error) { return c.tasks.List(c.ctx) }),
	post("/tasks", "Run a task, in place of any of that name, source and sink", submit).taking("").with("check", "replace"),
	post("/check", "Run preflight on a task file", checkFile).taking(""),
	post("/drafts/create", "Run a draft as a new task", editing(createTask)).taking(supervisor.Draft{}),
	post("/drafts/plan", "Write a task file for moving an application", editing(planTask)).taking(supervisor.Draft{}),
	post("/drafts/mask", "Mask the secrets and comments in a draft", editing(maskDraft)).taking(supervisor.Draft{}),

	get(one, "Get a task's status", status),
	newRoute(http.MethodDelete, one, "Stop a task and forget it", removeTask).with("forget"),
	get(one+"/file", "Get a task's file, with its secrets and comments masked", editing(readFile)),
	post(one+"/file", "Change a task's file", editing(editFile)).taking(supervisor.Draft{}),
	post(one+"/start", "Start a task, and say what came of it", func(c *call) (control.Started, error) { return c.tasks.Start(c.ctx, c.name) }),
	post(one+"/stop", "Drain a task, and keep it stopped", roster("stopped", control.Roster.Stop)),

	get(one+"/status", "Get a task's status", status),
	get(one+"/summary", "Get a task's line of the list", func(c *call) (control.Summary, error) { return c.task.Summary(c.ctx) }),
	get(one+"/metrics", "Get the figures of the last second", func(c *call) (control.Metrics, error) { return c.task.Metrics(c.ctx) }),
	get(one+"/series", "Get a window's figures for a chart", series).with("start", "end", "points"),
	get(one+"/diagnose", "Diagnose a window", diagnose).with("start", "end"),
	get(one+"/bundle", "Get a window's evidence as an archive", bundle).with("start", "end", "zip"),
	get(one+"/logs", "Search the log", logs).with("start", "end", "level", "grep", "lines"),
	get(one+"/failovers", "List the restarts", failovers).with("start", "end"),

	get(one+"/settings", "List the settings in force", func(c *call) (control.Settings, error) { return c.task.Set(c.ctx, nil) }),
	post(one+"/set", `Change settings; "auto" unpins one`, set).taking(map[string]any{}),
	post(one+"/pause", "Stop writing", func(c *call) (control.Paused, error) { return c.task.SetPaused(c.ctx, true) }),
	post(one+"/resume", "Go on writing", func(c *call) (control.Paused, error) { return c.task.SetPaused(c.ctx, false) }),

	post(one+"/check", "Run preflight", func(c *call) (control.Checked, error) { return c.task.Check(c.ctx) }),
	post(one+"/reset", "Remove a stopped task's checkpoint", func(c *call) (control.WasReset, error) { return c.task.Reset(c.ctx) }),
	post(one+"/resync", "Import tables again", resync).taking(Tables{}),
	post(one+"/verify", "Compare the source and the sink", verify).taking(control.VerifyRequest{}),
	post(one+"/verification", "Start a comparison in the background", startVerification).taking(control.VerifyRequest{}),
	get(one+"/verification", "Get that comparison's progress or result", verification),
	post(one+"/verification/cancel", "Cancel that comparison", cancelVerification),
	post(one+"/cutover", "Get or run the SQL that readies the sink for writers", cutover).taking(control.CutoverRequest{}),
	get(one+"/bad-rows", "List the rows that were set aside", listBadRows).with("id", "values"),
	post(one+"/bad-rows/replay", "Write kept rows to the sink", settle(false)).taking(Rows{}),
	post(one+"/bad-rows/drop", "Give up kept rows", settle(true)).taking(Rows{}),
}

var kindNames = map[settings.Kind]string{
	settings.Count: "count", settings.Size: "size", settings.Milliseconds: "milliseconds", settings.Switch: "switch", settings.Choice: "choice",
}

func listSettings(*call) (list []Setting, _ error) {
	for _, s := range settings.Table() {
		usual := s.Derived
		if usual == "" {
			usual = s.Format(s.Default)
		}
		list = append(list, Setting{s.Key, kindNames[s.Kind], s.Accepts(), s.Choices, usual, s.Meaning, s.Basic})
	}
	return list, nil
}

func submit(c *call) (control.Submitted, error) {
	text, options := c.taskFile(), control.SubmitOptions{SkipCheck: !c.flag("check", true), Replace: c.flag("replace", false)}
	return then(c, func() (control.Submitted, error) { return c.tasks.Submit(c.ctx, text, options) })
}

func checkFile(c *call) (control.Checked, error) {
	text := c.taskFile()
	return then(c, func() (control.Checked, error) { return c.tasks.Check(c.ctx, text) })
}

func roster(done string, do func(control.Roster, context.Context, string) error) func(*call) (Done, error) {
	return func(c *call) (Done, error) { return Done{c.name, done}, do(c.tasks, c.ctx, c.name) }
}

func status(c *call) (control.Status, error) { return c.task.Status(c.ctx) }

func series(c *call) (history.Series, error) {
	span, points := c.span(control.UsualSpan), c.number("points", usualPoints, 1, mostPoints)
	return then(c, func() (history.Series, error) { return c.task.Series(c.ctx, span, points) })
}

func diagnose(c *call) (control.Diagnosis, error) {
	span := c.span(control.UsualSpan)
	return then(c, func() (control.Diagnosis, error) { return c.task.Diagnose(c.ctx, span) })
}

func bundle(c *call) (file, error) {
	span, zip := c.span(control.UsualSpan), c.flag("zip", false)
	return then(c, func() (file, error) {
		archive, err := c.task.Bundle(c.ctx, span, zip)
		if zip {
			return file{"application/zip", archive}, err
		}
		return file{"application/gzip", archive}, err
	})
}

func logs(c *call) ([]metrics.LogEntry, error) {
	query := control.LogQuery{Span: c.span(0), Level: c.query.Get("level"), Text: c.query.Get("grep"), Last: c.number("lines", 0, 0, math.MaxInt32)}
	return then(c, func() ([]metrics.LogEntry, error) { return c.task.Logs(c.ctx, query) })
}

func failovers(c *call) ([]metrics.Failover, error) {
	span := c.span(0)
	return then(c, func() ([]metrics.Failover, error) { return c.task.Failovers(c.ctx, span) })
}

func set(c *call) (control.Settings, error) {
	var given map[string]any
	c.decode(&given)
	var pairs []string
	for _, key := range slices.Sorted(maps.Keys(given)) {
		items, isList := given[key].([]any)
		if !isList || !slices.Contains(taskfile.SelectionKeys, key) {
			items = []any{given[key]}
		}
		texts := make([]string, len(items))
		for i, item := range items {
			if item == nil {
				c.wrong("a value is null; to undo a `set`, give auto")
			}
			texts[i] = fmt.Sprint(item)
		}
		pairs = append(pairs, key+"="+strings.Join(texts, ","))
	}
	return then(c, func() (control.Settings, error) {
		values, err := taskfile.ParseAssignments(pairs)
		if err != nil {
			return control.Settings{}, err
		}
		return c.task.Set(c.ctx, values)
	})
}

func resync(c *call) (control.Resynced, error) {
	var body Tables
	if c.decode(&body); len(body.Tables) == 0 {
		c.wrong("name the tables to import again")
	}
	return then(c, func() (control.Resynced, error) { return c.task.Resync(c.ctx, body.Tables) })
}

func verify(c *call) (control.Verified, error) {
	var request control.VerifyRequest
	c.decode(&request)
	return then(c, func() (control.Verified, error) { return c.task.Verify(c.ctx, request) })
}

func startVerification(c *call) (control.Verification, error) {
	var request control.VerifyRequest
	c.decode(&request)
	return then(c, func() (control.Verification, error) { return c.task.StartVerification(c.ctx, request) })
}

func verification(c *call) (control.Verification, error) { return c.task.Verification(c.ctx) }

func cancelVerification(c *call) (control.Verification, error) {
	return c.task.CancelVerification(c.ctx)
}

func cutover(c *call) (control.Cutover, error) {
	request := control.CutoverRequest{Detached: true}
	c.decode(&request)
	return then(c, func() (control.Cutover, error) { return c.task.Cutover(c.ctx, request) })
}

func listBadRows(c *call) ([]badrows.Row, error) {
	ids, values := c.ids(), c.flag("values", false)
	return then(c, func() ([]badrows.Row, error) { return c.task.BadRows(c.ctx, ids, values) })
}

func settle(drop bool) func(*call) ([]badrows.Row, error) {
	return func(c *call) ([]badrows.Row, error) {
		var rows Rows
		if c.decode(&rows); rows.All == (len(rows.IDs) > 0) && (drop || rows.All) {
			c.wrong("give either ids or all")
		}
		return then(c, func() ([]badrows.Row, error) {
			return c.task.SettleBadRows(c.ctx, badrows.Request{Drop: drop, IDs: rows.IDs})
		})
	}
}
