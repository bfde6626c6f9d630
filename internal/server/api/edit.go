package api

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"millrace/internal/connector"
	"millrace/internal/fault"
	"millrace/internal/lib/endpoint"
	"millrace/internal/server/supervisor"
	"millrace/internal/task/control"
)

// Driver is what a form needs to know of a connector.
type Driver struct {
	Title   string   `json:"title"`
	Schemes []string `json:"schemes"`
	Source  bool     `json:"source"`
	Sink    bool     `json:"sink"`
	// Example is a URL without its scheme and its login.
	Example string `json:"example"`
	// Path is set if a URL may name a file or folder. Otherwise "//" always follows its scheme.
	Path bool `json:"path"`
	// Login is set if a URL may have a user and a password.
	Login bool `json:"login"`
	// Plans is set if plan works between this and another such connector.
	Plans bool `json:"plans"`
}

// Describe returns the description of each driver.
func Describe(drivers connector.Drivers) (described []Driver) {
	for _, d := range drivers {
		host := d.URLForm == endpoint.OneHost || d.URLForm == endpoint.SeveralHosts
		described = append(described, Driver{
			Title: cmp.Or(d.Title, d.Schemes[0]), Schemes: d.Schemes, Source: d.OpenSource != nil, Sink: d.OpenSink != nil, Example: d.Example,
			Path: !host, Login: d.URLForm != endpoint.File, Plans: d.TypeWords != nil,
		})
	}
	return described
}

// editable is a server that stores task files.
type editable interface {
	Editor(context.Context) supervisor.Editor
}

// editing serves a route with the server's Editor. The body, if there is one, is a Draft.
func editing[R any](serve func(supervisor.Editor, *call, supervisor.Draft) (R, error)) func(*call) (R, error) {
	return func(c *call) (result R, err error) {
		server, stores := c.tasks.(editable)
		if !stores {
			return result, fmt.Errorf("%w: this process was started with `millrace run`, and stores no task files\n  fix: use `millrace serve`", control.ErrRefused)
		}
		var draft supervisor.Draft
		c.decode(&draft)
		return then(c, func() (R, error) { return serve(server.Editor(c.ctx), c, draft) })
	}
}

func readFile(e supervisor.Editor, c *call, _ supervisor.Draft) (supervisor.File, error) {
	return e.File(c.ctx, c.name)
}

func editFile(e supervisor.Editor, c *call, draft supervisor.Draft) (supervisor.Saved, error) {
	return e.Edit(c.ctx, c.name, draft)
}

func createTask(e supervisor.Editor, c *call, draft supervisor.Draft) (supervisor.Saved, error) {
	return e.Create(c.ctx, draft)
}

func planTask(e supervisor.Editor, c *call, draft supervisor.Draft) (supervisor.File, error) {
	return e.Plan(c.ctx, draft)
}

// maskDraft returns no text for a draft that cannot be read. It is called while the draft is typed, so that is no failure.
func maskDraft(e supervisor.Editor, _ *call, draft supervisor.Draft) (supervisor.File, error) {
	file, _ := e.Mask(draft.Text)
	return file, nil
}

func removeTask(c *call) (Done, error) {
	forget := c.flag("forget", false)
	return then(c, func() (Done, error) {
		if forget {
			if err := stopAndReset(c); err != nil {
				return Done{}, err
			}
		}
		return Done{c.name, "removed"}, c.tasks.Remove(c.ctx, c.name)
	})
}

func stopAndReset(c *call) error {
	if err := c.tasks.Stop(c.ctx, c.name); err != nil {
		return err
	}
	if _, err := c.task.Reset(c.ctx); err != nil {
		cause, _, _ := strings.Cut(err.Error(), "\n")
		return fault.New("task "+c.name, "it is stopped but not removed, since it cannot be reset: %s", cause).
			WithFix("try again once the source and the sink can be reached, or remove it and keep its checkpoint")
	}
	return nil
}
