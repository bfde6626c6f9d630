package e2e

import (
	"net/url"
	"testing"

	"millrace/internal/testserver"
)

func TestTLS(t *testing.T) {
	eachFlavor(t, func(t *testing.T, flavor string) {
		certificate, key := testserver.NewCertificate(t)
		unrelated, _ := testserver.NewCertificate(t)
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
