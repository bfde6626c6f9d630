package taskfile

import (
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/url"
	"slices"
	"strings"
	"testing"

	"millrace/internal/connector"
	"millrace/internal/connector/datahub"
	"millrace/internal/connector/kafka"
	"millrace/internal/connector/loghub"
	"millrace/internal/connector/maxcompute"
	"millrace/internal/connector/mysql"
	"millrace/internal/connector/parquet"
	"millrace/internal/connector/postgres"
	"millrace/internal/connector/rocketmq"
	"millrace/internal/connector/sqlite"
	"millrace/internal/lib/endpoint"
	"millrace/internal/settings"
	"millrace/internal/test/fuzztest"
)

var everyScheme = connector.Drivers{
	mysql.Driver, mysql.OceanBase, postgres.Driver, postgres.Hologres, kafka.Driver, rocketmq.Driver, datahub.Driver, loghub.Driver,
	maxcompute.Driver, sqlite.Driver, parquet.Driver,
}

func TestIPv6HostsOfEveryScheme(t *testing.T) {
	sinks := everyScheme.Sinks().Schemes()
	sinks = sinks[:slices.Index(sinks, "sqlite")] // the rest are files
	for key, all := range map[string][]string{KeySourceURL: everyScheme.Sources().Schemes(), KeySinkURL: sinks} {
		for _, scheme := range all {
			for host, want := range map[string]string{"[::1]:7": "[::1]:7", "[2001:db8::a]": "[2001:db8::a]:9", "u:p@[::1]:7": "[::1]:7"} {
				text := fmt.Sprintf("%s: %s://%s/shop\n", key, scheme, host)
				if key == KeySinkURL {
					text += minimal
				}
				spec, err := Load(Input{Text: text}, everyScheme)
				if err != nil {
					t.Fatalf("%s: %v", text, err)
				}
				u, err := endpoint.Parse(map[string]string{KeySourceURL: spec.Source.URL, KeySinkURL: spec.Sink.URL}[key])
				if err != nil || u.Address("9") != want || u.Path != "shop" {
					t.Errorf("%s gave %s, %v", text, u, err)
				}
			}
		}
	}
}

// A password in a variable or percent-encoded always works. One typed as it is works, or is refused unseen.
func TestPasswordsWithAnySigns(t *testing.T) {
	pieces := strings.Split(`@|#|%|/|:|$|$$|?|&|=|?key=|!|*|\|'|"|,|[|]|{|}|${|+| |é|hunter2`, "|")
	random := rand.New(rand.NewPCG(1, 2))
	for range 500 {
		password := "hunter2"
		for range 1 + random.IntN(3) {
			piece := pieces[random.IntN(len(pieces))]
			password = []string{piece + password, password + piece}[random.IntN(2)]
		}
		t.Setenv("PASSWORD", password)
		raw := "mysql://u:" + password + "@db/shop"
		quoted, _ := json.Marshal(raw)
		needsEscape := strings.Contains(password, "${") || strings.Contains(password, "?") && strings.Contains(password, "=")
		for typed, mayFail := range map[string]bool{
			"mysql://u:${PASSWORD}@db/shop": false,
			"mysql://u:" + strings.ReplaceAll(url.QueryEscape(password), "+", "%20") + "@db/shop": false,
			"'" + strings.ReplaceAll(raw, "'", "''") + "'":                                        needsEscape,
			string(quoted): needsEscape,
			raw:            needsEscape || strings.Contains(password, " "),
		} {
			spec, err := Load(Input{Text: "source:\n  url: " + typed}, schemes)
			if err != nil {
				if !mayFail || strings.Contains(err.Error(), "hunter2") && !strings.Contains(password, "${hunter2}") {
					t.Fatalf("%s: %v", typed, err)
				}
				continue
			}
			u, _ := endpoint.Parse(spec.Source.URL)
			if escaped := mayFail && strings.Contains(password, "$${"); u.Password != password && !escaped || u.String() != "mysql://u:***@db/shop" {
				t.Fatalf("%s gave the password %q in %s", typed, u.Password, u)
			}
		}
	}
}

const withRules = `source: {url: 'kafka://[::1]:9092/orders?format=json', columns: [id bigint, total decimal(12,2)], key: id}
sink:
  url: parquet:lake
  partitionBy: region, ds=day(at)
  changeLog: "yes"
badRows: {action: keep, limit: 5_000}
ddl: {drop: ignore}
alerts:
  webhook: https://chat.test/hook
  headers: {Authorization: Bearer x}
  latency: 90 s
  ddl: No
transforms:
  - tables: a , b
    filter: note != "“好”，` + "\u3000" + `的" and total > 1.5
    add:
      text: |
        "a，b" +
        note
    parse: {doc: {city: {path: $.a.city, type: varchar(40)}}}
    mask: {card: {method: partial, keepLast: "4"}, name: {method: constant, value: '“none”'}}
    disjointKeys: on
`

func TestSwitchesAndNumbersAreSpeltAlikeEverywhere(t *testing.T) {
	spec, err := Load(Input{Text: withRules}, everyScheme)
	if err != nil {
		t.Fatal(err)
	}
	rule := spec.Transforms[0]
	got := fmt.Sprintf("%v %v %v %q %v %v %s", spec.Sink.Warehouse.PlainRows, spec.BadRows.Limit, spec.Alerts.DDL,
		rule.Tables, rule.DisjointKeys, rule.Mask[0].KeepLast, rule.Mask[1].Value)
	if want := `false 5000 false ["a" "b"] true 4 “none”`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func FuzzLoad(f *testing.F) {
	const asJSON = `{"source": {"url": "mysql://u:p\u0040@db/shop", "tables": ["a*"]}, "sink": {"workerNum": 3}, "transforms": [{"skip": ["drop"]}]}`
	const yamlSigns = "%YAML 1.2\n---\n? name\n: >-\n  a\nsource: &a\n  <<: *a\n  url: !!str \"x\\\n y\"\n...\n"
	fuzztest.Run(f, []string{whole, withRules, Example, asJSON, yamlSigns}, func(t *testing.T, text string) {
		spec, err := Load(Input{Text: text + "\n", Limits: &Limits{Folders: []string{"."}}}, everyScheme)
		if invalid, ok := errors.AsType[*Error](err); ok == (spec != nil) || ok && len(invalid.Problems) == 0 {
			t.Fatalf("got %v, %v", spec, err)
		}
	})
}

func TestAnEscapedCommaStaysInATablePattern(t *testing.T) {
	const typed = `a\,b, c`
	want := []string{`a\,b`, "c"}
	spec := load(t, Input{Text: minimal, Overrides: flags(KeyTables + "=" + typed)})
	set := settings.RuntimeOverrides{Set: map[string]settings.Assignment{KeyExclude: {Value: typed}}}
	if source := spec.WithOverrides(set).Source; !slices.Equal(source.Tables, want) || !slices.Equal(source.Exclude, want) {
		t.Errorf("tables %q, exclude %q, want %q", source.Tables, source.Exclude, want)
	}
}
