package endpoint

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"os"
	"slices"
	"strings"

	"millrace/internal/fault"
)

// TLSOptions are the options that TLS reads.
var TLSOptions = []string{"tls", "tls-ca", "tls-cert", "tls-key"}

// AllowOptions refuses a URL with any other option. The error does not name it, since it may be part of a password.
func (u URL) AllowOptions(where string, known ...string) error {
	for option := range u.Query {
		if slices.Contains(known, option) {
			continue
		}
		problem, last := fault.New(where, "the URL has an unknown option"), len(known)-1
		if last == 0 {
			return problem.WithFix("the only option is %s", known[0])
		}
		return problem.WithFix("the options are %s and %s", strings.Join(known[:last], ", "), known[last])
	}
	return nil
}

// TLS returns the configuration that the URL asks for, for its first host, or nil for plain text.
// With tls=preferred, falling back to plain text is up to the caller.
func (u URL) TLS(where string) (*tls.Config, error) {
	mode, ca := u.Query.Get("tls"), u.Query.Get("tls-ca")
	if mode == "" && ca != "" {
		mode = "true"
	}
	config := &tls.Config{ServerName: u.Host, MinVersion: tls.VersionTLS12}
	switch mode {
	case "", "false":
		return nil, nil
	case "true":
	case "skip-verify", "preferred":
		config.InsecureSkipVerify = true
	default:
		return nil, fault.New(where, "the URL has tls=%s", mode).WithFix("use true, skip-verify, preferred or false")
	}
	if ca != "" {
		pem, err := os.ReadFile(ca)
		if config.RootCAs = x509.NewCertPool(); err == nil && !config.RootCAs.AppendCertsFromPEM(pem) {
			err = errors.New("the file holds no PEM certificate")
		}
		if err != nil {
			return nil, fault.New(where, "tls-ca: %v", err).WithFix("name the PEM file of the server's certificate authority")
		}
	}
	if cert := u.Query.Get("tls-cert"); cert != "" {
		pair, err := tls.LoadX509KeyPair(cert, u.Query.Get("tls-key"))
		if err != nil {
			return nil, fault.New(where, "tls-cert and tls-key: %v", err).WithFix("name the client's certificate and key, as PEM files")
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config, nil
}

// ClusterTLS is TLS for a client of many servers. It verifies each under the name that was dialled,
// and never falls back to plain text.
func (u URL) ClusterTLS(where string) (*tls.Config, error) {
	if mode := u.Query.Get("tls"); !slices.Contains([]string{"", "true", "skip-verify", "false"}, mode) {
		return nil, fault.New(where, "the URL has tls=%s", mode).WithFix("use true, skip-verify or false")
	}
	config, err := u.TLS(where)
	if config != nil {
		config.ServerName = ""
	} else if err == nil && u.Query.Has("tls-cert") {
		err = fault.New(where, "the URL has a client certificate, but no TLS").WithFix("add tls=true or tls-ca=FILE")
	}
	return config, err
}
