package endpoint

import (
	"net/url"
	"strings"
)

// The options that say where a login comes from, in place of a password in the URL.
const (
	// PasswordFile and TokenFile name a file that holds a secret. The name itself is no secret.
	PasswordFile = "password-file"
	TokenFile    = "token-file"
	// Auth has one value, aws-iam.
	Auth = "auth"
)

// UsesIAM reports whether the URL asks to log in with the AWS identity of this process.
func (u URL) UsesIAM() bool { return u.Query.Get(Auth) == "aws-iam" }

// StoreEndpoint is the option that names the server of an object store.
const StoreEndpoint = "endpoint"

// IdentityUses returns the places at which the URL may use the cloud identity of this process: hosts, and buckets in the form
// s3://bucket. A catalog counts as one, since it says where its tables' files are.
func (u URL) IdentityUses() (places []string) {
	switch {
	case u.Store != "" && (u.Password != "" || u.Store != "s3" && u.Query.Get("token") != ""):
		return nil
	case u.Store != "":
		places = append(places, u.Store+"://"+u.Host)
	case u.Catalog || u.UsesIAM():
		for _, server := range u.servers() {
			places = append(places, strings.ToLower(server.Host))
		}
	}
	if server, err := url.Parse(u.Query.Get(StoreEndpoint)); places != nil && err == nil && server.Host != "" {
		places = append(places, strings.ToLower(server.Hostname()))
	}
	return places
}

// Service tells apart the object stores and catalogs that have a bucket or a namespace of the same name. It is empty for
// any other URL.
func (u URL) Service() string {
	if u.Store == "" && !u.Catalog {
		return ""
	}
	return strings.Join([]string{u.Store, u.Query.Get(StoreEndpoint), u.Query.Get("account"), u.Query.Get("warehouse")}, " ")
}
