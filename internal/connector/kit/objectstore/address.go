package objectstore

import (
	"net/url"
	"slices"
	"strings"

	"millrace/internal/fault"
	"millrace/internal/lib/endpoint"
)

// The kinds of store, as URLs name them.
const (
	S3    = "s3"
	GCS   = "gs"
	Azure = "azblob"
)

// options lists each kind's URL options.
var options = map[string][]string{
	S3:    {endpoint.StoreEndpoint, "region", "path-style", "token"},
	GCS:   {endpoint.StoreEndpoint, "token"},
	Azure: {endpoint.StoreEndpoint, "account", "token"},
}

// Address says where a bucket is, and how to log in. With neither Secret nor Token, the identity of the process is used.
type Address struct {
	Kind, Bucket string
	// Endpoint is empty for the cloud's own service.
	Endpoint string
	Region   string
	// PathStyle is "true" or "false". If it is empty, only a store with an Endpoint has the bucket in the path.
	PathStyle string
	// User and Secret are S3's access key and its secret, or Azure's account and its key.
	User, Secret string
	// Token is S3's session token, an OAuth token for GCS, or Azure's shared access signature.
	Token string
}

// String leaves the credentials out.
func (a Address) String() string { return a.Kind + "://" + a.Bucket }

// GoString keeps the credentials out of %#v.
func (a Address) GoString() string { return a.String() }

// Location returns a store's URL with no credentials and no options, such as s3://bucket/prefix.
func Location(u endpoint.URL) string { return strings.TrimSuffix(u.Store+"://"+u.Host+"/"+u.Path, "/") }

// Parse reads the address in the URL of an object store. The caller's own options may stand beside the store's.
func Parse(where string, u endpoint.URL, callersOptions ...string) (Address, error) {
	own, known := options[u.Store]
	if !known {
		return Address{}, fault.New(where, "the URL names an unknown kind of object store").WithFix("use s3://, gs:// or azblob://")
	}
	if err := u.AllowOptions(where, slices.Concat(callersOptions, own)...); err != nil {
		return Address{}, err
	}
	if err := u.RequireValues(where, own...); err != nil {
		return Address{}, err
	}
	a := Address{
		Kind: u.Store, Bucket: u.Host, Endpoint: u.Query.Get(endpoint.StoreEndpoint), Region: u.Query.Get("region"),
		PathStyle: u.Query.Get("path-style"), User: u.User, Secret: u.Password, Token: u.Query.Get("token"),
	}
	levels := strings.Split(u.Path, "/")
	switch {
	case u.Port != "":
		return Address{}, fault.New(where, "the URL has a server where the bucket belongs").
			WithFix("write %s://BUCKET/PREFIX?endpoint=https://HOST:PORT", a.Kind)
	case (a.User == "") != (a.Secret == ""):
		return Address{}, fault.New(where, "the URL has only one half of its credentials").WithFix("write KEY:SECRET@ before the bucket, or neither")
	case a.Kind == GCS && a.Secret != "":
		return Address{}, fault.New(where, "gs:// takes no key and secret").WithFix("set GOOGLE_APPLICATION_CREDENTIALS, or give the machine a service account")
	case a.Kind == S3 && a.Token != "" && a.Secret == "":
		return Address{}, fault.New(where, "the URL has a session token, but not its keys").WithFix("write KEY:SECRET@ before the bucket")
	case u.Path != "" && (slices.Contains(levels, "") || slices.Contains(levels, ".") || a.Unfit(u.Path+"/") != ""):
		return Address{}, fault.New(where, "the URL's prefix is not a plain path").WithFix("write it as in %s://BUCKET/lake/raw", a.Kind)
	}
	if a.User == "" {
		a.User = u.Query.Get("account")
	}
	return a, a.Validate(where)
}

// Validate checks the endpoint and the path style.
func (a Address) Validate(where string) error {
	if !slices.Contains([]string{"", "true", "false"}, a.PathStyle) {
		return fault.New(where, "the URL's path-style is neither true nor false").WithFix("write one of the two")
	}
	server, err := url.Parse(a.Endpoint)
	if a.Endpoint != "" && (err != nil || server.Host == "" || server.User != nil || server.RawQuery != "" ||
		server.Scheme != "http" && server.Scheme != "https") {
		return fault.New(where, "the object store's endpoint is not valid").WithFix("write it as in endpoint=https://HOST:PORT")
	}
	return nil
}

// MaxKey is the most bytes that a key may have in any of the stores.
const MaxKey = 1024

// Unfit returns the part of a key that the Go CDK would store under another spelling, or "". Other readers would not find
// such an object, or would misread its partition.
func (a Address) Unfit(key string) string {
	if at := strings.IndexFunc(key, func(r rune) bool {
		return r < ' ' || a.Kind == Azure && strings.ContainsRune("\\\"#%?\x7f", r)
	}); at >= 0 {
		return key[at : at+1]
	}
	for _, part := range []string{"../", "__0x"} {
		if strings.Contains(key, part) {
			return part
		}
	}
	return ""
}
