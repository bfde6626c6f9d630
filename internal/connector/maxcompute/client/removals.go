package client

import (
	"context"
	"encoding/xml"
	"fmt"
	"net/http"
	"slices"
)

// A statement that removes rows stays queued in the service when its process dies or its reply is lost. If another copy of it
// ran and newer rows were written, it would remove those. So all such statements have one job name, by which they can be
// waited for. The name is the same for every task, since a table may pass from one task to another.
const removalJob = "millrace_removal"

// remove runs a statement that removes rows, and waits also for the copies of it that earlier tries have left.
func (c *Client) remove(ctx context.Context, statement string) error {
	_, err := c.run(ctx, job{name: removalJob, statement: statement})
	if err == nil {
		err = c.AwaitRemovals(ctx)
	}
	if err != nil {
		c.abandoned.Add(1)
	}
	return err
}

// awaitAbandoned waits for the removals that this client has given up on, if there are any.
func (c *Client) awaitAbandoned(ctx context.Context) error {
	count := c.abandoned.Load()
	if count == 0 {
		return nil
	}
	err := c.AwaitRemovals(ctx)
	if err == nil {
		c.abandoned.CompareAndSwap(count, 0)
	}
	return err
}

// AwaitRemovals returns once the removals that the service has now have ended, with whatever outcome. It stops none, because
// one may belong to another task.
func (c *Client) AwaitRemovals(ctx context.Context) error {
	var awaited []string
	return c.retry(ctx, func(ctx context.Context) error {
		unfinished, err := c.unfinishedRemovals(ctx)
		if err != nil {
			return err
		}
		if awaited == nil {
			awaited = slices.DeleteFunc(unfinished, func(id string) bool { return c.isOtherJob(ctx, id) })
		} else {
			awaited = slices.DeleteFunc(awaited, func(id string) bool { return !slices.Contains(unfinished, id) })
		}
		if len(awaited) > 0 {
			return fmt.Errorf("%w on instance %s, which may remove rows; wait for it, or stop it with `kill %[2]s;`", errPending, awaited[0])
		}
		return nil
	})
}

// unfinishedRemovals asks for the running instances twice, so that it misses none that is suspended or resumed meanwhile.
func (c *Client) unfinishedRemovals(ctx context.Context) (ids []string, _ error) {
	for _, status := range []string{"Running", "Suspended", "Running"} {
		found, err := c.listRemovals(ctx, status, "no")
		if hasStatus(err, http.StatusForbidden) { // the account may still be allowed to list its own
			found, err = c.listRemovals(ctx, status, "yes")
		}
		if err != nil {
			return nil, err
		}
		ids = append(ids, found...)
	}
	slices.Sort(ids)
	return slices.Compact(ids), nil
}

func (c *Client) listRemovals(ctx context.Context, status, onlyOwner string) (ids []string, _ error) {
	query := map[string]string{"jobname": removalJob, "status": status, "onlyowner": onlyOwner}
	for {
		answer, err := c.send(ctx, request{method: http.MethodGet, path: c.projectPath() + "/instances", query: query})
		if err != nil {
			return nil, err
		}
		var page struct {
			XMLName xml.Name `xml:"Instances"`
			Marker  string
			IDs     []string `xml:"Instance>Name"`
		}
		if err := xml.Unmarshal(answer.body, &page); err != nil {
			return nil, malformed("the instances", err)
		}
		ids = append(ids, page.IDs...)
		if page.Marker == "" {
			return ids, nil
		}
		query["marker"] = page.Marker
	}
}

// isOtherJob reports whether an instance is known to be no removal. A listing does not show job names, and how closely it
// matches them is not documented, while another program's job may run for days.
func (c *Client) isOtherJob(ctx context.Context, id string) bool {
	answer, err := c.send(ctx, request{method: http.MethodGet, path: c.projectPath() + "/instances/" + id, query: map[string]string{"source": ""}})
	var source struct {
		XMLName xml.Name `xml:"Job"`
		Name    string
	}
	return err == nil && xml.Unmarshal(answer.body, &source) == nil && source.Name != removalJob
}
