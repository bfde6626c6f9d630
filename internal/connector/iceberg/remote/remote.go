// Package remote connects to an Iceberg catalog that runs as a service: a REST catalog, or AWS Glue.
//
// An error that the service or the network causes carries a fault.Problem with a fix. No commit is ever sent twice: if its reply
// was lost, the second would be refused as a conflict, although the first had gone through.
package remote

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"net"
	"net/http"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/catalog"
	"github.com/apache/iceberg-go/table"
	"github.com/aws/aws-sdk-go-v2/aws"

	"millrace/internal/connector/iceberg/fileio"
	"millrace/internal/connector/kit/objectstore"
	"millrace/internal/fault"
	"millrace/internal/lib/credentials"
	"millrace/internal/lib/endpoint"
)

// patience is how long a catalog may take to answer.
const patience = 2 * time.Minute

var sharedOptions = slices.Concat([]string{"catalog", "warehouse", "region", endpoint.StoreEndpoint, "path-style", "token"}, endpoint.TLSOptions)

// Catalog is a connected catalog.
type Catalog struct {
	catalog.Catalog
	// Namespace is where the sink's tables are.
	Namespace []string

	where string
	url   endpoint.URL
	// address is the service's URL, with no options.
	address   string
	transport *http.Transport
	stores    *fileio.Stores
}

// Where names the sink of a URL in errors.
func Where(url endpoint.URL) string { return "sink " + host(url) + "/" + url.Path }

func host(url endpoint.URL) string {
	return strings.TrimSuffix(net.JoinHostPort(url.Host, url.Port), ":")
}

// Open connects to the catalog of a URL, and changes nothing in it. The caller's own options may stand beside the catalog's.
func Open(ctx context.Context, url endpoint.URL, spoolDir string, callersOptions ...string) (*Catalog, error) {
	c := &Catalog{where: Where(url), url: url}
	var connect func(context.Context) (catalog.Catalog, error)
	var options []string
	switch url.Query.Get("catalog") {
	case "", "rest":
		connect, options = c.connectREST, slices.Concat(sharedOptions, restOptions)
	case "glue":
		connect, options = c.connectGlue, slices.Concat(sharedOptions, glueOptions)
	default:
		return nil, fault.New(c.where, "the URL names an unknown kind of catalog").WithFix("write catalog=rest or catalog=glue")
	}
	if err := cmp.Or(url.AllowOptions(c.where, slices.Concat(callersOptions, options)...), url.RequireValues(c.where, options...), c.locate()); err != nil {
		return nil, err
	}
	store := objectstore.Address{
		Kind: objectstore.S3, Endpoint: url.Query.Get(endpoint.StoreEndpoint), Region: c.region(), PathStyle: url.Query.Get("path-style"),
	}
	if c.signs() {
		store.User, store.Secret, store.Token = url.User, url.Password, url.Query.Get("token")
	}
	if err := store.Validate(c.where); err != nil {
		return nil, err
	}
	c.stores = fileio.New(c.where, store, spoolDir)
	connected, err := connect(ctx)
	if err != nil {
		c.Close()
		return nil, c.Explain("connect to the catalog", err)
	}
	c.Catalog = connected
	return c, nil
}

// locate reads the service's address and the namespace. The last level of the URL's path is the namespace.
func (c *Catalog) locate() error {
	base, namespace := path.Split(c.url.Path)
	c.Namespace = strings.Split(namespace, ".")
	if slices.Contains(c.Namespace, "") {
		return fault.New(c.where, "the URL names no namespace").WithFix("write iceberg://HOST:PORT/NAMESPACE, or iceberg:DIR for a folder")
	}
	if !c.url.Query.Has("tls") && !c.url.IsLoopback() {
		c.url.Query.Set("tls", "true")
	}
	config, err := c.url.ClusterTLS(c.where)
	if err != nil {
		return err
	}
	scheme := "https"
	if config == nil {
		scheme = "http"
	}
	c.address = strings.TrimSuffix(scheme+"://"+host(c.url)+"/"+base, "/")
	c.transport = http.DefaultTransport.(*http.Transport).Clone()
	c.transport.TLSClientConfig, c.transport.ResponseHeaderTimeout = config, patience
	return nil
}

// signs reports whether requests are signed for AWS. The URL's user, password and token are then AWS's keys.
func (c *Catalog) signs() bool {
	return c.url.Query.Get("catalog") == "glue" || c.url.Query.Has("sigv4")
}

func (c *Catalog) region() string {
	return cmp.Or(c.url.Query.Get("region"), credentials.RegionOf(c.url.Host))
}

func (c *Catalog) awsConfig() (aws.Config, error) {
	keys := aws.Credentials{AccessKeyID: c.url.User, SecretAccessKey: c.url.Password, SessionToken: c.url.Query.Get("token")}
	if !keys.HasKeys() && keys != (aws.Credentials{}) {
		return aws.Config{}, fault.New(c.where, "the URL has only a part of its AWS credentials").WithFix("write KEY:SECRET@ before the host, or give none")
	}
	return credentials.AWSConfig(c.where, c.region(), keys)
}

// LoadTable refuses a table that is in no object store. iceberg-go would take a file:// location for a folder of this machine.
func (c *Catalog) LoadTable(ctx context.Context, id table.Identifier) (*table.Table, error) {
	loaded, err := c.Catalog.LoadTable(ctx, id)
	if err != nil {
		return nil, err
	}
	for _, location := range []string{loaded.Location(), loaded.MetadataLocation()} {
		if err := c.stores.CheckScheme(location); err != nil {
			return nil, err
		}
	}
	return loaded, nil
}

// CreateTable looks for the namespace first, since catalogs differ in how they report that it is missing.
func (c *Catalog) CreateTable(ctx context.Context, id table.Identifier, schema *iceberg.Schema, options ...catalog.CreateTableOpt) (*table.Table, error) {
	if _, err := c.LoadNamespaceProperties(ctx, catalog.NamespaceFromIdent(id)); err != nil {
		return nil, err
	}
	return c.Catalog.CreateTable(ctx, id, schema, options...)
}

// Check finds out whether the catalog answers and can place new tables, and whether their store takes files.
func (c *Catalog) Check(ctx context.Context) error {
	properties, err := c.LoadNamespaceProperties(ctx, c.Namespace)
	if err != nil && !errors.Is(err, catalog.ErrNoSuchNamespace) {
		return c.Explain("look at the namespace", err)
	}
	if c.CatalogType() != catalog.Glue {
		return nil // it chooses the location, and may vend credentials, only once a table exists
	}
	location := cmp.Or(properties["location"], c.url.Query.Get("warehouse"))
	if location == "" {
		return fault.New(c.where, "the Glue database has no location for new tables").WithFix("add warehouse=s3://BUCKET/PREFIX to the URL")
	}
	return c.stores.IO(ctx, nil).Check(strings.TrimSuffix(location, "/") + "/_millrace/probe-" + rand.Text())
}

// Explain returns the Problem in an error of the catalog, or makes one. It returns nil for nil.
func (c *Catalog) Explain(operation string, err error) error {
	problem, explained := errors.AsType[*fault.Problem](err)
	switch {
	case err == nil, errors.Is(err, context.Canceled):
		return err
	case fault.IsTransient(err) && explained:
		return fault.Transient(problem)
	case explained:
		return problem
	default:
		return fault.New(c.where, "%s: %v", operation, err).WithFix("check the URL's path, warehouse and namespace, and the catalog's log")
	}
}

// Close ends the connections.
func (c *Catalog) Close() error {
	c.transport.CloseIdleConnections()
	return c.stores.Close()
}
