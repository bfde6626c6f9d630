package credentials

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"sync"
	"time"

	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"

	"millrace/internal/fault"
	"millrace/internal/lib/endpoint"
)

// The URL options of OAuth's client credentials grant.
const (
	OAuthURL   = "oauth-url"
	OAuthScope = "oauth-scope"
)

// oauthErrorCode matches the error codes of RFC 6749. No other part of a refusal is shown, since it may repeat the request.
var oauthErrorCode = regexp.MustCompile(`^(invalid|unauthorized|unsupported|access)_[a-z_]{1,20}$`)

// OAuth fetches access tokens. The URL's user is the client's id, and its password the client's secret.
type OAuth struct {
	// Transport, if it is set, reaches the issuer.
	Transport http.RoundTripper

	login *Login

	mu    sync.Mutex
	token string
	// renewAt is well before the token expires, because a broker ends a session when its token does.
	renewAt time.Time
}

// NewOAuth checks the options of the login's URL.
func NewOAuth(login *Login) (*OAuth, error) {
	issuer, err := url.Parse(login.url.Query.Get(OAuthURL))
	switch {
	case err != nil || issuer.Host == "" || issuer.User != nil || issuer.Scheme != "https" && issuer.Scheme != "http":
		return nil, fault.New(login.where, "the URL's oauth-url is not valid").WithFix("write the token endpoint as https://host/path")
	case issuer.Scheme == "http" && !(endpoint.URL{Host: issuer.Hostname()}).IsLoopback():
		return nil, fault.New(login.where, "the URL's oauth-url would send the client's secret unencrypted").WithFix("begin it with https://")
	case login.url.User == "" || !login.HasPassword():
		return nil, fault.New(login.where, "oauth-url needs the client's id and secret").
			WithFix("give them as the URL's user, and its password or password-file")
	default:
		return &OAuth{login: login}, nil
	}
}

// Token returns an access token that has at least half of its lifetime left.
func (o *OAuth) Token(ctx context.Context) (string, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if time.Now().Before(o.renewAt) {
		return o.token, nil
	}
	secret, err := o.login.Password(ctx, "")
	if err != nil {
		return "", err
	}
	options := o.login.url.Query
	client := clientcredentials.Config{
		ClientID: o.login.url.User, ClientSecret: secret, TokenURL: options.Get(OAuthURL), Scopes: strings.Fields(options.Get(OAuthScope)),
	}
	token, err := client.Token(context.WithValue(ctx, oauth2.HTTPClient, &http.Client{
		Transport:     o.Transport,
		Timeout:       fetchTimeout,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }, // it would pass the secret on
	}))
	if err != nil {
		return "", o.explain(err)
	}
	o.token, o.renewAt = token.AccessToken, time.Now().Add(time.Until(token.Expiry)/2)
	return o.token, nil
}

func (o *OAuth) explain(err error) error {
	if errors.Is(err, context.Canceled) {
		return err
	}
	if unreached, ok := errors.AsType[*url.Error](err); ok {
		return fault.Transient(fault.New(o.login.where, "oauth-url cannot be reached: %v", unreached.Err).
			WithFix("check its host; for a private certificate authority, set SSL_CERT_FILE"))
	}
	refusal, ok := errors.AsType[*oauth2.RetrieveError](err)
	if !ok {
		return fault.Transient(fault.New(o.login.where, "the answer of oauth-url has no access token").WithFix("name the issuer's token endpoint"))
	}
	status := refusal.Response.StatusCode
	problem := fault.New(o.login.where, "oauth-url gave no token: HTTP %d", status)
	if oauthErrorCode.MatchString(refusal.ErrorCode) {
		problem.What += ", " + refusal.ErrorCode
	}
	if status >= http.StatusInternalServerError || status == http.StatusTooManyRequests {
		return fault.Transient(problem.WithFix("check that the issuer is up"))
	}
	return o.login.Refused(problem.WithFix("check the client's id and secret, oauth-scope, and that oauth-url is the token endpoint"))
}
