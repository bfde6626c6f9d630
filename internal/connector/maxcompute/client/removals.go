package client

import (
	"cmp"
	"context"
	"encoding/xml"
	"fmt"
	"net/http"
	"slices"

	"github.com/google/uuid"
)

// A statement that removes rows lives on when its process dies or its reply is lost: it may be queued in the service, or still be on
// its way there. If it ran after newer rows were written, it would remove those.
//
// So each has a job id, which is stored before the job is sent. The service answers a job whose id it knows with the first job's
// instance, whatever the statement is, as the makers' Java SDK tests in UniqueIdentifyIDTest. A harmless job with the same id
// therefore either finds the removal, or keeps it from ever running.
//
// All removals also have one job name, by which they can be waited for when the id is not at hand. The name is the same for every
// task, since a table may pass from one task to another.
const removalJob = "millrace_removal"

// remove runs a statement that removes rows. Each try has a new id, since an old one would only bring back its failure.
func (c *Client) remove(ctx context.Context, statement string) error {
	c.removing.Lock()
	defer c.removing.Unlock()
	return c.retry(ctx, func(ctx context.Context) error {
		if err := c.revokeAbandoned(ctx); err != nil {
			return err
		}
		id := uuid.NewString()
		if err := c.Journal(ctx, id); err != nil {
			return err
		}
		address, err := c.submit(ctx, job{name: removalJob, id: id, statement: statement})
		refused := hasStatus(err, http.StatusUnauthorized, http.StatusForbidden, http.StatusTooManyRequests)
		if err == nil {
			_, err = c.await(ctx, address, false)
		}
		if err != nil && !refused {
			c.abandoned.Store(&id)
			return err
		}
		// This fails in a process that has lost the task, whose statement the successor may have revoked.
		return cmp.Or(c.Journal(ctx, ""), err)
	})
}

// awaitAbandoned makes sure that no removal which this client has given up on can still run.
func (c *Client) awaitAbandoned(ctx context.Context) error {
	if c.abandoned.Load() == nil {
		return nil
	}
	c.removing.Lock()
	defer c.removing.Unlock()
	return c.revokeAbandoned(ctx)
}

func (c *Client) revokeAbandoned(ctx context.Context) error {
	id := c.abandoned.Load()
	if id == nil {
		return nil
	}
	if err := c.Revoke(ctx, *id); err != nil {
		return err
	}
	c.abandoned.Store(nil)
	return c.Journal(ctx, "")
}

// Revoke returns once the removal with the job id has ended, with whatever outcome, or can no longer begin.
func (c *Client) Revoke(ctx context.Context, id string) error {
	var address string
	err := c.retry(ctx, func(ctx context.Context) (err error) {
		address, err = c.submit(ctx, job{id: id, statement: "SELECT 1"})
		if hasStatus(err, http.StatusConflict) { // the makers' Go SDK also tries again
			return fmt.Errorf("%w on job %s", errPending, id)
		}
		return err
	})
	if err != nil {
		return err
	}
	// The listing comes first, because its warning says how to stop an instance that is stuck.
	if err := c.AwaitRemovals(ctx); err != nil {
		return err
	}
	_, err = c.await(ctx, address, false)
	if hasCode(err, statementFailed) {
		return nil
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
