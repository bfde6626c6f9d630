package e2e

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"math/big"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"testing"
	"time"

	"millrace/internal/testserver"
)

// newCertificate writes a self-signed certificate for the loopback address, and its key.
func newCertificate(t *testing.T) (certificateFile, keyFile string) {
	t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		t.Fatal(err)
	}
	template := &x509.Certificate{
		SerialNumber: big.NewInt(1),
		Subject:      pkix.Name{CommonName: "millrace test"},
		IPAddresses:  []net.IP{net.IPv4(127, 0, 0, 1)},
		NotBefore:    time.Now().Add(-time.Hour),
		NotAfter:     time.Now().Add(time.Hour),
		KeyUsage:     x509.KeyUsageDigitalSignature | x509.KeyUsageCertSign,
		IsCA:         true, BasicConstraintsValid: true,
	}
	dir := t.TempDir()
	write := func(name, kind string, content []byte, err error) string {
		path := filepath.Join(dir, name)
		if err == nil {
			err = os.WriteFile(path, pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: content}), 0o600)
		}
		if err != nil {
			t.Fatal(err)
		}
		return path
	}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, &key.PublicKey, key)
	certificateFile = write("certificate.pem", "CERTIFICATE", certificate, err)
	private, err := x509.MarshalPKCS8PrivateKey(key)
	return certificateFile, write("key.pem", "PRIVATE KEY", private, err)
}

func TestTLS(t *testing.T) {
	eachFlavor(t, func(t *testing.T, flavor string) {
		certificate, key := newCertificate(t)
		unrelated, _ := newCertificate(t)
		server := testserver.Start(t, flavor, "--ssl-cert="+certificate, "--ssl-key="+key)
		server.Exec(t, "", "CREATE USER secure IDENTIFIED BY 'secret' REQUIRE SSL; GRANT ALL ON *.* TO secure")

		for _, test := range []struct{ name, query, refusal string }{
			{"own authority", "tls=true&tls-ca=" + url.QueryEscape(certificate), ""},
			{"skip-verify", "tls=skip-verify", ""},
			{"preferred", "tls=preferred", ""},
			{"off", "tls=false", "denied"},
			{"system authorities", "tls=true", "certificate"},
			{"wrong authority", "tls=true&tls-ca=" + url.QueryEscape(unrelated), "certificate"},
		} {
			try := func(t *testing.T, task *task, key string, secured database) {
				task.set(key, secured.urlAs("secure", "secret")+"?"+test.query)
				if test.refusal != "" {
					task.start(t, "check").expectExit(t, 1, test.refusal)
					return
				}
				task.sync(t)
				task.source.exec(t, laterItems)
				task.sync(t)
			}
			t.Run("source/"+test.name, func(t *testing.T) {
				source := newDatabase(t, server, items)
				try(t, newTask(t, source, newSink(t, flavor, "")), "source.url", source)
			})
			t.Run("sink/"+test.name, func(t *testing.T) {
				sink := newDatabase(t, server, "")
				try(t, newTask(t, newSource(t, flavor, items), sink), "sink.url", sink)
			})
		}
	})
}
