package schemainfer

import (
	"database/sql"
	"fmt"
	"log/slog"
	"path/filepath"
	"strings"
	"testing"

	"millrace/internal/connector"
	mysqlsink "millrace/internal/connector/mysql/sink"
	postgressink "millrace/internal/connector/postgres/sink"
	"millrace/internal/connector/sqlite"
	"millrace/internal/engine/columncheck"
	"millrace/internal/fault"
	"millrace/internal/format"
	"millrace/internal/format/message"
	"millrace/internal/record"
	"millrace/internal/settings"
	"millrace/internal/test/testserver"
)

// realRig writes the changes to a real sink, as the engine's conflict dispatcher would.
type realRig struct {
	*rig
	sink connector.Sink
	db   *sql.DB
}

func onRealSinks(t *testing.T, options connector.QueueOptions, test func(r *realRig)) {
	onSinks(t, []string{"sqlite", "mysql", "mariadb"}, options, test)
}

func onSinks(t *testing.T, kinds []string, options connector.QueueOptions, test func(r *realRig)) {
	for _, kind := range kinds {
		t.Run(kind, func(t *testing.T) {
			r := &realRig{rig: newRig(t, options)}
			config := connector.SinkConfig{Env: r.config.Env, Bookkeeping: "_millrace"}
			config.Task, config.Settings, config.Log = "test", settings.NewLive(settings.Defaults()), slog.New(slog.DiscardHandler)
			open := mysqlsink.Open
			var err error
			switch kind {
			case "sqlite":
				path := filepath.Join(t.TempDir(), "sink.db")
				open, config.URL = sqlite.Open, "sqlite:"+path
				r.db, err = sql.Open("sqlite", path)
			case "postgres":
				server := testserver.SharedPostgres(t)
				name := server.NewDatabase(t)
				open, config.URL = postgressink.Open, server.URL(name)
				r.db, err = server.Open(name)
			default:
				server := testserver.Shared(t, kind, "sink")
				name := server.NewDatabase(t)
				config.URL = server.URL(name)
				r.db, err = server.Open(name)
			}
			r.must(err)
			defer r.db.Close()
			r.sink, err = open(t.Context(), config)
			r.must(err)
			defer r.sink.Close()
			_, err = r.sink.Acquire(t.Context(), 0)
			r.must(err)
			r.config.Target, r.partitions, r.apply = r.sink.Shaper, 2, r.sink.Apply
			r.restart()
			test(r)
		})
	}
}

// write applies the messages in one transaction, and restarts.
func (r *realRig) write(messages ...*message.Message) {
	r.t.Helper()
	write := &connector.Write{Lenient: map[record.TableName]bool{}}
	for _, m := range messages {
		changes, err := r.take(r.parse(m))
		if r.must(err); len(r.bad) > 0 {
			r.t.Fatal(r.bad[0].Err)
		}
		write.Changes, write.Lenient[changes[0].Table.TableName] = append(write.Changes, changes...), true
	}
	write.Mark.End = record.Offset{Txn: r.offset}
	r.must(columncheck.Wrap(r.sink).Write(r.t.Context(), write))
	r.restart()
}

func (r *realRig) expectRows(query, want string) {
	r.t.Helper()
	rows, err := testserver.Query(r.db, query)
	if r.must(err); fmt.Sprint(rows) != want {
		r.t.Fatalf("got %v, want %s", rows, want)
	}
}

func TestRealSinksWiden(t *testing.T) {
	onRealSinks(t, keyedJSON, func(r *realRig) {
		r.write(value(`{"id":1,"n":9007199254740993,"d":0.25}`))
		r.write(value(`{"id":2,"n":123456789012345678901234567890,"odd' \"name":"é😀"}`))
		r.write(value(`{"id":"a","n":"x","d":1234567890123456789012.25}`))
		r.write(value(`{"id":"A"}`), value(`{"id":"a "}`), value(`{"id":"b"}`))
		r.write(value(`{"id":1,"n":1,"d":0.75}`), &message.Message{Key: []byte(`{"id":"b"}`)})
		r.expectRows("SELECT id, coalesce(n, '-'), coalesce(d, '-'), coalesce(`odd' \"name`, '-') FROM t ORDER BY id",
			"[[1 1 0.75 -] [2 123456789012345678901234567890 - é😀] [A - - -] [a x 1234567890123456789012.25 -] [a  - - -]]")
	})
}

func TestRealSinksFindWidenedRowsWithNoKey(t *testing.T) {
	onRealSinks(t, maxwell, func(r *realRig) {
		rows := []string{`{"n":1,"d":1.5,"e":null}`, `{"n":-2.25,"d":4,"e":1.5}`, `{"n":3,"d":0.125,"e":2.75}`}
		for _, row := range rows {
			r.write(event("a", "insert", row, ""))
		}
		r.expectRows("SELECT n, d, coalesce(e, '-') FROM a ORDER BY d", "[[3.00 0.125 2.75] [1.00 1.500 -] [-2.25 4.000 1.50]]")
		for _, row := range rows {
			r.write(event("a", "delete", row, ""))
		}
		r.expectRows("SELECT count(*) FROM a", "[[0]]")

		const early = `{"day":"2026-01-31","at":"2026-01-31 14:05:00.5","span":"-01:00:00"}`
		r.write(event("b", "insert", early, "", message.TableHeader(define("b", false, "day date", "at datetime(1)", "span time"))))
		r.write(event("b", "delete", early, "", message.TableHeader(define("b", false, "day datetime(2)", "at datetime(3)", "span time(1)"))))
		r.expectRows("SELECT count(*) FROM b", "[[0]]")
	})
}

func TestRealSinksKeepEveryDigitOrRefuse(t *testing.T) {
	onRealSinks(t, keyedJSON, func(r *realRig) {
		_, err := r.db.Exec("CREATE TABLE t (id INT PRIMARY KEY, d DECIMAL(40,2), ok BOOLEAN)")
		r.must(err)
		r.write(value(`{"id":1,"d":12.25,"ok":true}`), value(`{"id":2,"d":9007199254740993,"ok":false}`))
		r.expectRows("SELECT id, ok FROM t WHERE d IN (12.25, 9007199254740993) ORDER BY id", "[[1 1] [2 0]]")
		for _, long := range []string{"12345678901234567890.12", "9007199254740993.00", "1000000000000000100.00"} {
			changes, err := r.take(r.parse(value(`{"id":3,"d":` + long + `}`)))
			r.must(err)
			checked := columncheck.Wrap(r.sink)
			err = checked.Import(t.Context(), connector.Rows{Table: changes[0].Table, Rows: []record.Row{changes[0].After}})
			if _, rounds := r.sink.Closer.(*sqlite.Sink); !rounds {
				r.must(err)
				r.expectRows("SELECT d FROM t WHERE id = 3", "[["+long+"]]")
			} else if !fault.IsBadRow(err) || !fault.IsBadRow(checked.Write(t.Context(), &connector.Write{Changes: changes})) {
				r.t.Fatalf("%s was not refused: %v", long, err)
			}
		}
	})
}

func TestRealSinksFollowHeaders(t *testing.T) {
	onRealSinks(t, maxwell, func(r *realRig) {
		source := define("a", true, "code varchar(9)!", "name varchar(2)!", "state enum('x','y')!", "at datetime(3)")
		source.Columns[0].Collation = "utf8mb4_general_ci"
		source.Columns[1].Charset, source.Columns[1].Collation = "latin1", "latin1_swedish_ci"
		source.Indexes = append(source.Indexes, record.Index{Name: "u", Unique: true, Parts: []record.IndexPart{{Column: "name"}}})
		const old = `{"code":"k","name":"é","state":"y","at":"2026-01-31 14:05:00.5"}`
		r.write(event("a", "insert", old, "", message.TableHeader(source)))
		newer := define("a", true, "code varchar(12)!", "name text!", "state enum('w','x','y')!", "added int!")
		r.write(event("a", "insert", `{"code":"K","name":"long😀","state":"w","added":7}`, `,"ts":2`, message.TableHeader(newer)))
		r.write(event("a", "insert", strings.Replace(old, `"k"`, `"l"`, 1), `,"ts":1`, message.TableHeader(source)))
		r.expectRows("SELECT code, name, state, coalesce(at, '-'), added FROM a ORDER BY code",
			"[[K long😀 w - 7] [k é y 2026-01-31 14:05:00.500 0] [l é y 2026-01-31 14:05:00.500 0]]")
	})
}

func TestRealSinksHoldEveryDeclaredType(t *testing.T) {
	onRealSinks(t, connector.QueueOptions{Format: "debezium"}, func(r *realRig) {
		source := define("a", true, "id varchar(9)!", "big bigint unsigned", "sum decimal(30,4)", "day date", "at timestamp(3)", "span time(6)", "raw blob", "doc json")
		row := record.Row{record.String("k"), record.Uint(1<<64 - 1), record.String("-1.2500"), record.String("2026-01-31"),
			record.String("2026-01-31 14:05:00.250"), record.String("-800:00:00.000001"), record.String("\xff"), record.String(`{"a": 1}`)}
		var out format.Buffer
		r.in.format.Encoder(source).Change(&out, &record.Change{Table: source, Op: record.Insert, After: row, Origin: &record.Origin{}})
		for range 2 {
			r.write(&out.Messages[0])
			r.expectRows("SELECT id, big, sum, day, span, hex(raw), doc FROM a", `[[k 18446744073709551615 -1.2500 2026-01-31 -800:00:00.000001 FF {"a": 1}]]`)
		}
	})
}

func TestRealSinksNumberTheirRows(t *testing.T) {
	onRealSinks(t, plainJSON, func(r *realRig) {
		numbered := " AUTO_INCREMENT"
		if _, isSQLite := r.sink.Closer.(*sqlite.Sink); isSQLite {
			numbered = ""
		}
		_, err := r.db.Exec("CREATE TABLE t (n INTEGER PRIMARY KEY" + numbered + ", v INT)")
		r.must(err)
		r.write(value(`{"v":7}`))
		r.write(value(`{"v":7}`))
		r.expectRows("SELECT * FROM t ORDER BY n", "[[1 7] [2 7]]")
	})
}

func TestRealSinksTakeAKeyThatTheyLack(t *testing.T) {
	onRealSinks(t, keyedJSON, func(r *realRig) {
		_, err := r.db.Exec("CREATE TABLE t (id INT, v INT, kept INT NOT NULL DEFAULT 5)")
		r.must(err)
		r.write(value(`{"id":1,"v":1}`), value(`{"id":2,"v":1}`), value(`{"id":2,"v":2}`))
		r.write(value(`{"id":1,"v":3}`))
		r.expectRows("SELECT * FROM t ORDER BY id", "[[1 3 5] [2 2 5]]")
	})
}
