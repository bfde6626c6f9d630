package e2e

import (
	"encoding/base64"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/sr"
	"github.com/twmb/franz-go/pkg/sr/srfake"

	"millrace/internal/format/registry/registrytest"
	"millrace/internal/test/testserver"
)

const avroTypes = `CREATE TABLE kinds (id INT PRIMARY KEY, i1 TINYINT, i2 SMALLINT UNSIGNED, i3 MEDIUMINT, i4 INT UNSIGNED, i8 BIGINT UNSIGNED,
		f FLOAT, d DOUBLE, n DECIMAL(65,30) DEFAULT -1.5, b1 BIT(1), b64 BIT(64), y YEAR, day DATE NOT NULL, clock TIME(6), dt DATETIME,
		dt6 DATETIME(6), ts TIMESTAMP(3) NULL DEFAULT '2001-02-03 04:05:06', c CHAR(3), latin VARCHAR(9) CHARSET latin1, txt TEXT, bin BINARY(3),
		blb BLOB, e ENUM('a','b,c'), s SET('x','y'), j JSON, p POINT, g GEOMETRY, ` + "`1 名`" + ` INT NOT NULL DEFAULT 4);`

func avroRow(id int) string {
	return fmt.Sprintf(`INSERT INTO kinds (id, i1, i2, i3, i4, i8, f, d, b1, b64, y, day, clock, dt, dt6, c, latin, txt, bin, blb, e, s, j, p, g)
		VALUES (%d, -128, 65535, -8388608, 4294967295, 18446744073709551615, 0.1, -1e300, 1, ~0, 2155, '1000-01-01', '-838:59:58.999999',
		'9999-12-31 23:59:59', '1969-12-31 23:59:59.000001', 'a', 'é', 'a "😀"\n', X'00FF', X'', 'b,c', 'x,y', '{"a": [1, null, "b: c"]}',
		POINT(1, -2.5), ST_GeomFromText('LINESTRING(0 0, 1 1)', 4326));
		SET sql_mode = ''; INSERT INTO kinds (id, day) VALUES (%d, '0000-00-00');`, id, id+1)
}

func TestAvroRoundTripUnderKills(t *testing.T) {
	t.Parallel()
	broker, source := testserver.SharedKafka(t), newSource(t, "mysql", theatre+avroTypes+avroRow(1))
	registry := registrytest.Start(t)
	r := newRelay(t, source, newSink(t, "mysql", ""), broker.URL(broker.NewTopic(t, 3)), "debezium")
	r.producer.set("sink.registry", registry.URL).set("source.exclude", []string{"party", "guest"}).set("sink.onLossyValue", "convert")
	r.consumer.set("source.registry", registry.URL)
	r.source.Selected = func(table string) bool { return table != "party" && table != "guest" }
	rows := newRelay(t, source, newSink(t, "mysql", ""), broker.URL(broker.NewTopic(t, 1)), "json")
	rows.producer.set("sink.registry", registry.URL).set("source.tables", []string{"kinds"}).set("sink.onLossyValue", "convert").catchUp(t)
	rows.consumer.set("source.registry", registry.URL).set("source.table", "kinds")
	rows.source.Selected = func(table string) bool { return table == "kinds" }
	stopLoad, random := startLoad(t, source, *seed), rand.New(rand.NewPCG(*seed, 3))
	r.producer.catchUp(t)
	for round, ddl := range []string{"ADD added INT NOT NULL DEFAULT 7", "MODIFY i3 BIGINT"} {
		runs := []*process{r.producer.start(t, "run"), r.consumer.start(t, "run")}
		source.exec(t, "SET sql_mode = ''; ALTER TABLE kinds "+ddl+";"+avroRow(10+2*round)+"UPDATE kinds SET i1 = id; DELETE FROM kinds WHERE id = 11")
		for i, k := range []*task{r.producer, r.consumer} {
			runs[i].await(t, func() error { return k.hasApplied(t) })
		}
		for _, run := range runs {
			time.Sleep(time.Duration(random.IntN(300)) * time.Millisecond)
			run.expectRunning(t)
			run.kill()
		}
	}
	stopLoad()
	r.sync(t)
	rows.sync(t)
}

func TestAvroWaitsForItsRegistryAndReplaysBadMessages(t *testing.T) {
	t.Parallel()
	registry := registrytest.Start(t, srfake.WithAuth("Basic "+base64.StdEncoding.EncodeToString([]byte("ann:hunter2"))))
	url := strings.Replace(registry.URL, "//", "//ann:hunter2@", 1)
	broker, sink := testserver.SharedKafka(t), newSink(t, "mysql", "CREATE TABLE t (id TINYINT PRIMARY KEY)")
	name := broker.NewTopic(t, 1)
	const frame, source = "\x00\x00\x00\x00\x2a", "\x02t\x02c"
	sendTo(t, broker, name, map[int32][]string{0: {frame + "\x02" + source, frame + "\x80\x04" + source}})
	k := newTaskFrom(t, broker.URL(name), sink)
	k.refuses(t, "set source.registry")
	k.set("source.registry", registry.URL).refuses(t, "schema registry", "401")

	run := k.set("source.registry", url).set("badRows", "keep").set("coordinator.restartLimit", 1).start(t, "run")
	for _, words := range []string{"no schema with the id 42", "503 Service Unavailable"} {
		run.await(t, func() error { return k.start(t, "status").ended().lacks(words) })
		registry.Down.Store(true)
	}
	registry.SeedSchema("t-value", 1, 42, sr.Schema{Schema: `{"type":"record","name":"Envelope","fields":[
		{"name":"after","type":{"type":"record","name":"Value","fields":[{"name":"id","type":"int"}]}},
		{"name":"source","type":{"type":"record","name":"Source","fields":[{"name":"table","type":"string"}]}},{"name":"op","type":"string"}]}`})
	registry.Down.Store(false)
	sink.await(t, "SELECT id FROM t", "1")
	run.kill()
	if err := run.lacks("no schema with the id 42"); err != nil || run.says("hunter2") {
		t.Errorf("the log must name the id and hide the password:\n%s", run.tail())
	}
	k.catchUp(t)
	sink.exec(t, "ALTER TABLE t MODIFY id INT")
	k.badRows(t, "replay").expectExit(t, 0)
	sink.expect(t, "SELECT id FROM t ORDER BY id", "1, 256")
}
