package endpoint

import (
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net/url"
	"strings"
	"testing"

	"millrace/internal/test/fuzztest"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
)

// formOf stands in for the drivers.
func formOf(raw string) Form {
	return map[string]Form{"kafka": SeveralHosts, "rocketmq": SeveralHosts, "sqlite": File, "parquet": Folder}[Scheme(raw)]
}

func TestParse(t *testing.T) {
	for raw, want := range map[string]URL{
		"mysql://u:p@db:3307/shop": {Scheme: "mysql", User: "u", Password: "p", Host: "db", Port: "3307", Path: "shop"},
		" MySQL://db/ ":            {Scheme: "mysql", Host: "db"},
		"mysql://u@[::1]:3306/a%20b?tls=true": {
			Scheme: "mysql", User: "u", Host: "::1", Port: "3306", Path: "a b", Query: url.Values{"tls": {"true"}},
		},
		"mysql://[fe80::1%25eth0]":     {Scheme: "mysql", Host: "fe80::1%eth0"},
		"mysql://u@tenant#cluster:p@h": {Scheme: "mysql", User: "u@tenant#cluster", Password: "p", Host: "h"},
		"sqlite:data/a@b 100%.db":      {Scheme: "sqlite", Path: "data/a@b 100%.db"},
		"sqlite:///var/shop.db":        {Scheme: "sqlite", Path: "/var/shop.db"},
	} {
		got, err := formOf(raw).Parse(raw)
		if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); err != nil || diff != "" {
			t.Errorf("Parse(%q): %v\n%s", raw, err, diff)
		}
	}
}

func TestSeveralHostsAndATemplate(t *testing.T) {
	for _, scheme := range []string{"kafka", "rocketmq"} {
		raw := scheme + "://u:a,b@h1:1,[::1]:2,h3/cdc.{db}.{table}?tls=true"
		u, err := formOf(raw).Parse(raw)
		if err != nil || u.Path != "cdc.{db}.{table}" || u.Password != "a,b" {
			t.Fatalf("got %s, %v", u, err)
		}
		if diff := cmp.Diff([]string{"h1:1", "[::1]:2", "h3:9"}, u.Addresses("9")); diff != "" {
			t.Error(diff)
		}
		if got, want := formOf(raw).Redact(raw), strings.Replace(raw, "a,b", "***", 1); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestPasswordsAsTyped(t *testing.T) {
	for typed, want := range map[string]string{
		"p@ss": "p@ss", "a#b/c?d:e": "a#b/c?d:e", "100%": "100%", "50%off": "50%off", "a+b c": "a+b c",
		"p%40ss": "p@ss", "%2540": "%40", "%40and%": "%40and%", "50%fee": "50%fee", "%C3%A9": "é", "x://y@z/": "x://y@z/",
	} {
		u, err := Parse("mysql://u:" + typed + "@db:1/shop?tls=true")
		if err != nil || u.Password != want || u.String() != "mysql://u:***@db:1/shop?tls=true" {
			t.Errorf("%q: got password %q in %s, %v", typed, u.Password, u, err)
		}
	}
}

func TestMalformedURLsAreNotQuoted(t *testing.T) {
	for raw, want := range map[string]string{
		"u:hunter2@tcp(db)/shop":                      "scheme://",
		"jdbc:mysql://u:hunter2@db":                   "scheme://",
		"mysql://u:hunter2/shop":                      "port",
		"mysql://u:hunter2@db:70000":                  "port",
		"mysql://u:hunter2@/shop":                     "no host",
		"mysql://u:hunter2@::1/shop":                  "brackets",
		"mysql://u:hunter2@[db]/shop":                 "IPv6",
		"mysql://u:hunter2@tcp(db)/s":                 "host",
		"mysql://db/s?password=hunter2%":              "options",
		"mysql://u:hunter2@a,b/shop":                  "one host",
		"kafka://u:hunter2@a:1,/t":                    "no host",
		"kafka://u:hunter2@a:1,b:x/t":                 "port",
		"mysql://db/s?password=a@hunter2":             "%40",
		"mysql://u:hunter2@db?tls-ca=/me@corp/ca.pem": "%40",
		"parquet:s3:/key:hunter2@lake/a":              "parquet:s3://bucket/prefix",
		"parquet:key:hunter2@lake/a":                  "parquet:s3://bucket/prefix",
		"parquet:file:///data":                        "plain path",
		"parquet:~/lake":                              "${HOME}",
		"sqlite:":                                     "no file",
	} {
		_, err := formOf(raw).Parse(raw)
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error()+formOf(raw).Redact(raw), "hunter2") {
			t.Errorf("%q: got %v and %q, want an error about %q", raw, err, formOf(raw).Redact(raw), want)
		}
	}
}

func TestEveryFormIsRedacted(t *testing.T) {
	u, err := Parse("mysql://u:hunter2@[::1]/shop?password=hunter2")
	if err != nil {
		t.Fatal(err)
	}
	var shown strings.Builder
	fmt.Fprintf(&shown, "%v %+v %#v %s", u, u, u, &u)
	slog.New(slog.NewJSONHandler(&shown, nil)).Info("", "url", u)
	if n := strings.Count(shown.String(), "mysql://u:***@[::1]/shop?password=***"); n != 5 {
		t.Errorf("%d of 5 forms are redacted: %s", n, &shown)
	}
	if got := u.Address("3306"); got != "[::1]:3306" {
		t.Errorf("address is %s", got)
	}
}

func TestHasSecret(t *testing.T) {
	for raw, want := range map[string]bool{
		"mysql://u:p@h": true, "u:p@h": true, "mysql://h?token=t": true,
		"mysql://u:@h:1/db": false, "mysql://u@h:1": false, "mysql://h?token=": false, "sqlite:a.db": false,
	} {
		if HasSecret(raw) != want {
			t.Errorf("HasSecret(%q) is not %v", raw, want)
		}
	}
}

func TestExpandedPasswordsAreLiteral(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	pieces := []string{"@", "#", "%", "%40", "%25", "/", "?", ":", "://", "?tls=", " ", "é", "\xff", "a", "4"}
	for range 2000 {
		var password string
		for range 1 + random.IntN(6) {
			password += pieces[random.IntN(len(pieces))]
		}
		substitute := strings.NewReplacer("${P}", password, "${BOTH}", "u:"+password, "${H}", "db:1").Replace
		for template, want := range map[string]string{
			"mysql://u:${P}@${H}/shop":    password,
			"mysql://u:%40${P}@${H}/shop": "@" + password,
			"mysql://${BOTH}@db:1/shop":   password,
		} {
			u, err := Parse(OneHost.Expand(template, substitute))
			if err != nil || u.Password != want || u.String() != "mysql://u:***@db:1/shop" {
				t.Fatalf("%s with %q: got %q in %s, %v", template, password, u.Password, u, err)
			}
		}
	}
}

func TestATokenIsReadAsPastedAndNeverShown(t *testing.T) {
	for _, typed := range []string{"CAIS+ab/c==", "CAIS%2Bab%2Fc%3D%3D"} {
		raw := "datahub://host/project/topic?token=" + typed
		u, err := formOf(raw).Parse(raw)
		if err != nil || u.Query.Get("token") != "CAIS+ab/c==" {
			t.Errorf("%s: token %q, error %v", typed, u.Query.Get("token"), err)
		}
		if shown := formOf(raw).Redact(raw); shown != "datahub://host/project/topic?token=***" || !HasSecret(raw) {
			t.Errorf("%s: shown as %s, has a secret: %v", typed, shown, HasSecret(raw))
		}
	}
}

func TestAnAtSignInAVariableDoesNotMoveTheHost(t *testing.T) {
	u, err := Parse(OneHost.Expand("mysql://u:p@db/shop?tls-ca=${CA}", strings.NewReplacer("${CA}", "/me@corp/ca.pem").Replace))
	if err != nil || u.Host != "db" || u.Password != "p" || u.Query.Get("tls-ca") != "/me@corp/ca.pem" {
		t.Errorf("got %s, %v", u, err)
	}
}

// What is shown of a URL names the same server and database, and the password changes nothing of it.
func FuzzParse(f *testing.F) {
	seeds := []string{
		"mysql://u%40t:p@ss@db:3307/a%20b?tls=true&token=a+b", "kafka://h1:1,[fe80::1%25eth0]:2/cdc.{db}", "sqlite:///var/a.db?x=1",
	}
	fuzztest.Run(f, seeds, func(t *testing.T, raw string) {
		u, err := formOf(raw).Parse(raw)
		same, sameErr := formOf(raw).Parse(formOf(raw).Expand(raw, func(text string) string { return text }))
		if (err == nil) != (sameErr == nil) || !cmp.Equal(u, same) {
			t.Fatalf("with no variable, Expand makes %s, %v of %s, %v", same, sameErr, u, err)
		}
		if err != nil || u.IsFile() {
			return
		}
		if u.Password != "" && !HasSecret(raw) {
			t.Error("HasSecret misses the password")
		}
		shown, err := formOf(raw).Parse(u.String())
		if err != nil || !cmp.Equal(shown.Addresses("1"), u.Addresses("1")) || u.Password != "" && shown.Password != mask {
			t.Errorf("%s reads back as %s, %v", u, shown, err)
		}
	})
}
