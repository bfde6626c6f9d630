// Package registry is the client of a schema registry that has Confluent's API.
package registry

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/sr"

	"millrace/internal/fault"
	"millrace/internal/lib/credentials"
	"millrace/internal/lib/endpoint"
)

const (
	requestTimeout = 10 * time.Second
	// maxReferences bounds the schemas that one schema refers to, directly or not.
	maxReferences = 1000
)

var (
	// ErrAwaited is in the error for a registry that is down or lacks a schema. No restart cures that, but time may.
	ErrAwaited = errors.New("waiting for the schema registry")
	// ErrIncompatible is in the error for a schema that its subject's compatibility level forbids.
	ErrIncompatible = errors.New("incompatible schema")
)

// marked is a problem that errors.Is also finds to be of a kind.
type marked struct {
	*fault.Problem
	kind error
}

func (m marked) Unwrap() []error { return []error{m.Problem, m.kind} }

func awaited(problem *fault.Problem) error { return fault.Transient(marked{problem, ErrAwaited}) }

// Client is safe for concurrent use. It keeps no connection open, since each schema is asked for once.
type Client struct {
	api   *sr.Client
	where string
	login *credentials.Login
	// ids has the id of each registration that has succeeded.
	ids sync.Map
}

type registration struct{ subject, schema string }

// New checks the URL, and contacts no server. It returns nil for the empty URL.
func New(raw string) (*Client, error) {
	if raw == "" {
		return nil, nil
	}
	u, err := endpoint.Parse(raw)
	if err != nil {
		return nil, fault.From("schema registry", err)
	}
	secure, port := u.Scheme == "https", "80"
	if secure {
		port = "443"
	}
	address := u.Address(port)
	c := &Client{where: "schema registry " + address}
	if err := u.AllowOptions(c.where, slices.Concat(endpoint.TLSOptions, []string{endpoint.PasswordFile})...); err != nil {
		return nil, err
	}
	if secure && !u.Query.Has("tls") {
		u.Query.Set("tls", "true")
	}
	transport := &http.Transport{Proxy: http.ProxyFromEnvironment, DisableKeepAlives: true}
	transport.TLSClientConfig, err = u.TLS(c.where)
	if err != nil {
		return nil, err
	}
	if secure != (transport.TLSClientConfig != nil) {
		return nil, fault.New(c.where, "the URL's scheme %s contradicts its TLS options", u.Scheme).
			WithFix("write https:// for TLS, or http:// with no TLS option")
	}
	c.login, err = credentials.New(c.where, u)
	if err != nil {
		return nil, err
	}
	// The library's errors quote its URL, so it gets one with no credentials.
	base := url.URL{Scheme: u.Scheme, Host: address, Path: "/" + u.Path}
	// A redirect could take the password to another port, or off TLS.
	stay := func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	c.api, err = sr.NewClient(sr.URLs(base.String()), sr.UserAgent("millrace"),
		sr.HTTPClient(&http.Client{Transport: transport, Timeout: requestTimeout, CheckRedirect: stay}),
		sr.PreReq(func(request *http.Request) error {
			password, err := c.login.Password(request.Context(), address)
			if u.User != "" || password != "" {
				request.SetBasicAuth(u.User, password)
			}
			return err
		}))
	return c, err
}

// Check reports a registry that does not answer, or that refuses the login. A nil client has no problem.
func (c *Client) Check(ctx context.Context) []*fault.Problem {
	if c == nil {
		return nil
	}
	if _, err := c.api.Subjects(ctx); err != nil {
		return []*fault.Problem{fault.From(c.where, c.explain("list the subjects", err))}
	}
	return nil
}

// Schema is a registered schema.
type Schema struct {
	Type sr.SchemaType
	// Texts has the schemas that it refers to, each after those that it needs, and last its own text.
	Texts []string
}

// Fetch returns the schema with the id. An id that the registry lacks is a transient error.
func (c *Client) Fetch(ctx context.Context, id int) (Schema, error) {
	root, err := c.api.SchemaByID(ctx, id)
	if status(err) == http.StatusNotFound {
		return Schema{}, awaited(fault.New(c.where, "it has no schema with the id %d, which a message names", id).
			WithFix("set source.registry to the registry that the topic's producer uses, or restore that schema under its id"))
	}
	if err != nil {
		return Schema{}, c.explain(fmt.Sprintf("fetch the schema with the id %d", id), err)
	}
	schema := Schema{Type: root.Type}
	if root.Type == sr.TypeAvro {
		schema.Texts, err = c.appendTexts(ctx, nil, root, map[sr.SubjectVersion]bool{})
	}
	return schema, err
}

// KeyUse is what a registry knows of a schema id that a topic's key seems to name.
type KeyUse struct {
	// Exists is set if a schema has the id, and ForTopic if that schema is registered for the topic's keys.
	Exists, ForTopic bool
	// KnowsTopic is set if a schema is registered for the topic's values.
	KnowsTopic bool
}

// KeyUse looks up the id. One that the registry lacks is a transient error if the topic's keys have a subject.
func (c *Client) KeyUse(ctx context.Context, topic string, id int) (KeyUse, error) {
	withDeleted := sr.WithParams(ctx, sr.ShowDeleted)
	subjects, err := c.api.Subjects(withDeleted)
	if err != nil {
		return KeyUse{}, c.explain("list the subjects", err)
	}
	// The second form is that of a subject which is named after both the topic and Debezium's key record.
	forKeys := func(subject string) bool {
		return subject == topic+"-key" || strings.HasPrefix(subject, topic+"-") && strings.HasSuffix(subject, ".Key")
	}
	use := KeyUse{KnowsTopic: slices.Contains(subjects, topic+"-value")}
	switch _, err := c.api.SchemaByID(ctx, id); {
	case status(err) != http.StatusNotFound:
	case slices.ContainsFunc(subjects, forKeys):
		return use, awaited(fault.New(c.where, "it has no schema with the id %d, which a message's key names", id).
			WithFix("restore that schema under its id; or set source.keyEncoding: plain if the keys are not Avro, as Java Longs are not"))
	default:
		return use, nil
	}
	versions, err := c.api.SchemaVersionsByID(withDeleted, id)
	if err != nil {
		return use, c.explain(fmt.Sprintf("list the subjects of the schema with the id %d", id), err)
	}
	use.Exists, use.ForTopic = true, slices.ContainsFunc(versions, func(v sr.SubjectVersion) bool { return forKeys(v.Subject) })
	return use, nil
}

func (c *Client) appendTexts(ctx context.Context, texts []string, schema sr.Schema, seen map[sr.SubjectVersion]bool) ([]string, error) {
	for _, reference := range schema.References {
		version := sr.SubjectVersion{Subject: reference.Subject, Version: reference.Version}
		if seen[version] {
			continue
		}
		seen[version] = true
		if len(seen) > maxReferences {
			return nil, fault.New(c.where, "a schema refers to more than %d others", maxReferences)
		}
		// Old messages still need a version that has been deleted softly.
		referred, err := c.api.SchemaByVersion(sr.WithParams(ctx, sr.ShowDeleted), version.Subject, version.Version)
		if err != nil {
			return nil, c.explain(fmt.Sprintf("fetch version %d of the subject %.200q, to which a schema refers", version.Version, version.Subject), err)
		}
		texts, err = c.appendTexts(ctx, texts, referred.Schema, seen)
		if err != nil {
			return nil, err
		}
	}
	return append(texts, schema.Schema), nil
}

// Register makes an Avro schema a version of the subject, unless it is one, and returns its id.
func (c *Client) Register(ctx context.Context, subject, schema string) (int, error) {
	if id, known := c.ids.Load(registration{subject, schema}); known {
		return id.(int), nil
	}
	const chosenByRegistry = -1
	id, err := c.api.RegisterSchema(ctx, subject, sr.Schema{Schema: schema, Type: sr.TypeAvro}, chosenByRegistry, chosenByRegistry)
	switch status(err) {
	case http.StatusConflict:
		return 0, marked{fault.New(c.where, "the subject %s refuses the table's schema as incompatible with its earlier versions: %.500s", subject, err).
			WithFix(`if its consumers can take the change, PUT {"compatibility":"NONE"} to the registry's /config/%s, and run the task again; `+
				"if the topic holds several tables, set sink.subjects: topic-record", url.PathEscape(subject)), ErrIncompatible}
	case http.StatusUnprocessableEntity:
		return 0, fault.New(c.where, "the subject %s refuses the table's schema: %.500s", subject, err).
			WithFix("check that the registry and the subject are in the mode READWRITE")
	}
	if err != nil {
		return 0, c.explain("register a schema under the subject "+subject, err)
	}
	c.ids.Store(registration{subject, schema}, id)
	return id, nil
}

// status returns the HTTP status of a refusal, and 0 for any other outcome.
func status(err error) int {
	if refusal, ok := errors.AsType[*sr.ResponseError](err); ok {
		return refusal.StatusCode
	}
	return 0
}

// explain never quotes the body of an answer, in which a proxy may repeat the request's credentials.
func (c *Client) explain(action string, err error) error {
	code := status(err)
	if code == 0 {
		return awaited(fault.New(c.where, "cannot %s: %.300s", action, err).
			WithFix("check that the registry is up, and its URL's scheme, host, port and TLS options"))
	}
	problem := fault.New(c.where, "cannot %s: it answers %d %s", action, code, http.StatusText(code))
	switch code {
	case http.StatusUnauthorized:
		return c.login.Refused(problem.WithFix("%s", c.login.Advice()))
	case http.StatusForbidden:
		return problem.WithFix("%s; that user must read the topic's subjects and, for a sink, write them", c.login.Advice())
	default:
		return awaited(problem.WithFix("check the registry's log, and that the URL's path leads to Confluent's API"))
	}
}
