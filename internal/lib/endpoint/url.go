// Package endpoint reads the URLs of sources and sinks, and keeps their passwords out of sight.
//
// It is more lenient than net/url, because people paste passwords as they are: the credentials
// end at the last "@", and the user ends at the first ":".
package endpoint

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"
)

// URL is the address of a source or a sink, with every part decoded.
type URL struct {
	Scheme   string // lower case
	User     string
	Password string
	Host     string // an IPv6 address has no brackets
	Port     string
	Others   []Server // the hosts after the first, in a URL of the form SeveralHosts
	Path     string   // the database, the topic, or the path in a URL of the form File
	Query    url.Values
	// Store is the kind of an object store, such as s3. Host is then the bucket, and Path the prefix.
	Store string
	// Catalog is set if Host is the catalog of a lake.
	Catalog bool
}

// Server is one host of a URL. Its Port may be empty.
type Server struct{ Host, Port string }

// Form is the syntax of a URL after its scheme. Each connector's driver says which form its URLs have.
type Form int

// The forms. Each may end with ?name=value options.
const (
	OneHost      Form = iota // scheme://user:password@host:port/database
	SeveralHosts             // like OneHost, with commas between the hosts
	File                     // scheme:PATH, for a file or folder on this machine
	Folder                   // like File, or scheme:STORE://key:secret@bucket/prefix for an object store
	Lake                     // like Folder, or like OneHost for a catalog
)

var (
	schemePattern = regexp.MustCompile(`^[a-z][a-z0-9+.-]*$`)
	storePattern  = regexp.MustCompile(`^([A-Za-z][A-Za-z0-9]+)://`)
	// mistypedStore detects a store's URL that would pass for a folder, whose name would then show the keys.
	mistypedStore = regexp.MustCompile(`(?i)^((s3a?|gs|azblob)(:|//)|[^/@]*:.*@)`)
	hostPattern   = regexp.MustCompile(`^[\pL\pN_.-]+$`)
	// optionsPattern detects credentials that may really be an address with options, split at an "@" inside an option's value.
	// Accepting them could reveal part of a secret, or send a secret to the wrong host.
	optionsPattern = regexp.MustCompile(`\?[a-z-]{3,}=`)
)

// Scheme returns the scheme of raw in lower case, even if the rest is malformed.
func Scheme(raw string) string {
	scheme, _, _ := strings.Cut(strings.TrimSpace(raw), ":")
	return strings.ToLower(scheme)
}

// Parse reads a URL of the usual form, OneHost.
func Parse(raw string) (URL, error) { return OneHost.Parse(raw) }

// Parse reads a URL of the form f. Its errors quote nothing of raw, since any part of a malformed URL may be a password.
func (f Form) Parse(raw string) (URL, error) {
	u := URL{Scheme: Scheme(raw)}
	_, rest, _ := strings.Cut(strings.TrimSpace(raw), ":")
	rest, slashes := strings.CutPrefix(rest, "//")
	store := storePattern.FindStringSubmatch(rest)
	var err error
	switch {
	case !schemePattern.MatchString(u.Scheme), !f.takesPath() && !slashes:
		err = errors.New("the URL must read scheme://user:password@host:port/database, or scheme:PATH for a file")
	case store != nil && strings.EqualFold(store[1], "file"):
		err = fmt.Errorf("the URL takes a plain path, as in %s:/data/lake", u.Scheme)
	case store != nil && (f == Folder || f == Lake):
		u.Store = strings.ToLower(store[1])
		err = u.parseServer(rest[len(store[0]):], OneHost)
	case f == Lake && slashes && !strings.HasPrefix(rest, "/"):
		u.Catalog = true
		err = u.parseServer(rest, OneHost)
	case (f == Folder || f == Lake) && mistypedStore.MatchString(rest):
		err = fmt.Errorf("the URL of an object store must read %s:s3://bucket/prefix; write ./ before a folder of such a name", u.Scheme)
	case f.takesPath():
		err = u.parseFile(rest)
	default:
		err = u.parseServer(rest, f)
	}
	if err != nil {
		return URL{}, err
	}
	return u, nil
}

func (f Form) takesPath() bool { return f == File || f == Folder || f == Lake }

// IsFile reports whether Path is a file on this machine.
func (u URL) IsFile() bool { return u.Host == "" && u.Path != "" }

// Address returns host:port for dialling.
func (u URL) Address(defaultPort string) string {
	return net.JoinHostPort(u.Host, cmp.Or(u.Port, defaultPort))
}

// Addresses returns host:port for each host.
func (u URL) Addresses(defaultPort string) []string {
	var addresses []string
	for _, server := range u.servers() {
		addresses = append(addresses, net.JoinHostPort(server.Host, cmp.Or(server.Port, defaultPort)))
	}
	return addresses
}

func (u URL) servers() []Server { return append([]Server{{u.Host, u.Port}}, u.Others...) }

func (u *URL) parseFile(rest string) error {
	path, query, _ := strings.Cut(rest, "?")
	if path == "" {
		return fmt.Errorf("the URL names no file, as in %s:PATH", u.Scheme)
	}
	if strings.HasPrefix(path, "~/") {
		return errors.New("the URL's path starts with ~, which only a shell expands; write ${HOME}")
	}
	u.Path = path
	return u.parseQuery(query)
}

func (u *URL) parseServer(rest string, form Form) error {
	if at := strings.LastIndex(rest, "@"); at >= 0 {
		if optionsPattern.MatchString(rest[:at]) {
			return errors.New(`the URL has "?name=" before its last "@"; write %40 for an @ in an option, or %3F for a ? in a password`)
		}
		user, password, _ := strings.Cut(rest[:at], ":")
		u.User, u.Password, rest = decode(user), decode(password), rest[at+1:]
	}
	rest, query, _ := strings.Cut(rest, "?")
	address, path, _ := strings.Cut(rest, "/")
	u.Path = decode(strings.TrimSuffix(path, "/"))
	addresses := strings.Split(address, ",")
	if len(addresses) > 1 && form != SeveralHosts {
		return errors.New("the URL takes one host")
	}
	servers := make([]Server, len(addresses))
	for i := range addresses {
		if err := servers[i].parse(addresses[i]); err != nil {
			return err
		}
	}
	u.Host, u.Port = servers[0].Host, servers[0].Port
	u.Others = append(u.Others, servers[1:]...)
	return u.parseQuery(query)
}

func (s *Server) parse(address string) error {
	var hasPort bool
	if inside, bracketed := strings.CutPrefix(address, "["); bracketed {
		host, after, closed := strings.Cut(inside, "]")
		s.Host = strings.Replace(host, "%25", "%", 1)
		s.Port, hasPort = strings.CutPrefix(after, ":")
		ip, err := netip.ParseAddr(s.Host)
		if err != nil || !closed || after != "" && !hasPort || ip.Zone() != "" && !hostPattern.MatchString(ip.Zone()) {
			return errors.New("the URL's host is not a valid IPv6 address, such as [::1]")
		}
	} else {
		s.Host, s.Port, hasPort = strings.Cut(address, ":")
		switch {
		case strings.Contains(s.Port, ":"):
			return errors.New("an IPv6 address in the URL needs brackets, as in [::1]:3306")
		case s.Host == "":
			return errors.New("the URL names no host")
		case !hostPattern.MatchString(s.Host):
			return errors.New("the URL's host is not a valid name or address")
		}
	}
	if port, err := strconv.ParseUint(s.Port, 10, 16); hasPort && (err != nil || port == 0) {
		return errors.New("the URL's port must be a number from 1 to 65535")
	}
	return nil
}

func (u *URL) parseQuery(query string) error {
	var err error
	u.Query, err = url.ParseQuery(query)
	if err != nil {
		return errors.New("the URL's options must read ?name=value&name=value")
	}
	// An STS token is base64, and is pasted unencoded, so its "+" does not mean a space.
	for i, token := range u.Query["token"] {
		u.Query["token"][i] = strings.ReplaceAll(token, " ", "+")
	}
	return nil
}

// decode undoes percent-encoding. Text that is not valid percent-encoding, or that would decode to invalid UTF-8, is kept as
// typed.
func decode(text string) string {
	decoded, err := url.PathUnescape(text)
	if err != nil || (utf8.ValidString(text) && !utf8.ValidString(decoded)) {
		return text
	}
	return decoded
}

// literally escapes a text so that decode and optionsPattern leave it unchanged.
var literally = strings.NewReplacer("%", "%25", "?", "%3F")

// Expand applies substitute to the parts of a URL that holds variables. What it puts into the user
// or the password is taken literally, whatever characters it has.
func (f Form) Expand(template string, substitute func(string) string) string {
	scheme, rest, _ := strings.Cut(template, "://")
	at := strings.LastIndex(rest, "@")
	if at < 0 || f == File || f.takesPath() && strings.HasPrefix(rest, "/") {
		return substitute(template)
	}
	credentials := rest[:at]
	// Credentials that have no variable, or that look like options, are left unchanged for Parse to check.
	if substitute(credentials) != credentials && !optionsPattern.MatchString(credentials) {
		literal := func(text string) string { return literally.Replace(substitute(decode(text))) }
		user, password, hasPassword := strings.Cut(credentials, ":")
		// If no password follows, a variable may contain "user:password".
		if credentials = literal(user); hasPassword {
			credentials = strings.ReplaceAll(credentials, ":", "%3A") + ":" + literal(password)
		}
	}
	return substitute(scheme) + "://" + credentials + "@" + strings.ReplaceAll(substitute(rest[at+1:]), "@", "%40")
}
