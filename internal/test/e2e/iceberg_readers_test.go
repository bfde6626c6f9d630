package e2e

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"millrace/internal/test/e2e/compare"
	"millrace/internal/test/testserver"
)

// An icebergPlace is where a task keeps Iceberg tables, as an outside reader finds them.
type icebergPlace struct {
	address string
	// catalog returns the current metadata file of each table, by its name.
	catalog func(t *testing.T) map[string]string
	// properties let a reader into an object store.
	properties map[string]string
}

func (p icebergPlace) url() string { return p.address }

func (icebergPlace) differsFrom(database) error { panic("ask an outside reader") }

func newIcebergFolder(t *testing.T) icebergPlace {
	dir := t.TempDir()
	return icebergPlace{"iceberg:" + dir, func(t *testing.T) map[string]string { return testserver.IcebergCatalog(t, dir) }, nil}
}

func newIcebergBucket(t *testing.T) icebergPlace {
	return newIcebergPrefix(t, testserver.SharedSeaweedFS(t).Endpoint)
}

// icebergTables is what a reader found in one place, by the tables' names.
type icebergTables map[string]testserver.IcebergTable

// readPlaces reads all tables of the places in one process.
func readPlaces(t *testing.T, reader testserver.IcebergReader, places ...icebergPlace) []icebergTables {
	t.Helper()
	var scan testserver.IcebergScan
	names := make([][]string, len(places))
	for i, place := range places {
		if place.properties != nil {
			scan.Properties = place.properties
		}
		for name, metadata := range place.catalog(t) {
			names[i], scan.Metadata = append(names[i], name), append(scan.Metadata, metadata)
		}
	}
	read, found := reader.Read(t, scan), make([]icebergTables, len(places))
	for i := range places {
		found[i] = icebergTables{}
		for _, name := range names[i] {
			found[i][name], read = read[0], read[1:]
		}
	}
	return found
}

// in returns the tables of one namespace, without its name.
func (all icebergTables) in(namespace string) icebergTables {
	tables := icebergTables{}
	for name, table := range all {
		if name, found := strings.CutPrefix(name, namespace+"."); found {
			tables[name] = table
		}
	}
	return tables
}

// lines returns a table's rows in order, with a space between the cells.
func (all icebergTables) lines(t *testing.T, name string) (lines []string) {
	t.Helper()
	table, found := all[name]
	if !found || table.Error != "" {
		t.Fatalf("cannot read %s of %q: %s", name, slices.Collect(maps.Keys(all)), table.Error)
	}
	for _, row := range table.Rows {
		cells := slices.Repeat([]string{testserver.Null}, len(row))
		for i, cell := range row {
			if cell != nil {
				cells[i] = *cell
			}
		}
		lines = append(lines, strings.Join(cells, " "))
	}
	return slices.Sorted(slices.Values(lines))
}

// valueCases are the scenarios of types and values that one task can follow together.
var valueCases = strings.Fields(`binary-keys bit-widths case-insensitive-keys charset-emoji charset-latin1 charset-many decimal-extremes
	enum-emoji-labels enum-index-zero enum-odd-labels float-fixed-limits float-negative-zero float-precision geometry-values json-numbers
	json-opaque-values no-key-odd-values null-versus-default odd-identifiers set-64-members text-control-characters time-negative
	timestamp-zone-dst tinyint1-not-boolean unsigned-int-limits year-zero zero-dates`)

// icebergRefuses has the scenarios at which the task must stop, with words of its error.
var icebergRefuses = map[string]string{"ancient-dates": "in a key", "chunk-invalid-date-key": "in a key"}

// playedCases is scenarios whose databases one task for each place has followed.
type playedCases struct {
	scenarios []scenario
	sources   []database
	places    []icebergPlace
}

// follow plays the scenarios side by side, and has each task catch up after each phase.
func (p *playedCases) follow(t *testing.T, keys map[string]any) {
	var patterns, excluded []string
	phases := 0
	for i, s := range p.scenarios {
		selected := s.tables
		if selected == nil {
			selected = []string{"*"}
		}
		for _, table := range selected {
			patterns = append(patterns, p.sources[i].Name+"."+table)
		}
		for _, table := range s.exclude {
			// As a glob, the name of a sequence is not taken for a mistyped table of another scenario.
			excluded = append(excluded, p.sources[i].Name+".["+table[:1]+"]"+table[1:])
		}
		phases = max(phases, len(s.phases))
	}
	var tasks []*task
	for _, place := range p.places {
		k := newTaskFrom(t, p.sources[0].Server.URL(""), place)
		maps.Copy(k.keys, keys)
		if k.set("source.tables", patterns); excluded != nil {
			k.set("source.exclude", excluded)
		}
		tasks = append(tasks, k)
	}
	for phase := range phases {
		for i, s := range p.scenarios {
			if phase < len(s.phases) {
				for _, script := range reconnectMark.Split(s.phases[phase], -1) {
					p.sources[i].execAndLeave(t, script)
				}
			}
		}
		for _, k := range tasks {
			if words := icebergRefuses[p.scenarios[0].name]; words != "" {
				k.refuses(t, words)
				p.places = nil
				return
			}
			k.catchUp(t)
		}
	}
	for _, k := range tasks {
		k.start(t, "verify").expectExit(t, 0, "identical")
	}
}

// expectRead checks that each reader finds the sources' rows in each place.
func expectRead(t *testing.T, p *playedCases) {
	for _, reader := range testserver.IcebergReaders {
		for place, found := range readPlaces(t, reader, p.places...) {
			for i, source := range p.sources {
				if err := compare.Iceberg(source.Database, found.in(source.Name)); err != nil {
					t.Errorf("%s, read by %s from %.14s: %v", p.scenarios[i].name, reader, p.places[place].address, err)
				}
			}
		}
	}
}

func newIcebergPlaces(t *testing.T) (places []icebergPlace) {
	for _, newPlace := range inTurn(t, []func(*testing.T) icebergPlace{newIcebergFolder, newIcebergBucket}) {
		places = append(places, newPlace(t))
	}
	return places
}

func TestOutsideReadersFindMySQLsValuesInIceberg(t *testing.T) {
	t.Parallel()
	p := &playedCases{places: newIcebergPlaces(t)}
	for _, name := range valueCases {
		s := loadScenario(t, "testdata/cases/"+name+".sql")
		p.scenarios, p.sources = append(p.scenarios, s), append(p.sources, s.newSource(t, "mysql"))
	}
	p.follow(t, map[string]any{"sink.onLossyValue": "convert"})
	expectRead(t, p)
}

// batchesOf groups the scenarios of a flavor that one task can follow together. A task's start costs more than most scenarios do.
func batchesOf(t *testing.T, flavor string) (batches [][]scenario) {
	const mostInBatch = 24
	version, alike := newSource(t, flavor, "").Server.Version(t), map[string][]scenario{}
	for _, s := range loadScenarios(t) {
		if !slices.Contains(s.flavors, flavor) || !s.suits(flavor, version) {
			continue
		}
		delete(s.keys, "source.tables") // follow selects the tables of each database
		delete(s.keys, "source.exclude")
		kind := fmt.Sprint(s.keys)
		if s.serverOptions != nil || icebergRefuses[s.name] != "" {
			kind = s.name
		}
		alike[kind] = append(alike[kind], s)
	}
	for _, kind := range slices.Sorted(maps.Keys(alike)) {
		batches = slices.AppendSeq(batches, slices.Chunk(alike[kind], mostInBatch))
	}
	slices.SortStableFunc(batches, func(a, b []scenario) int { return len(b) - len(a) })
	return batches
}

// TestOutsideReadersFindEveryCaseInIceberg has a subtest for each batch, which is named after its first scenario.
func TestOutsideReadersFindEveryCaseInIceberg(t *testing.T) {
	if !*exhaustive {
		t.Skip("it needs -all")
	}
	eachFlavor(t, func(t *testing.T, flavor string) {
		for _, batch := range batchesOf(t, flavor) {
			t.Run(batch[0].name, func(t *testing.T) {
				t.Parallel()
				p := &playedCases{scenarios: batch, places: newIcebergPlaces(t)}
				for i, s := range batch {
					p.sources = append(p.sources, s.newSource(t, flavor))
					t.Logf("%s plays %s", p.sources[i].Name, s.name)
				}
				p.follow(t, batch[0].keys)
				expectRead(t, p)
			})
		}
	})
}

// postgresValues has each type's values as a PostgreSQL array, the Iceberg type, and the SQL that gives what a reader must find.
var postgresValues = []struct{ declared, values, stored, shown string }{
	{"bool", "{t,f}", "boolean", "v::text"},
	{"smallint", "{-32768,32767}", "int", "v"},
	{"int", "{-2147483648,2147483647}", "int", "v"},
	{"bigint", "{-9223372036854775808,9223372036854775807}", "long", "v"},
	{"real", "{0.1,-0,3.4028235e38,1e-45,NaN,-Infinity}", "float", "replace(v::text, 'Infinity', 'Inf')"},
	{"float8", "{0.1,-0,1.7976931348623157e308,5e-324,NaN,-Infinity}", "double", "replace(v::text, 'Infinity', 'Inf')"},
	{"price", "{-99999.99,0.5}", "decimal(7, 2)", "v"},
	{"numeric(18,18)", "{-0.000000000000000001,0}", "decimal(18, 18)", "v"},
	{"numeric(21,1)", "{-99999999999999999999.9,1}", "decimal(21, 1)", "v"},
	{"numeric(38)", "{-99999999999999999999999999999999999999,99999999999999999999999999999999999999}", "decimal(38, 0)", "v"},
	{"numeric", "{1e70,1e-40,NaN}", "string", "v"},
	{"date", "{0001-01-01,1582-10-10,9999-12-31}", "date", "v::text"},
	{"time(3)", "{00:00,23:59:59.999}", "time", "to_char(v, 'HH24:MI:SS.US')"},
	{"timestamp", `{"0001-01-01 00:00:00.000001","1969-12-31 23:59:59.999999",9999-12-31}`, "timestamp", "to_char(v, 'YYYY-MM-DD HH24:MI:SS.US')"},
	{"timestamptz(2)", `{"1960-01-01 00:00:00.25+05"}`, "timestamptz", "to_char(v AT TIME ZONE 'UTC', 'YYYY-MM-DD HH24:MI:SS.US')"},
	{"interval", `{"1 mon 2 days","-1 days -04:05:06.5"}`, "string", "v::text"},
	{"char(5)", `{a,""}`, "string", "v::text"},
	{"text", "{\"é\t🦦 \",\"\"}", "string", "v"},
	{"bytea", `{"\\x00ff",""}`, "binary", "encode(v, 'hex')"},
	{"uuid", "{00000000-0000-0000-0000-000000000001,ffffffff-0000-4000-8000-0123456789ab}", "uuid", "v::text"},
	{"json", `{"{\"b\":1.10,  \"b\":2}"}`, "string", "v::text"},
	{"jsonb", `{"[12345678901234567890123.10]","null"}`, "string", "v::text"},
	{"mood", "{sad,ok}", "string", "v::text"},
	{"inet", "{10.0.0.1/8,::1}", "string", "abbrev(v)"},
	{"int4range", `{"[1,3]",empty}`, "string", "v::text"},
	{"bit(3)", "{101}", "long", "v::int"},
	{"int[]", `{"{1,NULL}","{}","{{1},{2}}"}`, "string", "to_jsonb(v)::text"},
}

// TestOutsideReadersFindPostgresValuesInIceberg has each value imported, streamed and deleted, in tables with no key. A delete
// must then find its row by that value.
func TestOutsideReadersFindPostgresValuesInIceberg(t *testing.T) {
	t.Parallel()
	server := testserver.SharedPostgres(t)
	db, places := server.NewDatabase(t), newIcebergPlaces(t)
	imported, streamed := "CREATE TYPE mood AS ENUM ('sad', 'ok'); CREATE DOMAIN price AS numeric(7,2);", ""
	for i, c := range postgresValues {
		imported += fmt.Sprintf(`CREATE TABLE t%d (n int, v %s); ALTER TABLE t%[1]d REPLICA IDENTITY FULL;
			INSERT INTO t%[1]d SELECT n, v::%[2]s FROM unnest('%[3]s'::text[] || NULL::text) v, generate_series(1, 2) n;`, i, c.declared, c.values)
		streamed += fmt.Sprintf("UPDATE t%d SET n = 3 WHERE n = 2;", i)
	}
	var tasks []*task
	for _, place := range places {
		tasks = append(tasks, newTaskFrom(t, server.URL(db), place))
	}
	for _, script := range []string{imported, streamed} {
		server.Exec(t, db, script)
		for _, k := range tasks {
			k.catchUp(t)
		}
	}
	for _, k := range tasks {
		k.start(t, "verify", "--strict").expectExit(t, 0, "identical")
	}
	for _, reader := range testserver.IcebergReaders {
		for _, found := range readPlaces(t, reader, places...) {
			for i, c := range postgresValues {
				name := fmt.Sprint("public.t", i)
				want := slices.Concat(server.Rows(t, db, fmt.Sprintf("SELECT n || ' ' || coalesce((%s)::text, 'NULL') FROM %s", c.shown, name))...)
				if got := found.lines(t, name); !slices.Equal(got, slices.Sorted(slices.Values(want))) {
					t.Errorf("%s finds these values of %s: %q, want %q", reader, c.declared, got, want)
				}
				if got := found[name].Columns[1].Type; got != c.stored {
					t.Errorf("%s finds %s stored as %s, want %s", reader, c.declared, got, c.stored)
				}
			}
		}
	}
}
