package maxcompute

import (
	"errors"
	"fmt"
	"math"
	"net/url"
	"strings"
	"testing"

	"millrace/internal/connector/kit/warehousesink"
	"millrace/internal/connector/maxcompute/client"
	double "millrace/internal/connector/maxcompute/maxcomputetest"
	"millrace/internal/fault"
	"millrace/internal/record"
	"millrace/internal/settings"
)

func decimalOf(length, scale int) record.Column {
	return record.Column{Type: record.TypeDecimal, Length: length, Scale: scale}
}

func TestValues(t *testing.T) {
	t.Parallel()
	type column = record.Column
	text, large := record.String, strings.Repeat("水", client.MaxField/3+1)
	date, datetime := column{Type: record.TypeDate}, column{Type: record.TypeDateTime, Scale: 6}
	const created, existing = false, true
	const whole, lossy, noDate, refused = 0, 1, 2, 3
	strict := newRig(t)
	converting, err := dial(t, strict.server.URL(), nil, func(v *settings.Values, _ *client.Config) { v.FailOnLossyValue = false })
	must(t, err)
	for i, c := range []struct {
		column  column
		value   record.Value
		exists  bool
		kind    string
		want    any
		outcome int
	}{
		{column{Type: record.TypeInt, Native: "int", Unsigned: true}, record.Uint(math.MaxUint32), created, "bigint", int64(math.MaxUint32), whole},
		{column{Type: record.TypeInt, Native: "bigint", Unsigned: true}, record.Uint(math.MaxUint64), created, "decimal(38,0)", "18446744073709551615", whole},
		{idColumn, record.Int(math.MinInt64), created, "bigint", nil, lossy},
		{column{Type: record.TypeBit, Length: 63}, record.Uint(math.MaxInt64), created, "bigint", int64(math.MaxInt64), whole},
		{column{Type: record.TypeBit, Length: 64}, record.Uint(1 << 63), created, "decimal(38,0)", "9223372036854775808", whole},
		{column{Type: record.TypeYear}, record.Uint(2155), created, "bigint", int64(2155), whole},
		{column{Type: record.TypeFloat}, record.Float(float64(float32(0.1))), created, "float", float64(float32(0.1)), whole},
		{column{Type: record.TypeDouble}, record.Float(math.Inf(-1)), created, "double", math.Inf(-1), whole},
		{decimalOf(10, 2), text("-12.50"), created, "decimal(38,2)", "-12.50", whole},
		{decimalOf(10, 2), text("NaN"), created, "decimal(38,2)", nil, lossy},
		{decimalOf(36, 1), text("1.5"), created, "string", "1.5", whole},
		{decimalOf(20, 19), text("0.1234567890123456789"), created, "string", "0.1234567890123456789", whole},
		{date, text("0001-01-01"), created, "date", "0001-01-01", whole},
		{date, text("2026-02-30"), created, "date", nil, lossy},
		{datetime, text("1969-12-31 23:59:59.000001"), created, "timestamp_ntz", "1969-12-31 23:59:59.000001", whole},
		{column{Type: record.TypeTimestamp}, text("0000-00-00 00:00:00"), created, "timestamp", nil, noDate},
		{column{Type: record.TypeTime}, text("-838:59:59"), created, "string", "-838:59:59", whole},
		{column{Type: record.TypeText, Charset: "latin1"}, text("caf\xe9"), created, "string", "café", whole},
		{column{Type: record.TypeText, Charset: "gbk"}, text("a\x81"), created, "string", nil, lossy},
		{textColumn, text("a\xffb"), created, "string", "a\uFFFDb", lossy},
		{textColumn, text(large), created, "string", large[:len(large)-3], lossy},
		{column{Type: record.TypeBinary}, text("\x00\xff"), created, "binary", "\x00\xff", whole},
		{column{Type: record.TypeEnum, Labels: []string{"a", "b"}}, record.Uint(2), created, "string", "b", whole},
		{column{Type: record.TypeSet, Labels: []string{"a", "b", "c"}}, record.Uint(5), created, "string", "a,c", whole},
		{column{Type: record.TypeJSON}, text(`{"a": 1.10}`), created, "string", `{"a": 1.10}`, whole},
		{column{Type: record.TypeBoolean}, record.Int(1), created, "boolean", true, whole},
		{column{Type: record.TypeTimeOfDay}, text("24:00:00"), created, "string", "24:00:00", whole},
		{column{Type: record.TypeArray}, text("[[1], [null]]"), created, "string", "[[1], [null]]", whole},
		{decimalOf(0, 0), text("-Infinity"), created, "string", "-Infinity", whole},
		// A PostgreSQL table that was stored at format 1 has its booleans as integers.
		{column{Type: record.TypeInt, Native: "tinyint", Foreign: "boolean"}, record.Int(1), created, "bigint", int64(1), whole},

		{column{Type: record.TypeBoolean}, record.Int(1), existing, "bigint", int64(1), whole},
		{column{Type: record.TypeArray}, text("[1]"), existing, "json", "[1]", whole},
		{column{Type: record.TypeOpaque, Foreign: "oid"}, text("7"), existing, "bigint", int64(7), whole},
		{decimalOf(0, 0), text("-Infinity"), existing, "decimal(38,2)", nil, lossy},
		{idColumn, record.Int(127), existing, "tinyint", int64(127), whole},
		{idColumn, record.Int(128), existing, "tinyint", nil, refused},
		{idColumn, record.Int(1), existing, "boolean", true, whole},
		{idColumn, record.Int(7), existing, "string", "7", whole},
		{idColumn, record.Int(1<<53 + 1), existing, "double", float64(1 << 53), lossy},
		{idColumn, record.Null(), existing, "bigint not null", nil, refused},
		{decimalOf(37, 2), text("10.00"), existing, "bigint", int64(10), whole},
		{decimalOf(37, 2), text("10.50"), existing, "bigint", nil, refused},
		{decimalOf(37, 2), text("10.10"), existing, "double", 10.1, whole},
		{decimalOf(37, 2), text("10.50"), existing, "decimal(3,1)", "10.5", whole},
		{decimalOf(37, 2), text("10.25"), existing, "decimal(3,1)", nil, refused},
		{decimalOf(37, 2), text("100.00"), existing, "decimal(3,1)", nil, refused},
		{textColumn, text("1e999999999"), existing, "decimal(3,1)", nil, refused},
		{textColumn, text("水水"), existing, "varchar(2)", "水水", whole},
		{textColumn, text("abc"), existing, "varchar(2)", nil, refused},
		{textColumn, text("{"), existing, "json", nil, refused},
		{textColumn, text("2026-01-31T08:00:00+08:00"), existing, "datetime", "2026-01-31 00:00:00", whole},
		{textColumn, text("soon"), existing, "datetime", nil, refused},
		{datetime, text("2026-01-31 00:00:00.001500"), existing, "datetime", "2026-01-31 00:00:00.001", lossy},
		{datetime, text("2026-01-31 00:00:01.000000"), existing, "date", nil, refused},
	} {
		t.Run(fmt.Sprint(i, " ", c.kind), func(t *testing.T) {
			r, name, row := &rig{converting, t, strict.server}, fmt.Sprint("t", i), record.Row{c.value}
			c.column.Name = "v"
			if c.exists {
				r.server.Exec(fmt.Sprintf("CREATE TABLE %s (v %s)", name, c.kind))
			}
			layout := layoutOf(name, c.column)
			table, before := r.open(layout), r.Metrics.LossyValues.Load()
			equal(t, fault.IsBadRow((&rig{strict.target, t, r.server}).open(layout).Vet(row, nil)), c.outcome == lossy || c.outcome == refused)
			keyed := *layout
			keyed.Key = []int{0}
			equal(t, fault.IsBadRow(r.open(&keyed).Vet(row, nil)), c.outcome != whole)
			if c.outcome == refused {
				says(t, table.Vet(row, nil), "column v", "ALTER TABLE")
				return
			}
			r.write(table, partOf(nil, row))
			equal(t, r.server.Definition(name), "v "+c.kind)
			equal(t, r.server.Rows(name)[0]["v"], c.want)
			equal(t, r.Metrics.LossyValues.Load()-before, int64(min(c.outcome, 1)))
		})
	}
}

func TestPartitionValuesComeBack(t *testing.T) {
	t.Parallel()
	eachTunnel(t, func(t *testing.T, r *rig) {
		table := r.open(byNote())
		values := []string{"2026-01-31", "", " ", " a b ", "..", "../../x", "a,b=c", `'"\`, "$NULL", "$EMPTY", "$24", "100%+&", "水\x00\n", strings.Repeat("x", 255)}
		for i, value := range values {
			r.write(table, numbered(value, i, 1))
		}
		r.write(table, partOf([]warehousesink.Value{{Null: true}}, record.Row{record.Int(int64(len(values))), record.Null()}))
		r.expectOnce(len(values) + 1)
		for _, row := range r.server.Rows("item") {
			id, stored := int(row["id"].(int64)), row["note"].(string)
			switch stored {
			case "$NULL":
				equal(t, id, len(values))
			case "$EMPTY":
				equal(t, values[id], "")
			default:
				decoded, err := url.QueryUnescape(strings.ReplaceAll(stored, "$", "%"))
				must(t, err)
				equal(t, decoded, values[id])
			}
		}
		for _, value := range []string{strings.Repeat("x", 256), strings.Repeat("水", 29)} {
			err := table.Vet(record.Row{record.Int(0), record.String(value)}, []warehousesink.Value{{Text: value}})
			says(t, err, "note", "255")
			equal(t, fault.IsBadRow(err), true)
		}
	})
}

func TestIntegerPartitionKey(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.server.Exec("CREATE TABLE item (other STRING, id INT) PARTITIONED BY (note TINYINT)")
	table := r.open(byNote())
	r.write(table, numbered("-7", 1, 1))
	equal(t, r.server.Rows("item"), []double.Row{{"id": int64(1), "note": "-7"}})
	for _, value := range []warehousesink.Value{{Null: true}, {Text: "07"}, {Text: "128"}, {Text: "x"}} {
		equal(t, fault.IsBadRow(table.Vet(record.Row{record.Int(1), record.Null()}, []warehousesink.Value{value})), true)
	}
}

func TestBooleanInAnIntegerPartitionKey(t *testing.T) {
	t.Parallel()
	r, layout := newRig(t), byNote()
	r.server.Exec("CREATE TABLE item (id INT) PARTITIONED BY (note TINYINT)")
	layout.Columns[1] = record.Column{Name: "note", Type: record.TypeBoolean}
	r.write(r.open(layout), partOf([]warehousesink.Value{{Text: "true"}}, record.Row{record.Int(7), record.Int(1)}))
	equal(t, r.server.Rows("item"), []double.Row{{"id": int64(7), "note": "1"}})
}

func TestNamesStayNames(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	named := func(names ...string) (columns []record.Column) {
		for _, name := range names {
			columns = append(columns, record.Column{Name: name, Type: record.TypeText})
		}
		return columns
	}
	r.open(layoutOf("1st`; DROP TABLE x", named("Select", "a` STRING, `b", "价格")...))
	equal(t, r.server.Definition("t_1st___drop_table_x"), "select string, a__string___b string, 价格 string")
	r.manyDatabases = true
	equal(t, r.Name(record.TableName{DB: "Shop", Name: "order.v1"}), "shop_order_v1")
}

func TestColumnsAreAddedAndWidened(t *testing.T) {
	t.Parallel()
	eachTunnel(t, func(t *testing.T, r *rig) {
		price := record.Column{Name: "price", Type: record.TypeInt, Native: "smallint"}
		first := r.open(layoutOf("item", idColumn, price))
		r.write(first, partOf(nil, record.Row{record.Int(0), record.Int(1)}))
		price.Native = "bigint"
		r.write(r.open(layoutOf("item", textColumn, price, idColumn)), partOf(nil, record.Row{record.String("a"), record.Int(1 << 40), record.Int(1)}))
		r.write(first, partOf(nil, record.Row{record.Int(2), record.Null()}))

		price.Type, price.Length, price.Scale = record.TypeDecimal, 36, 1
		widest, row := layoutOf("item", idColumn, price), record.Row{record.Int(3), record.String("1.5")}
		problem, _ := errors.AsType[*fault.Problem](r.open(widest).Vet(row, nil))
		statement, _, _ := strings.Cut(problem.Fix, ";")
		r.server.Exec(statement)
		r.write(r.open(widest), partOf(nil, row))
		equal(t, r.server.Rows("item"), []double.Row{
			{"id": int64(0), "price_old": int64(1)}, {"id": int64(1), "price_old": int64(1 << 40), "note": "a"},
			{"id": int64(2)}, {"id": int64(3), "price": "1.5"},
		})
	})
}

func TestCheck(t *testing.T) {
	t.Parallel()
	many := layoutOf("item")
	for i := range maxColumns + 1 {
		many.Columns = append(many.Columns, record.Column{Name: fmt.Sprint("c", i), Type: record.TypeInt})
	}
	onlyKeys := layoutOf("item", textColumn)
	onlyKeys.Partition = []warehousesink.Field{{Name: "note"}}
	for _, c := range []struct {
		table   string
		layout  *warehousesink.Layout
		words   string
		warning bool
	}{
		{"", many, "1201 columns", false},
		{"", onlyKeys, "would be a partition key", false},
		{"", layoutOf(strings.Repeat("x", 129), idColumn), "128 bytes", false},
		{"", layoutOf("item", record.Column{Name: "a-b", Type: record.TypeInt}, record.Column{Name: "A_b", Type: record.TypeInt}), "named a_b", false},
		{"(id BIGINT)", byNote(), "keys are [], and sink.partitionBy gives [note]", false},
		{"(id BIGINT) PARTITIONED BY (note CHAR(9))", byNote(), "note is CHAR(9)", false},
		{"(id DATE) PARTITIONED BY (note STRING)", byNote(), "cannot hold", false},
		{"(id INT) PARTITIONED BY (note STRING)", byNote(), "narrower", true},
		{"(id BIGINT, more INT NOT NULL) PARTITIONED BY (note STRING)", byNote(), "more is NOT NULL", false},
		{"(id BIGINT NOT NULL, PRIMARY KEY (id))" + transactional, byNote(), "Delta table", false},
		{"(id BIGINT) PARTITIONED BY (note STRING) RANGE CLUSTERED BY (id)", byNote(), "clustered table", false},
	} {
		r := newRig(t)
		if c.table != "" {
			r.server.Exec("CREATE TABLE item " + c.table)
		}
		problems := r.Check(t.Context(), []*warehousesink.Layout{c.layout})
		if len(problems) != 1 || problems[0].Fix == "" || problems[0].Warning != c.warning {
			t.Fatalf("%s: got %v", c.words, problems)
		}
		says(t, problems[0], c.words)
		_, err := r.Open(t.Context(), c.layout)
		equal(t, err == nil, c.warning)
		equal(t, r.server.Calls(double.Submit), 0)
	}
}

func TestFailedStatementGivesItsReason(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	err := r.client.AddColumns(t.Context(), "absent", []client.Column{{Name: "a", Type: client.Type{Kind: client.String}}})
	says(t, r.client.Explain("add columns", err), "there is no table absent", "instance")
}
