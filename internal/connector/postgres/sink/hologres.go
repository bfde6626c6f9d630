package sink

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"millrace/internal/connector"
	"millrace/internal/connector/postgres/conn"
	"millrace/internal/fault"
	"millrace/internal/lib/limit"
	"millrace/internal/record"
)

const (
	// streamMode makes COPY lock rows instead of the table, and replace existing rows that have the same key.
	streamMode = " WITH (stream_mode true, on_conflict update)"
	// hologresDigits is the maximum precision of a NUMERIC. hologresZonedScale is how many fractional digits a TIMESTAMPTZ
	// keeps.
	hologresDigits     = 38
	hologresZonedScale = 3
)

// hologres is a sink with no transactions. Every write sets rows by key, so it may be repeated, and a replay from any
// checkpoint converges. A checkpoint must be saved atomically, so it is stored outside Hologres.
type hologres struct {
	*Sink
	store connector.ClosableStore
}

func openHologres(ctx context.Context, s *Sink, config connector.SinkConfig) (connector.Sink, error) {
	s.Autocommit = true
	store, err := config.OpenStore(ctx, "hologres://"+s.server.Instance()+"/"+s.server.Schema)
	if err != nil {
		return connector.Sink{}, errors.Join(err, s.Close())
	}
	sink := s.abilities(&hologres{s, store})
	sink.Cascades = connector.NeedsCascades // a cascade that is repeated after a crash could change later rows
	return sink, nil
}

// enableFixedPlans lets writes by key bypass the planner and the table lock. An older server lacks some of the settings.
func enableFixedPlans(ctx context.Context, connection *pgconn.PgConn) error {
	for _, variant := range []string{"", "_for_multi_values", "_for_update", "_for_delete"} {
		err := connection.Exec(ctx, "SET hg_experimental_enable_fixed_dispatcher"+variant+" = on").Close()
		if err != nil && !conn.Is(err, conn.NoSuchObject) {
			return err
		}
	}
	return nil
}

// Close implements connector.Sink.
func (h *hologres) Close() error { return errors.Join(h.store.Close(), h.Sink.Close()) }

// Load implements connector.Store.
func (h *hologres) Load(ctx context.Context) (*connector.Checkpoint, error) { return h.store.Load(ctx) }

// Save implements connector.Store.
func (h *hologres) Save(ctx context.Context, update connector.Update) error {
	return h.store.Save(ctx, update)
}

// Forget implements connector.Store.
func (h *hologres) Forget(ctx context.Context) error { return h.store.Forget(ctx) }

// Acquire implements connector.Store. A write checks the epoch on the connection that it then uses. So once the epoch is
// raised and the old connections are gone, no write of the previous owner can arrive.
func (h *hologres) Acquire(ctx context.Context, previous int64) (int64, error) {
	epoch, err := h.store.Acquire(ctx, previous)
	if err != nil {
		return 0, err
	}
	if _, err := h.Sink.Acquire(ctx, 0); err != nil {
		return epoch, err
	}
	const others = "SELECT pid FROM pg_stat_activity WHERE datname = current_database() AND application_name LIKE $1 AND application_name <> $2"
	for {
		left, err := h.server.Query(ctx, others, h.pool.family+"%", h.pool.name)
		if len(left) == 0 {
			return epoch, h.server.Wrap("look for the last owner's connections", err)
		}
		if err := errors.Join(h.evict(ctx, others, h.pool.family+"%", h.pool.name), limit.Sleep(ctx, 10*time.Millisecond)); err != nil {
			return epoch, err
		}
	}
}

// Write rewrites ordered changes so that they are safe to repeat, and refuses changes that cannot be made safe.
func (h *hologres) Write(ctx context.Context, write *connector.Write) error {
	out := *write
	out.Changes, out.Cascades, out.Lenient = nil, nil, map[record.TableName]bool{}
	for _, change := range write.Changes {
		key := change.Table.Key()
		if problems := h.checkForHologres(change.Table); len(problems) > 0 {
			return problems[0]
		}
		out.Lenient[change.Table.TableName], change.Tentative = true, true
		keyed := change.Op == record.Insert || !slices.ContainsFunc(key, func(c int) bool { return !change.Before[c].Known() })
		moves := change.Op == record.Update && slices.ContainsFunc(key, func(c int) bool { return change.After[c].Known() && change.After[c] != change.Before[c] })
		edits := slices.ContainsFunc(change.After, func(v record.Value) bool { return v.Kind() == record.KindPatch })
		switch {
		case !keyed || edits || !change.After.Complete() && (moves || change.Op == record.Insert):
			return h.needsWholeRows("a change of " + change.Table.String() + " has a partial row image")
		case change.Op == record.Update && change.After.Complete():
			if moves {
				gone := change
				gone.Op, gone.After = record.Delete, nil
				out.Changes = append(out.Changes, gone)
			}
			change.Op, change.Before = record.Insert, nil
		}
		out.Changes = append(out.Changes, change)
	}
	return h.Sink.Write(ctx, &out)
}

func (h *hologres) needsWholeRows(what string) *fault.Problem {
	return fault.New(h.Where, "%s, which Hologres cannot apply a second time after a crash", what).
		WithFix("have the source log whole rows (binlog_row_image = FULL and binlog_row_value_options = '', or REPLICA IDENTITY FULL), " +
			"and import a table that has met such a change again with `millrace resync`")
}

// dropToRecreate is the way past a change that Hologres cannot make in place.
const dropToRecreate = "rename or drop the sink's table, and run again, so that it is created anew and imported"

// Apply alters a table in place only to add columns that start as NULL. Any other change is left to a reload.
func (h *hologres) Apply(ctx context.Context, change *record.DDL) error {
	if change.Kind != record.AlterTable {
		return h.Sink.Apply(ctx, change)
	}
	h.ForgetLayouts()
	var statements []string
	for _, step := range change.Changes {
		added, possible := h.dialect.addedColumns(step)
		if !possible || change.MovesRows {
			return connector.Recopy(fmt.Sprintf("Hologres cannot repeat this DDL: %.300s", change.SQL), change.Names()...)
		}
		if err := h.prepareFor(ctx, step.After); err != nil {
			return err
		}
		for _, column := range added {
			statements = append(statements, "ALTER TABLE "+h.dialect.Table(step.After.TableName)+" ADD COLUMN "+h.dialect.columnDefinition(step.After, column))
		}
	}
	return h.define(ctx, statements...)
}

func (d dialect) addedColumns(step record.TableChange) (added []*record.Column, possible bool) {
	before, after := step.Before, step.After
	if before == nil || after == nil || before.TableName != after.TableName || !step.KeepsRows() {
		return nil, false
	}
	for i := range after.Columns {
		column := &after.Columns[i]
		switch old := before.ColumnIndex(column.Name); {
		case step.Lineage != nil && step.Lineage[i] != old:
			return nil, false
		case old < 0 && column.Default == nil:
			added = append(added, column)
		case old < 0 || !reflect.DeepEqual(*column, before.Columns[old]):
			return nil, false
		}
	}
	return added, len(after.Columns) == len(before.Columns)+len(added)
}

// Check implements connector.Inspector.
func (h *hologres) Check(ctx context.Context, plan connector.Plan) (problems []*fault.Problem) {
	if _, err := h.server.Query(ctx, "SELECT hg_version()"); conn.Is(err, conn.NoSuchFunction) {
		return append(problems, fault.New(h.Where, "the server is not Hologres").WithFix("begin sink.url with postgres://"))
	}
	if plan.PartialImages {
		problems = append(problems, h.needsWholeRows("the source logs partial row images"))
	}
	return append(problems, h.Sink.Check(ctx, plan)...)
}

// checkForHologres reports a table whose changes must be applied exactly once, since that requires transactions.
func (s *Sink) checkForHologres(table *record.Table) (problems []*fault.Problem) {
	if key := table.KeyIndex(); key == nil || key.Unheld {
		problems = append(problems, fault.New(s.Where, "%s has no key, so that on Hologres a crash would double its rows", table).
			WithFix("give the table a primary key, or exclude it"))
	}
	return problems
}

// tableProperties returns the calls that belong in the transaction that creates a table.
func (d dialect) tableProperties(table *record.Table) (calls []string) {
	var columns []string
	for _, c := range table.Key() {
		columns = append(columns, quotedName(&table.Columns[c]))
	}
	for _, property := range [][2]string{{"orientation", "row,column"}, {"distribution_key", strings.Join(columns, ",")}} {
		calls = append(calls, "CALL set_table_property("+join([]string{d.Table(table.TableName), property[0], property[1]}, conn.Literal)+")")
	}
	return calls
}

// hologresType maps a column to a type that Hologres supports, and for a key column to one that it allows in a key. Other
// columns become text, which loses nothing.
func hologresType(table *record.Table, column *record.Column) string {
	native, key := nativeType(column), isKey(table, column)
	switch column.Type {
	case record.TypeInt, record.TypeYear, record.TypeDecimal, record.TypeFloat, record.TypeDouble:
		whole := native == "smallint" || native == "integer" || native == "bigint"
		if column.Foreign == "boolean" || column.Foreign == "money" && column.Type == record.TypeDecimal {
			return column.Foreign
		} else if key && !whole || native == "numeric" || column.Foreign == "numeric" || column.Type == record.TypeDecimal && column.Length > hologresDigits {
			return "text"
		}
		return native
	case record.TypeTimestamp, record.TypeDateTime:
		if column.Type == record.TypeTimestamp && column.Scale <= hologresZonedScale {
			return "timestamp with time zone"
		}
		return "timestamp without time zone"
	case record.TypeBoolean, record.TypeDate, record.TypeBinary, record.TypeGeometry:
		return native
	default:
		return "text"
	}
}
