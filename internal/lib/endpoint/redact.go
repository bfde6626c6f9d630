package endpoint

import (
	"log/slog"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strings"
)

const mask = "***"

var secretWords = regexp.MustCompile(`(?i)pass|pwd|secret|token`)

func isSecret(option string) bool {
	return option != PasswordFile && option != TokenFile && secretWords.MatchString(option)
}

// addressEscapes keeps the "@" for the credentials, and leaves a topic's {db} and {table} readable.
var addressEscapes = strings.NewReplacer("@", "%40", "%7B", "{", "%7D", "}")

// String returns the URL with its password, and any option that holds a secret, masked.
func (u URL) String() string {
	if u.IsFile() {
		return u.Scheme + ":" + u.Path + u.redactedQuery()
	}
	var hosts []string
	for _, server := range u.servers() {
		host := server.Host
		if strings.Contains(host, ":") {
			host = "[" + strings.Replace(host, "%", "%25", 1) + "]"
		}
		if server.Port != "" {
			host += ":" + server.Port
		}
		hosts = append(hosts, host)
	}
	var shown url.URL
	if u.Path != "" {
		shown.Path = "/" + u.Path
	}
	credentials := url.User(u.User).String()
	if u.Password != "" {
		credentials += ":" + mask
	}
	if credentials != "" {
		credentials += "@"
	}
	address := strings.Join(hosts, ",") + addressEscapes.Replace(shown.EscapedPath())
	scheme := u.Scheme
	if u.Store != "" {
		scheme += ":" + u.Store
	}
	return scheme + "://" + credentials + address + u.redactedQuery()
}

// GoString keeps the password out of %#v.
func (u URL) GoString() string { return u.String() }

// LogValue keeps the password out of logs.
func (u URL) LogValue() slog.Value { return slog.StringValue(u.String()) }

// HasSecret reports whether raw holds a password or a secret option. It need not be a whole URL.
func HasSecret(raw string) bool {
	credentials := raw[:max(strings.LastIndex(raw, "@"), 0)]
	if _, afterScheme, ok := strings.Cut(credentials, "://"); ok {
		credentials = afterScheme
	}
	_, password, _ := strings.Cut(credentials, ":")
	_, query, _ := strings.Cut(raw, "?")
	return password != "" || slices.ContainsFunc(strings.Split(query, "&"), func(option string) bool {
		name, value, _ := strings.Cut(option, "=")
		return value != "" && isSecret(decode(name))
	})
}

// Redact returns raw with its secrets masked. It shows nothing of a text that does not parse.
func (f Form) Redact(raw string) string {
	u, err := f.Parse(raw)
	if err != nil {
		return "(invalid URL)"
	}
	return u.String()
}

func (u URL) redactedQuery() string {
	var options []string
	for _, name := range slices.Sorted(maps.Keys(u.Query)) {
		for _, value := range u.Query[name] {
			value = url.QueryEscape(value)
			if isSecret(name) {
				value = mask
			}
			options = append(options, url.QueryEscape(name)+"="+value)
		}
	}
	if len(options) == 0 {
		return ""
	}
	return "?" + strings.Join(options, "&")
}
