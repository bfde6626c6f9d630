package sink

import (
	"errors"
	"strings"
	"testing"

	"millrace/internal/connector"
	"millrace/internal/fault"
	"millrace/internal/record"
)

// onEachWrite runs a body of PL/pgSQL before each statement that inserts into t or deletes from it.
func (f *fixture) onEachWrite(body string) {
	f.exec("CREATE OR REPLACE FUNCTION scripted() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN " + body + "; RETURN NULL; END $$; " +
		"DROP TRIGGER IF EXISTS scripted ON t; CREATE TRIGGER scripted BEFORE INSERT OR DELETE ON t EXECUTE FUNCTION scripted()")
}

func TestHologresTables(t *testing.T) {
	f := newFixture(t, "hologres")
	f.create("t (a BIGINT UNSIGNED, b FLOAT, c DECIMAL(39,0), d DECIMAL(38,2) UNIQUE, e TIMESTAMP(3) NULL, f TIMESTAMP(4) NULL, g TIME, PRIMARY KEY (a, b), KEY (c))")
	f.expect("SELECT attname, atttypid::regtype FROM pg_attribute WHERE attrelid = 't'::regclass AND attnum > 0",
		`(a,text) (b,text) (c,text) (d,numeric) (e,"timestamp with time zone") (f,"timestamp without time zone") (g,text)`)
	f.expect("SELECT indisprimary FROM pg_index WHERE indrelid = 't'::regclass", "(t)")
	f.expect("SELECT property_key, translate(property_value, '\",', ' '), xmin::text = (SELECT xmin::text FROM pg_type WHERE typname = 't') "+
		"FROM hologres.hg_table_properties", `(distribution_key," a  b ",t) (orientation,rowcolumn,t)`)
}

func TestHologresGetsOneSmallStatementAtATime(t *testing.T) {
	f := newFixture(t, "hologres")
	table := f.create("t (id INT PRIMARY KEY, n INT)")
	f.exec("CREATE TABLE seen (transaction bigint, query text)")
	f.onEachWrite("INSERT INTO seen VALUES (txid_current(), current_query())")
	rows := []record.Row{rowOf(0, -1)}
	for id := range 600 {
		rows = append(rows, rowOf(id, id))
	}
	f.must(f.Write(t.Context(), &connector.Write{
		Deletes: []connector.Rows{{Table: table, Rows: rows[:1]}}, Upserts: []connector.Rows{{Table: table, Rows: rows}},
	}))
	f.expect("SELECT count(*), count(DISTINCT transaction), count(*) FILTER (WHERE query LIKE '%$1024) ON CONFLICT (\"id\") DO UPDATE%') FROM seen", "(3,3,1)")
	// PostgreSQL refuses stream mode, as an old Hologres does.
	f.must(f.copyIn(table, rowOf(1, 1), rowOf(600, 600)))
	f.expect("SELECT count(*) FROM t WHERE id = n", "(601)")
	if log := f.log.String(); !strings.Contains(log, "stream_mode") {
		t.Errorf("stream mode was not tried: %s", log)
	}
}

func TestHologresChangesMayBeRepeated(t *testing.T) {
	f := newFixture(t, "hologres")
	table, absent := f.create("t (id INT PRIMARY KEY, n INT, m INT)"), record.Value{}
	changes := []record.Change{
		{Table: table, Op: record.Insert, After: rowOf(1, 0, 0)}, update(table, rowOf(1, absent, absent), rowOf(1, 5, absent)),
		update(table, rowOf(1, 5, 0), rowOf(2, 5, 0)), {Table: table, Op: record.Insert, After: rowOf(3, 0, 0)}, deletion(table, rowOf(3, 0, 0)),
	}
	for from := range changes {
		f.must(f.change(changes[from:]...))
		f.expect("TABLE t", "(2,5,0)")
	}
	if err := f.change(update(table, rowOf(2, absent, absent), rowOf(4, absent, absent))); err == nil || !strings.Contains(err.Error(), "partial") {
		t.Errorf("got %v", err)
	}
	f.acquire()
	f.expect("SELECT count(DISTINCT application_name) FROM pg_stat_activity WHERE datname = current_database() AND application_name LIKE 'millrace sink _%'", "(1)")
	if err := f.upsert(table, rowOf(9, 9, 9)); !fault.IsTransient(err) && !errors.Is(err, connector.ErrFenced) {
		t.Errorf("the old owner's write gave %v", err)
	}
	f.expect("TABLE t", "(2,5,0)")
}

func TestHologresErrors(t *testing.T) {
	f := newFixture(t, "hologres")
	table := f.create("t (id INT PRIMARY KEY)")
	for _, c := range []struct {
		code, message  string
		transient, bad bool
	}{
		{"08006", "connection failure", true, false},
		{"53000", "insufficient resources", true, false},
		{"42703", "column does not exist", true, false},
		{"XX000", "not allowed in readonly mode", true, false},
		{"XX000", "Resource busy", true, false},
		{"XX000", "the version 3 mismatches the version of the table", true, false},
		{"XX000", "Invalid table id", true, false},
		{"22003", "numeric field overflow", false, true},
		{"XX000", "something else", false, false},
	} {
		f.onEachWrite("RAISE '" + c.message + "' USING ERRCODE = '" + c.code + "'")
		if err := f.upsert(table, rowOf(1)); err == nil || fault.IsTransient(err) != c.transient || fault.IsBadRow(err) != c.bad {
			t.Errorf("%s: got %v", c.message, err)
		}
	}
}

func TestHologresPreflight(t *testing.T) {
	f := newFixture(t, "hologres")
	plan := planOf(f.parse("bare (n INT)"), f.parse("c (id INT PRIMARY KEY, FOREIGN KEY (id) REFERENCES p (id) ON DELETE CASCADE)"))
	plan.PartialImages = true
	f.expectProblems(f.Sink, plan, "partial row images", "has no key")
	f.exec("DROP FUNCTION hg_version")
	f.expectProblems(f.Sink, plan, "not Hologres")
}

func TestHologresOnlyAddsColumnsInPlace(t *testing.T) {
	f := newFixture(t, "hologres")
	before := f.create("t (id INT PRIMARY KEY, n INT)")
	alter := func(definition string) error {
		return f.Apply(t.Context(), &record.DDL{Kind: record.AlterTable, Changes: []record.TableChange{{Before: before, After: f.parse(definition)}}})
	}
	for _, definition := range []string{"t (id INT PRIMARY KEY)", "t (id INT PRIMARY KEY, n BIGINT)", "t (id INT PRIMARY KEY, n INT, m INT DEFAULT 1)"} {
		if _, recopies := errors.AsType[*connector.RecopyError](alter(definition)); !recopies {
			t.Errorf("%s was not imported again", definition)
		}
	}
	f.must(alter("t (id INT PRIMARY KEY, m INT, n INT, KEY (n))"))
	f.expect("SELECT attname FROM pg_attribute WHERE attrelid = 't'::regclass AND attnum > 0", "(id) (m) (n)")
}
