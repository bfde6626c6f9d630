package api

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"strconv"
	"strings"
	"time"

	"millrace/internal/fault"
	"millrace/internal/task/control"
)

const (
	dialPatience = 5 * time.Second
	// readingPatience is the timeout of a GET. Other calls, such as verify, have no timeout.
	readingPatience = 2 * time.Minute
)

// ErrUnreachable says that a server has given no answer.
var ErrUnreachable = errors.New("no answer")

// ClientOptions say how to speak to a server.
type ClientOptions struct {
	Token  string
	CAFile string
	// Forwarding marks calls from one cluster node to another. The called node then answers only for itself.
	Forwarding bool
}

var _ control.Tasks = (*Client)(nil)

// Client implements control.Tasks by calling a server's API.
type Client struct {
	base    string
	options ClientOptions
	http    *http.Client
}

// NewClient takes a URL, or a bare address for plain HTTP. It connects to nothing yet.
func NewClient(server string, options ClientOptions) (*Client, error) {
	if !strings.Contains(server, "://") {
		server = "http://" + server
	}
	u, err := url.Parse(server)
	if err != nil || u.Host == "" || u.User != nil || u.RawQuery != "" || u.Scheme != "http" && u.Scheme != "https" {
		return nil, control.UsageError{Err: fault.New("--server", "is not a server's URL").
			WithFix("write it as in http://%s; a token goes in MILLRACE_TOKEN", DefaultAddress)}
	}
	transport := &http.Transport{
		DialContext: (&net.Dialer{Timeout: dialPatience}).DialContext, TLSHandshakeTimeout: dialPatience, IdleConnTimeout: idlePatience / 2,
	}
	if options.CAFile != "" {
		pem, err := os.ReadFile(options.CAFile)
		transport.TLSClientConfig = &tls.Config{RootCAs: x509.NewCertPool(), MinVersion: tls.VersionTLS12}
		if err != nil || !transport.TLSClientConfig.RootCAs.AppendCertsFromPEM(pem) {
			return nil, control.UsageError{Err: fault.New("--tls-ca", "cannot be read, or holds no PEM certificate")}
		}
	}
	return &Client{strings.TrimRight(u.String(), "/"), options, &http.Client{
		Transport: transport, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}, nil
}

// send makes a request and returns the response body. The body argument is nil, a task file as a string, or a value to
// encode as JSON.
func (c *Client) send(ctx context.Context, method, path string, query url.Values, body any) ([]byte, error) {
	var content []byte
	contentType := "application/json"
	if text, isFile := body.(string); isFile {
		content, contentType = []byte(text), "application/yaml"
	} else if body != nil {
		content, _ = json.Marshal(body) // cannot fail: the value has only strings and numbers
	}
	if method == http.MethodGet {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, readingPatience)
		defer cancel()
	}
	request, err := http.NewRequestWithContext(ctx, method, c.base+prefix+path, bytes.NewReader(content))
	if err != nil {
		return nil, err
	}
	request.URL.RawQuery = query.Encode()
	request.Header.Set("Content-Type", contentType)
	if c.options.Forwarding {
		request.Header.Set(forwardedHeader, "true")
	}
	if c.options.Token != "" {
		request.Header.Set("Authorization", "Bearer "+c.options.Token)
	}
	response, err := c.http.Do(request)
	if err == nil {
		defer response.Body.Close()
		content, err = io.ReadAll(response.Body)
	}
	if failed, ok := errors.AsType[*url.Error](err); ok {
		err = failed.Err
	}
	if err != nil {
		return nil, control.Tagged(ErrUnreachable, fault.New("server "+c.base, "no answer: %v", err).
			WithFix("check the URL, and that millrace serve is running there; for a private certificate, pass --tls-ca"))
	}
	if response.StatusCode == http.StatusOK {
		return content, nil
	}
	var failure Failure
	if json.Unmarshal(content, &failure) != nil || failure.Error == "" {
		return nil, c.foreign(response.Status)
	}
	return nil, failure.asError()
}

func (c *Client) foreign(what string) error {
	return fault.New("server "+c.base, "it does not answer as millrace does: %s", what).WithFix("check the URL, and whether it should be https")
}

func ask[R any](ctx context.Context, c *Client, method, path string, query url.Values, body any) (result R, err error) {
	content, err := c.send(ctx, method, path, query, body)
	if err != nil {
		return result, err
	}
	decoder := json.NewDecoder(bytes.NewReader(content))
	decoder.UseNumber() // keeps numbers in rows and suggestions exact
	if err := decoder.Decode(&result); err != nil {
		return result, c.foreign(err.Error())
	}
	return result, nil
}

func taskPath(name string) string { return "/tasks/" + url.PathEscape(name) }

// List implements control.Tasks.
func (c *Client) List(ctx context.Context) ([]control.Summary, error) {
	return ask[[]control.Summary](ctx, c, http.MethodGet, "/tasks", nil, nil)
}

// Task implements control.Tasks. It does not check that the task exists; the first call on the result does.
func (c *Client) Task(_ context.Context, name string) (control.Controls, error) {
	return c.Controls(name), nil
}

// Controls returns the controls of the named task on the server.
func (c *Client) Controls(name string) control.Controls { return remote{c, taskPath(name)} }

// Check implements control.Tasks.
func (c *Client) Check(ctx context.Context, text string) (control.Checked, error) {
	return ask[control.Checked](ctx, c, http.MethodPost, "/check", nil, text)
}

// Submit implements control.Roster.
func (c *Client) Submit(ctx context.Context, text string, options control.SubmitOptions) (control.Submitted, error) {
	query := url.Values{"check": {strconv.FormatBool(!options.SkipCheck)}}
	if options.Replace {
		query.Set("replace", "true")
	}
	return ask[control.Submitted](ctx, c, http.MethodPost, "/tasks", query, text)
}

// Start implements control.Roster.
func (c *Client) Start(ctx context.Context, name string) (control.Started, error) {
	return ask[control.Started](ctx, c, http.MethodPost, taskPath(name)+"/start", nil, nil)
}

// Stop implements control.Roster.
func (c *Client) Stop(ctx context.Context, name string) error {
	return c.order(ctx, http.MethodPost, taskPath(name)+"/stop")
}

// Remove implements control.Roster.
func (c *Client) Remove(ctx context.Context, name string) error {
	return c.order(ctx, http.MethodDelete, taskPath(name))
}

func (c *Client) order(ctx context.Context, method, path string) error {
	_, err := ask[Done](ctx, c, method, path, nil, nil)
	return err
}
