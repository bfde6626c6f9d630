// Package client speaks the parts of MaxCompute's REST and Tunnel protocols that a writer needs.
// It waits out throttling and repeats what is safe to repeat; Explain sorts the errors that remain.
//
// It is not the makers' Go SDK, because that takes no context, so a task could neither stop during a call nor end one that has
// gone silent. The tests check this client against their Python SDK.
package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"millrace/internal/connector/kit/aliyun"
	"millrace/internal/fault"
	"millrace/internal/lib/limit"
)

const (
	// maxFailures is how often a call may fail before its error is returned. Throttling does not count.
	maxFailures = 7
	// longestSilence is how long the service itself waits for a byte.
	longestSilence = 2 * time.Minute
	maxReply       = 16 << 20
)

// Config describes a project, and the way to it.
type Config struct {
	Where  string
	Access *aliyun.Access
	// Prefix is the path of the REST endpoint: "/api", or empty.
	Prefix, Project, Schema string
	// Region turns V4 signatures on.
	Region string
	Quota  string
	// Tunnel is a host and perhaps a port. If it is empty, the service is asked.
	Tunnel      string
	Compression Compression
	Limits      Limits
	// Pause is the first wait before another try.
	Pause time.Duration
	// Silence is how long a call's first try may move no byte.
	Silence time.Duration
	Log     *slog.Logger
}

// Client is safe for concurrent use.
type Client struct {
	Config
	http *http.Client
	// pacers holds each table's *pacer.
	pacers sync.Map

	// Journal stores the job id of the removal that is under way, or "", where the task's next run finds it.
	Journal func(ctx context.Context, id string) error
	// removing is held during a removal, so that there is only one id to store.
	removing sync.Mutex
	// abandoned is the id of a removal that has failed here, and may yet run in the service.
	abandoned atomic.Pointer[string]
}

// Connect finds the project's Tunnel endpoint.
func Connect(ctx context.Context, config Config) (*Client, error) {
	c := &Client{Config: config, http: config.Access.Client(), Journal: func(context.Context, string) error { return nil }}
	if c.Tunnel != "" {
		return c, nil
	}
	query := map[string]string{"service": ""}
	if c.Quota != "" {
		query["quotaName"] = c.Quota
	}
	found, err := c.call(ctx, request{method: http.MethodGet, path: c.projectPath() + "/tunnel", query: query})
	if err == nil {
		c.Tunnel = strings.TrimSpace(string(found.body))
		if !IsHost(c.Tunnel) {
			err = malformed("the Tunnel endpoint", errors.New("it is no host"))
		}
	}
	if err != nil {
		c.Close()
		return nil, c.Explain("find the Tunnel endpoint of project "+c.Project, err)
	}
	return c, nil
}

// IsHost reports whether text is a host, with or without a port.
func IsHost(text string) bool {
	parsed, err := url.Parse("//" + text)
	return err == nil && parsed.Host == text && parsed.Hostname() != ""
}

// Close drops the idle connections.
func (c *Client) Close() { c.http.CloseIdleConnections() }

func (c *Client) projectPath() string { return "/projects/" + c.Project }

type request struct {
	method, path string
	// tunnel sends the request to the Tunnel endpoint.
	tunnel        bool
	query, header map[string]string
	// body is called once for each try.
	body func(io.Writer) error
	// sized makes a request to the Tunnel state the length of its body.
	sized bool
}

type reply struct {
	header http.Header
	body   []byte
}

// tunnelRequest begins a request about one partition of a table.
func (c *Client) tunnelRequest(method string, place Place, query map[string]string) request {
	path := c.projectPath()
	if c.Schema != "" {
		path += "/schemas/" + c.Schema
	}
	if place.Partition != "" {
		query["partition"] = place.Partition
	}
	if c.Quota != "" {
		query["quotaName"] = c.Quota
	}
	return request{method: method, path: path + "/tables/" + place.Table, tunnel: true, query: query, header: map[string]string{
		"x-odps-tunnel-version": "6", "odps-tunnel-date-transform": "v1", "odps-tunnel-sdk-support-schema-evolution": "true",
	}}
}

// call sends a request that may be repeated.
func (c *Client) call(ctx context.Context, r request) (answer reply, err error) {
	err = c.retry(ctx, func(ctx context.Context) error {
		answer, err = c.send(ctx, r)
		return err
	})
	return answer, err
}

// retry repeats try for as long as the service throttles it or says to wait, and a few times when the service fails. After a
// timeout, the next try gets twice the timeout, since the service may only be slow: a commit moves files before it
// answers.
func (c *Client) retry(ctx context.Context, try func(context.Context) error) error {
	const longestPause, warnAt = 256, 6
	failures, silence := 0, c.Silence
	backoff := limit.NewBackoff(c.Pause, longestPause*c.Pause)
	for round := 1; ; round++ {
		err := try(aliyun.WithSilence(ctx, silence))
		switch {
		case err == nil:
			return nil
		case ctx.Err() != nil:
			return ctx.Err()
		case isThrottling(err) || errors.Is(err, errPending):
			if round == warnAt {
				c.Log.Warn("MaxCompute keeps a call waiting", "reason", err)
			}
		case isPassing(err):
			if failures++; failures == maxFailures {
				return err
			}
			if errors.Is(err, aliyun.ErrSilent) {
				c.Log.Warn("MaxCompute does not answer; trying again on a new connection", "reason", err)
				silence = min(2*silence, longestSilence)
			}
		default:
			return err
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(backoff.NextBackOff()):
		}
	}
}

// send makes one try. It has done with the request's body when it returns.
func (c *Client) send(ctx context.Context, r request) (reply, error) {
	out, err := c.build(ctx, r)
	if err != nil {
		return reply{}, err
	}
	if r.body == nil {
		return c.exchange(out)
	}
	if !r.tunnel || r.sized { // only some calls of the Tunnel are known to take a body of no stated length
		var text strings.Builder
		if err := r.body(&text); err != nil {
			return reply{}, err
		}
		out.Body, out.ContentLength = io.NopCloser(strings.NewReader(text.String())), int64(text.Len())
		return c.exchange(out)
	}
	reader, writer := io.Pipe()
	out.Body = reader
	written := make(chan error, 1)
	go func() {
		err := fault.Guard(func() error { return r.body(writer) })()
		writer.CloseWithError(err)
		written <- err
	}()
	answer, err := c.exchange(out)
	reader.Close()
	switch bodyErr := <-written; {
	case bodyErr == nil:
	case !errors.Is(bodyErr, io.ErrClosedPipe):
		return reply{}, bodyErr
	case err == nil:
		err = brokenError{errors.New("the service answered before it had the whole request")}
	}
	return answer, err
}

func (c *Client) build(ctx context.Context, r request) (*http.Request, error) {
	query := map[string]string{"curr_project": c.Project}
	if c.Schema != "" {
		query["curr_schema"] = c.Schema
	}
	maps.Copy(query, r.query)
	address := url.URL{Scheme: c.Access.Scheme, Host: c.Access.Host, Path: c.Prefix + r.path, RawQuery: joinQuery(query, escape)}
	if r.tunnel {
		address.Host, address.Path = c.Tunnel, r.path
	}
	out, err := http.NewRequestWithContext(ctx, r.method, address.String(), nil)
	if err != nil {
		return nil, err
	}
	out.Header.Set("User-Agent", "millrace")
	for name, value := range r.header {
		out.Header.Set(name, value)
	}
	credentials, err := c.Access.Credentials(ctx)
	if err != nil {
		return nil, err
	}
	c.sign(out, r.path, query, credentials, time.Now())
	return out, nil
}

// escape writes a space as %20, since a "+" would be signed as one thing and read as another.
func escape(text string) string { return strings.ReplaceAll(url.QueryEscape(text), "+", "%20") }

func (c *Client) exchange(out *http.Request) (reply, error) {
	in, err := c.http.Do(out)
	if err != nil {
		return reply{}, brokenError{cmp.Or(errors.Unwrap(err), err)}
	}
	defer in.Body.Close()
	body, err := io.ReadAll(io.LimitReader(in.Body, maxReply))
	if in.StatusCode/100 != 2 {
		return reply{}, c.parseError(in, body)
	} else if err != nil {
		return reply{}, brokenError{fmt.Errorf("read the reply: %w", err)}
	}
	return reply{in.Header, body}, nil
}
