package registry_test

import (
	"encoding/base64"
	"encoding/pem"
	"errors"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/sr/srfake"

	"millrace/internal/fault"
	"millrace/internal/format/registry"
	"millrace/internal/format/registry/registrytest"
)

func TestLoginAndTLS(t *testing.T) {
	const password = "hunter2/#@"
	mock := registrytest.Start(t, srfake.WithAuth("Basic "+base64.StdEncoding.EncodeToString([]byte("ann:"+password))))
	server := httptest.NewTLSServer(mock)
	defer server.Close()
	host, ca, secret := server.Listener.Addr().String(), filepath.Join(t.TempDir(), "ca.pem"), filepath.Join(t.TempDir(), "password")
	certificate := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	if err := errors.Join(os.WriteFile(ca, certificate, 0o600), os.WriteFile(secret, []byte(password+"\n"), 0o600)); err != nil {
		t.Fatal(err)
	}
	login := "ann:" + password + "@" + host
	for url, want := range map[string]string{
		"https://" + login + "?tls-ca=" + ca:                                 "",
		"https://ann@" + host + "?tls-ca=" + ca + "&password-file=" + secret: "",
		"https://" + login: "certificate",
		"https://ann:hunter2@" + host + "?tls-ca=" + ca: "check the user and the password",
		"http://" + login:                   "400",
		"http://" + login + "?tls-ca=" + ca: "contradicts",
		"https://" + login + "?tls=false":   "contradicts",
		"https://" + login + "?hunter2=1":   "unknown option",
	} {
		var got string
		if client, err := registry.New(url); err != nil {
			got = err.Error()
		} else {
			got = fault.List(client.Check(t.Context()))
		}
		if (got == "") != (want == "") || !strings.Contains(got, want) || strings.Contains(got, "hunter2") {
			t.Errorf("%s gives %q, want %q and no password", url, got, want)
		}
	}
}

func TestWhatTimeMayCureIsTransient(t *testing.T) {
	mock := registrytest.Start(t)
	client, err := registry.New(mock.URL)
	if err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{"no schema with the id 9", "503"} {
		_, err := client.Fetch(t.Context(), 9)
		if !fault.IsTransient(err) || !errors.Is(err, registry.ErrAwaited) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want a transient error with %q", err, want)
		}
		mock.Down.Store(true)
	}
}
