package remote

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"net/http"
	"time"

	"github.com/apache/iceberg-go/catalog"
	"github.com/apache/iceberg-go/catalog/rest"

	"millrace/internal/fault"
	"millrace/internal/lib/credentials"
	"millrace/internal/lib/endpoint"
	"millrace/internal/lib/limit"
)

var restOptions = []string{"prefix", "sigv4", endpoint.TokenFile, endpoint.PasswordFile, credentials.OAuthURL, credentials.OAuthScope}

const (
	// statusTokenExpired is the REST specification's own status.
	statusTokenExpired = 419
	// retryTime is how long a failing read is repeated.
	retryTime = 2 * time.Second
)

func (c *Catalog) connectREST(ctx context.Context) (catalog.Catalog, error) {
	login, err := c.login()
	if err != nil {
		return nil, err
	}
	return rest.NewCatalog(ctx, "millrace", c.address, append(login,
		rest.WithCustomTransport(explainer{c}), rest.WithAdditionalProps(c.stores.Properties()),
		rest.WithWarehouseLocation(c.url.Query.Get("warehouse")), rest.WithPrefix(c.url.Query.Get("prefix")))...)
}

func (c *Catalog) login() ([]rest.Option, error) {
	query := c.url.Query
	hasClient := c.url.User != "" && !c.signs() || query.Has(endpoint.PasswordFile) || query.Has(credentials.OAuthURL) || query.Has(credentials.OAuthScope)
	ways := 0
	for _, given := range []bool{c.signs() || query.Has("token"), query.Has(endpoint.TokenFile), hasClient} {
		if given {
			ways++
		}
	}
	var token bearer
	switch {
	case ways > 1:
		return nil, fault.New(c.where, "the URL has several ways to log in").WithFix("keep one of token, token-file, an OAuth client and sigv4")
	case c.signs():
		config, err := c.awsConfig()
		return []rest.Option{rest.WithAwsConfig(config), rest.WithSigV4RegionSvc(config.Region, query.Get("sigv4"))}, err
	case query.Has("token"):
		token = func(context.Context) (string, error) { return query.Get("token"), nil }
	case query.Has(endpoint.TokenFile):
		token = func(context.Context) (string, error) { return credentials.ReadFile(c.where, c.url, endpoint.TokenFile) }
	case hasClient || c.url.Password != "":
		issuer, err := c.oauth()
		if err != nil {
			return nil, err
		}
		token = issuer
	default:
		return nil, nil
	}
	return []rest.Option{rest.WithAuthManager(token)}, nil
}

// oauth takes its defaults from the REST specification.
func (c *Catalog) oauth() (bearer, error) {
	query := c.url.Query
	ownIssuer := !query.Has(credentials.OAuthURL)
	query.Set(credentials.OAuthURL, cmp.Or(query.Get(credentials.OAuthURL), c.address+"/v1/oauth/tokens"))
	query.Set(credentials.OAuthScope, cmp.Or(query.Get(credentials.OAuthScope), "catalog"))
	login, err := credentials.New(c.where, c.url)
	if err != nil {
		return nil, err
	}
	issuer, err := credentials.NewOAuth(login)
	if err != nil {
		return nil, err
	}
	if ownIssuer {
		issuer.Transport = c.transport
	}
	return issuer.Token, nil
}

// bearer supplies the token for each request.
type bearer func(context.Context) (string, error)

func (b bearer) AuthHeader() (string, string, error) {
	return b.AuthHeaderWithContext(context.Background())
}

func (b bearer) AuthHeaderWithContext(ctx context.Context) (string, string, error) {
	token, err := b(ctx)
	return "Authorization", "Bearer " + token, err
}

// explainer turns the answers that mean the same for every request into errors. It drops their text, which may repeat a token.
type explainer struct{ *Catalog }

// RoundTrip repeats a read that fails in a way that may pass, which spares the task a restart.
func (e explainer) RoundTrip(request *http.Request) (*http.Response, error) {
	pauses, deadline := limit.NewBackoff(50*time.Millisecond, time.Second), time.Now().Add(retryTime)
	for {
		response, err := e.send(request)
		if request.Method != http.MethodGet || !fault.IsTransient(err) || time.Now().After(deadline) {
			return response, err
		}
		if err := limit.Sleep(request.Context(), pauses.NextBackOff()); err != nil {
			return nil, err
		}
	}
}

func (e explainer) send(request *http.Request) (*http.Response, error) {
	response, err := e.transport.RoundTrip(request)
	if err != nil {
		return nil, e.unreached(request.Context(), err)
	}
	status := response.StatusCode
	problem := fault.New(e.where, "the catalog answers %s %s with HTTP %d", request.Method, request.URL.Path, status)
	switch query := e.url.Query; {
	case status == http.StatusUnauthorized, status == statusTokenExpired:
		err = problem.WithFix("give valid credentials: token, token-file, an OAuth client as ID:SECRET@, or sigv4")
		if query.Has(endpoint.TokenFile) || query.Has(credentials.OAuthURL) {
			err = fault.Transient(err) // the next token may be good
		}
	case status == http.StatusForbidden:
		err = problem.WithFix("check the credentials, and let them create, read and update the namespace and its tables")
	case status == http.StatusInternalServerError: // SeaweedFS answers so to a wrong prefix, and to a name with a capital letter
		err = fault.Transient(problem.WithFix("see the catalog's log, and check the URL's warehouse and prefix; " +
			"some catalogs take only names of a-z, 0-9 and _, which a transform can give"))
	case status == http.StatusTooManyRequests, status == http.StatusRequestTimeout, status > http.StatusInternalServerError:
		err = fault.Transient(problem.WithFix("check that the catalog is up; a longer sink.flushIntervalMs makes fewer commits"))
	case status >= http.StatusMultipleChoices && status < http.StatusBadRequest: // following it would pass the token on
		err = problem.WithFix("name the catalog's own address, and check the URL's tls")
	default:
		return response, nil
	}
	response.Body.Close()
	return nil, err
}

// unreached explains a request that got no answer.
func (c *Catalog) unreached(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	problem := fault.New(c.where, "the catalog cannot be reached: %v", err)
	if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted {
		return problem.WithFix("check the host's name; for a private certificate authority, add tls-ca=FILE")
	}
	if _, plain := errors.AsType[tls.RecordHeaderError](err); plain {
		return problem.WithFix("if the catalog has no TLS, add tls=false")
	}
	return fault.Transient(problem.WithFix("check that it is up, and the URL's host and port"))
}
