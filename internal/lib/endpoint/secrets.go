package endpoint

import (
	"maps"
	"slices"
	"strings"
)

// dataOptions say what is read or written. Any other option may decide who receives a secret, or how well it is protected.
var dataOptions = []string{"schema", "format", "compression"}

// ReplaceSecrets returns a URL as it was typed, but for its secrets, which it passes through replace undecoded. The name of
// a secret is "password" or that of its option.
func ReplaceSecrets(raw string, replace func(name, secret string) string) string {
	var login string
	if at := strings.LastIndex(raw, "@"); at >= 0 {
		scheme, credentials, _ := strings.Cut(raw[:at], "://")
		login, raw = raw[:at], raw[at:]
		if user, password, _ := strings.Cut(credentials, ":"); password != "" {
			login = scheme + "://" + user + ":" + replace("password", password)
		}
	}
	address, query, hasOptions := strings.Cut(raw, "?")
	if !hasOptions {
		return login + address
	}
	options := strings.Split(query, "&")
	for i, option := range options {
		if name, value, _ := strings.Cut(option, "="); value != "" && isSecret(decode(name)) {
			options[i] = name + "=" + replace(decode(name), value)
		}
	}
	return login + address + "?" + strings.Join(options, "&")
}

// SameLogin reports whether two URLs log in as the same user, at the same servers, with the same connection options.
func (u URL) SameLogin(other URL) bool {
	mine, theirs := maps.Clone(u.Query), maps.Clone(other.Query)
	for _, option := range dataOptions {
		delete(mine, option)
		delete(theirs, option)
	}
	return u.Scheme == other.Scheme && u.Store == other.Store && u.User == other.User &&
		slices.Equal(u.servers(), other.servers()) && maps.EqualFunc(mine, theirs, slices.Equal)
}
