package taskfile

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"millrace/internal/connector"

	"millrace/internal/connector/datahub"
	"millrace/internal/connector/kafka"
	"millrace/internal/connector/loghub"
	"millrace/internal/connector/maxcompute"
	"millrace/internal/connector/mysql"
	"millrace/internal/connector/parquet"
	"millrace/internal/connector/rocketmq"
	"millrace/internal/connector/sqlite"
)

var withQueues = connector.Drivers{
	mysql.Driver, sqlite.Driver, kafka.Driver, rocketmq.Driver, datahub.Driver, loghub.Driver, parquet.Driver, maxcompute.Driver,
}

const topic = "source:\n  url: kafka://u:hunter2@broker:9092/orders\n"

func loadQueues(t *testing.T, input Input) *Spec {
	t.Helper()
	spec, err := Load(input, withQueues)
	if err != nil {
		t.Fatal(err)
	}
	return spec
}

func TestQueueKeys(t *testing.T) {
	spec := loadQueues(t, file(t, topic+`  format: json
  table: t
  key: a, b
  group: g
  start: latest
sink:
  url: rocketmq://ns:9876/out
  format: canal
  partitioning: table
  compression: zstd
  partitions: 6
  replicas: 3
  schemas: false
`))
	want := [2]connector.QueueOptions{
		{Format: "json", Table: "t", Key: []string{"a", "b"}, Group: "g"},
		{Format: "canal", Partitioning: connector.ByTable, Compression: "zstd", Partitions: 6, Replicas: 3, NoSchemas: true},
	}
	if diff := cmp.Diff(want, [2]connector.QueueOptions{spec.Source.Queue, spec.Sink.Queue}); diff != "" || spec.Source.Start != "latest" {
		t.Errorf("start %q\n%s", spec.Source.Start, diff)
	}
	spec = loadQueues(t, file(t, topic+"mode: incremental"))
	if spec.Name != "orders" || spec.Source.Start != "" || spec.Source.Queue.Format != "debezium" {
		t.Errorf("defaults: %+v", spec)
	}
}

func TestFormatInTheURL(t *testing.T) {
	spec := loadQueues(t, Input{Overrides: flags("source.url=kafka://u:a?b@h/t?format=maxwell&tls=true", "sink.url=kafka://h/out?format=OMS")})
	got := strings.Join([]string{spec.Source.URL, spec.Source.Queue.Format, spec.Sink.URL, spec.Sink.Queue.Format}, " ")
	if got != "kafka://u:a?b@h/t?tls=true maxwell kafka://h/out oms" {
		t.Error(got)
	}
}

func TestShardServicesHaveTheirOwnDefaults(t *testing.T) {
	input := Input{Overrides: flags("source.url=loghub://h/web/access?token=hunter2", "sink.url=datahub://h/web/out")}
	spec := loadQueues(t, input)
	if spec.Name != "access" || spec.Source.Queue.Format != "json" || spec.Sink.Queue.Format != "" {
		t.Errorf("name %q, formats %q and %q", spec.Name, spec.Source.Queue.Format, spec.Sink.Queue.Format)
	}
	if stored := input.Storable().Overrides[0]; !stored.Withheld || stored.Value != "" {
		t.Errorf("the token is stored: %+v", stored)
	}
}

func TestCommasInATypeSurvive(t *testing.T) {
	for _, columns := range []string{
		"\n    - id bigint\n    - total decimal(12,2)",
		"\n    id: bigint\n    total: decimal(12,2)",
		" [id bigint, total decimal(12,2)]",
		` ["id bigint", "total decimal(12,2)"]`,
		" {id: bigint, total: decimal(12,2)}",
		" id bigint, total decimal(12,2)",
	} {
		got := loadQueues(t, file(t, topic+"  columns:"+columns)).Source.Queue.Columns
		if strings.Join(got, "|") != "id bigint|total decimal(12,2)" {
			t.Errorf("%q: got %q", columns, got)
		}
	}
}

func TestBadRows(t *testing.T) {
	for text, want := range map[string]BadRows{
		"":                                       {Limit: 1000},
		"badRows: keep":                          {Keep: true, Limit: 1000},
		"badRows:\n  action: keep\n  limit: 5":   {Keep: true, Limit: 5},
		"badRows: fail\nbadRows.limit: 20000000": {Limit: 20000000},
	} {
		if got := load(t, file(t, minimal+text)).BadRows; got != want {
			t.Errorf("%q: got %+v", text, got)
		}
	}
	input := file(t, minimal+"badRows: {action: fail}")
	input.Overrides = flags("badRows=keep")
	if !load(t, input).BadRows.Keep {
		t.Error("the flag did not replace the file's action")
	}
}

func TestQueueProblems(t *testing.T) {
	const sink = minimal + "sink:\n  url: kafka://h/t\n"
	for _, c := range []struct{ text, want string }{
		{minimal + "  format: json", ":3: source.format is about a queue's messages, and source.url is a database (mysql)"},
		{minimal + "sink.compression: lz4", ":3: sink.compression is about a queue's messages, and sink.url is a database (sqlite)"},
		{topic + "  format: debezum", "did you mean debezium?"},
		{topic + "  columns: [id]", ":3: source.columns lacks a name or a type in its item 1"},
		{topic + "  columns:\n    id:", ":3: source.columns lacks a name or a type"},
		{topic + "  format: dataworks\n  timeZone: CST", ":4: source.timeZone is not a time zone"},
		{topic + "  timeZone: +08:00", ":3: source.timeZone applies only to the format dataworks"},
		{topic + "  key: []", ":3: source.key names no column"},
		{"source:\n  url: kafka://h/t?format=avro", ":2: source.url must have one format, of debezium"},
		{"source:\n  url: kafka://h/t?format=json\n  format: oms", ":3: source.format is oms, and source.url says json"},
		{"source:\n  url: loghub://id:hunter2@h/p/l\n  group: g", ":3: source.group does not go with loghub"},
		{minimal + "sink:\n  url: datahub://h/p/t\n  replicas: 3", ":5: sink.replicas does not go with datahub"},
		{minimal + "sink:\n  url: datahub://h/p/t\n  compression: gzip", ":5: sink.compression must be none or lz4 or zlib"},
		{sink + "  partitions: 0", ":5: sink.partitions must be a whole number from 1"},
		{sink + "  partitioning: hash", ":5: sink.partitioning must be key or table or single"},
		{sink + "  schemas: none", ":5: sink.schemas must be true or false"},
		{minimal + "badRows: skip", ":3: badRows must be fail or keep"},
		{minimal + "badRows:\n  limt: 1", "did you mean badRows.limit?"},
	} {
		_, err := Load(file(t, c.text), withQueues)
		if err == nil || !strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q:\ngot  %v\nwant %s", c.text, err, c.want)
		}
	}
}

func TestRegistryKeys(t *testing.T) {
	const url, sink = "https://u:hunter2@registry", "sink:\n  url: kafka://broker/out\n"
	spec := loadQueues(t, file(t, topic+"  registry: "+url+"\n"+sink+"  registry: "+url+"\n  subjects: record\n"))
	if spec.Source.Queue.Registry != url || spec.Sink.Queue.Registry != url || spec.Sink.Queue.Subjects != "record" {
		t.Errorf("got %+v and %+v", spec.Source.Queue, spec.Sink.Queue)
	}
	for text, want := range map[string]string{
		"  registry: u:hunter2@registry:8081\n":                           "is not valid",
		"  registry: kafka://u:hunter2@registry\n":                        "http or https",
		"  format: canal\n  registry: " + url + "\n":                      "no Avro form",
		sink + "  subjects: topic\n":                                      "only to Avro",
		sink + "  schemas: false\n  registry: " + url + "\n":              "always has a schema",
		"sink:\n  url: rocketmq://ns:9876/out\n  registry: " + url + "\n": "does not go with rocketmq",
	} {
		_, err := Load(file(t, topic+text), withQueues)
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q gives %v, want %q and no password", text, err, want)
		}
	}
	if stored := (Input{Overrides: []Override{{Key: KeySinkRegistry, Value: url}}}).Storable(); stored.Overrides[0].Value != "" {
		t.Error("the registry's password would be stored")
	}
}
