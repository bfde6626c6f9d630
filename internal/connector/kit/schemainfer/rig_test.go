package schemainfer

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"millrace/internal/connector"
	"millrace/internal/format"
	"millrace/internal/format/message"
	"millrace/internal/metrics"
	"millrace/internal/record"
	"millrace/internal/test/testserver"
)

func TestMain(m *testing.M) { testserver.Main(m) }

// fakeSink is a Shaper whose URL names a database.
type fakeSink struct {
	tables map[string]*record.Table
	asked  int
}

func (s *fakeSink) Shapes(ctx context.Context) (shapes []*record.Table, _ error) {
	for _, name := range slices.Sorted(maps.Keys(s.tables)) {
		shape, _ := s.Shape(ctx, record.TableName{Name: name})
		shapes = append(shapes, shape)
	}
	return shapes, nil
}

func (s *fakeSink) Shape(_ context.Context, name record.TableName) (*record.Table, error) {
	s.asked++
	if s.tables[name.Name] == nil {
		return nil, nil
	}
	shape := *s.tables[name.Name]
	shape.TableName, shape.Columns, shape.ForeignKeys = name, slices.Clone(shape.Columns), slices.Clone(shape.ForeignKeys)
	for i := range shape.ForeignKeys {
		shape.ForeignKeys[i].Parent.DB = name.DB
	}
	return &shape, nil
}

func (s *fakeSink) Reshape(ctx context.Context, shape *record.Table, retype []string) error {
	held, _ := s.Shape(ctx, shape.TableName)
	if held == nil {
		held = &record.Table{TableName: shape.TableName, Indexes: shape.Indexes}
	}
	for _, c := range shape.Columns {
		if at := held.ColumnIndex(c.Name); at < 0 {
			held.Columns = append(held.Columns, c)
		} else if slices.Contains(retype, c.Name) {
			held.Columns[at] = c
		}
	}
	s.tables[shape.Name] = held
	return nil
}

// define builds a table from columns such as "id int!", where "!" is NOT NULL. The first is its key if keyed is set.
func define(name string, keyed bool, columns ...string) *record.Table {
	table := &record.Table{TableName: record.TableName{DB: "shop", Name: name}}
	for _, text := range columns {
		name, kind := splitColumn(text)
		c, err := format.ParseLogicalType(strings.TrimSuffix(kind, "!"))
		if err != nil {
			panic(err)
		}
		c.Name, c.Nullable = name, !strings.HasSuffix(kind, "!")
		table.Columns = append(table.Columns, c)
	}
	if keyed {
		table.Indexes = []record.Index{primaryKey([]string{table.Columns[0].Name})}
	}
	return table
}

func showColumns(table *record.Table) string {
	var parts []string
	for _, c := range table.Columns {
		parts = append(parts, c.Name+" "+format.ColumnType(&c)+map[bool]string{false: "!"}[c.Nullable])
	}
	return strings.Join(parts, ", ")
}

func showRow(row record.Row) string {
	var parts []string
	for _, value := range row {
		parts = append(parts, strings.Trim(value.String(), `"`))
	}
	return "(" + strings.Join(parts, ",") + ")"
}

// rig plays the engine's part.
type rig struct {
	t          testing.TB
	config     Config
	in         *Intake
	fake       *fakeSink
	partitions int
	tables     map[record.TableName]*connector.TableState
	state      json.RawMessage
	declares   []*record.Declare
	bad        []*connector.BadMessage
	refusal    error
	offset     uint64
	partition  string
	apply      func(context.Context, *record.DDL) error
}

func newRig(t testing.TB, options connector.QueueOptions, existing ...*record.Table) *rig {
	r := &rig{t: t, fake: &fakeSink{tables: map[string]*record.Table{}}, partitions: 1, tables: map[record.TableName]*connector.TableState{}}
	for _, table := range existing {
		r.fake.tables[table.Name] = table
	}
	r.config = Config{Env: connector.Env{Metrics: new(metrics.Task)}, Topic: "t", Options: options, Target: r.fake, Quarantine: r, Compacts: true}
	r.config.KeepsValues, r.config.MovesRows = true, true
	r.restart()
	return r
}

func (r *rig) Reject(_ context.Context, bad *connector.BadMessage) error {
	r.bad = append(r.bad, bad)
	return r.refusal
}

func (r *rig) must(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

func (r *rig) restart() {
	r.t.Helper()
	var err error
	r.in, err = New(r.config)
	r.must(err)
	r.in.SetPartitions(r.partitions)
	// A checkpoint goes through JSON.
	tables := map[record.TableName]*connector.TableState{}
	for name, state := range r.tables {
		text, err := json.Marshal(state)
		r.must(err)
		tables[name] = new(connector.TableState)
		r.must(json.Unmarshal(text, tables[name]))
	}
	r.tables = tables
	r.must(r.in.Resume(tables, r.state))
}

func (r *rig) parse(m *message.Message) *Parsed {
	r.offset++
	p := new(Parsed)
	r.in.Parse(p, m, &record.Origin{Log: "t", Partition: cmp.Or(r.partition, "0"), Pos: r.offset})
	return p
}

func (r *rig) reshape(declare *record.Declare) {
	r.t.Helper()
	if declare.Shape != nil {
		r.must(r.config.Target.Reshape(r.t.Context(), declare.Shape, declare.Retype))
	}
}

func (r *rig) save(declare *record.Declare) {
	r.declares, r.state = append(r.declares, declare), r.in.State()
	r.tables[declare.Table.TableName] = &connector.TableState{Name: declare.Table.TableName, Table: declare.Table}
}

func (r *rig) take(p *Parsed) ([]record.Change, error) {
	r.t.Helper()
	for range 100 {
		changes, declare, err := r.in.Take(r.t.Context(), p, nil)
		if p.Waits() {
			r.applyStep()
			continue
		}
		if declare == nil {
			for _, change := range changes {
				if change.Table != r.tables[change.Table.TableName].Table || !change.Complete() && !mayBePartial(p) || change.Origin != p.origin {
					r.t.Fatalf("%+v is incomplete, or not of the declared table", change)
				}
			}
			r.state = r.in.State()
			return changes, err
		}
		if len(changes) > 0 {
			r.t.Fatal("changes came with a declaration")
		}
		r.reshape(declare)
		r.save(declare)
	}
	r.t.Fatal("the declarations do not end")
	return nil, nil
}

// applyStep makes the DDL step for which a message waits.
func (r *rig) applyStep() {
	ddl, err := r.in.NextDDL()
	r.must(err)
	r.must(r.apply(r.t.Context(), ddl))
	r.in.FinishDDL()
	r.state, r.tables = r.in.State(), connector.AfterDDL(r.tables, ddl)
	name := ddl.Names()[0]
	r.tables[name].Table = r.in.stored[name]
}

func mayBePartial(p *Parsed) bool {
	return p.events[0].Op == record.Update || p.events[0].NewKey != nil || hasUnavailable(p.events[0].After)
}

// expect sends a message, and wants changes such as "+(1,a)", "-(1,NULL)" and "(1,a)>(2,a)".
func (r *rig) expect(m *message.Message, want string) []record.Change {
	r.t.Helper()
	rejected := len(r.bad)
	changes, err := r.take(r.parse(m))
	r.must(err)
	if len(r.bad) > rejected {
		r.t.Fatalf("%s was rejected: %v", m.Value, r.bad[rejected].Err)
	}
	var got []string
	for _, c := range changes {
		got = append(got, map[record.Op]string{
			record.Insert: "+" + showRow(c.After), record.Delete: "-" + showRow(c.Before), record.Update: showRow(c.Before) + ">" + showRow(c.After),
		}[c.Op])
	}
	if strings.Join(got, " ") != want {
		r.t.Fatalf("%s gave %s, want %s", m.Value, got, want)
	}
	return changes
}

func (r *rig) expectBad(m *message.Message, want string) *connector.BadMessage {
	r.t.Helper()
	rejected, declared := len(r.bad), len(r.declares)
	changes, err := r.take(r.parse(m))
	r.must(err)
	if len(changes) > 0 || len(r.bad) != rejected+1 || len(r.declares) != declared {
		r.t.Fatalf("%.200s gave %d changes, %d rejections and %d declarations", m.Value, len(changes), len(r.bad)-rejected, len(r.declares)-declared)
	}
	if got := r.bad[rejected].Err.Error(); !strings.Contains(got, want) {
		r.t.Fatalf("%.200s: %q lacks %q", m.Value, got, want)
	}
	return r.bad[rejected]
}

func (r *rig) expectStop(m *message.Message, want string) {
	r.t.Helper()
	if _, err := r.take(r.parse(m)); err == nil || !strings.Contains(err.Error(), want) {
		r.t.Fatalf("got %v, want %q", err, want)
	}
}

func (r *rig) expectSink(table, want string) {
	r.t.Helper()
	if got := showColumns(r.fake.tables[table]); got != want {
		r.t.Fatalf("the sink has %s\nwant         %s", got, want)
	}
}

var (
	plainJSON = connector.QueueOptions{Format: "json"}
	keyedJSON = connector.QueueOptions{Format: "json", Key: []string{"id"}}
	maxwell   = connector.QueueOptions{Format: "maxwell"}
)

func value(text string, headers ...message.Header) *message.Message {
	return &message.Message{Value: []byte(text), Headers: headers}
}

// event returns a Maxwell message of a table in shop. More holds further members.
func event(table, kind, data, more string, headers ...message.Header) *message.Message {
	return value(fmt.Sprintf(`{"database":"shop","table":%q,"type":%q,"data":%s%s}`, table, kind, data, more), headers...)
}

const byID = `,"primary_key_columns":["id"]`
