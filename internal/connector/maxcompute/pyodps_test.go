package maxcompute

import (
	"encoding/hex"
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"millrace/internal/connector"
	"millrace/internal/connector/kit/warehousesink"
	"millrace/internal/connector/maxcompute/client"
	double "millrace/internal/connector/maxcompute/maxcomputetest"
	"millrace/internal/record"
	"millrace/internal/settings"
	"millrace/internal/test/testserver"
)

// pyodps has two writers. The compiled one spends ten bytes on a checksum whose top bit is set, and the one in
// Python rounds a time before 1970 the wrong way. So the second judges the bytes, and the first such fractions.
func TestAgreesWithPyODPS(t *testing.T) {
	t.Parallel()
	t.Run("compiled", func(t *testing.T) { exchangeWithPyODPS(t, "c", ".999999") })
	t.Run("python", func(t *testing.T) {
		bodies := exchangeWithPyODPS(t, "py", "")
		equal(t, bodies, [][]byte{bodies[0], bodies[0], bodies[0], bodies[0]})
	})
}

// exchangeWithPyODPS has each side write the same rows through both tunnels, and returns the four record streams.
func exchangeWithPyODPS(t *testing.T, mode, earlyFraction string) [][]byte {
	const definition = " (a TINYINT, b SMALLINT, c INT, d BIGINT, e BOOLEAN, f FLOAT, g DOUBLE, h DECIMAL(38,4), i STRING, j VARCHAR(9)," +
		" k BINARY, l DATE, m DATETIME, n TIMESTAMP, o TIMESTAMP_NTZ) PARTITIONED BY (place STRING)"
	layout := layoutOf("ours")
	for i, kind := range strings.Fields("int int int int int float double decimal text text binary date datetime timestamp datetime") {
		layout.Columns = append(layout.Columns, record.Column{Name: string(rune('a' + i)), Type: record.Type(kind)})
	}
	layout.Partition = []warehousesink.Field{{Name: "place", Column: -1}}
	rows := [][]any{
		{-128, -32768, math.MinInt32, math.MinInt64 + 1, false, -1.5, -0.1, "-0.0001", "", "", "", "1000-01-01",
			"1969-12-31 23:59:59", "1969-12-31 23:59:59" + earlyFraction, "1900-01-01 00:00:00" + earlyFraction},
		{127, 32767, math.MaxInt32, math.MaxInt64, true, 0.25, 1e300, "1234567890123456789012345678901234.5678", strings.Repeat("水🦦\x00", 9000),
			"九个字", "00ff80", "9999-12-31", "2026-01-31 12:00:00.250000", "2038-01-19 03:14:08.123456", "2200-12-31 23:59:59.500000"},
		make([]any, len(layout.Columns)),
	}
	var ours []record.Row
	for _, row := range rows {
		var values record.Row
		for i, value := range row {
			values = append(values, valueOf(t, &layout.Columns[i], value))
		}
		ours = append(ours, values)
	}
	part := partOf([]warehousesink.Value{{Text: "a b/é#1+:@"}}, ours...)
	const partition = "place=a b$2F$C3$A9#1$2B:@"

	r := newRig(t)
	r.server.Exec("CREATE TABLE ours" + definition)
	r.write(r.open(layout), part)
	signedV4, err := dial(t, r.server.URL("region="+double.Region), nil, streaming, func(_ *settings.Values, c *client.Config) { c.Compression = client.Zstd })
	must(t, err)
	other := &rig{signedV4, t, r.server}
	other.write(other.open(layout), part)

	var read struct {
		Rows       json.RawMessage
		Partitions []string
		Version    string
	}
	testserver.Python(t, "testdata/official.py", map[string]any{
		"host": r.server.Host(), "tunnelHost": r.server.TunnelHost(), "project": double.Project, "region": double.Region,
		"id": double.ID, "temporaryId": double.TemporaryID, "secret": double.Secret, "token": double.Token,
		"statement": "CREATE TABLE theirs" + definition, "partition": partition, "rows": rows, "mode": mode,
	}, &read)

	written, err := json.Marshal(append(rows, rows...))
	must(t, err)
	equal(t, exactJSON(t, read.Rows), exactJSON(t, written))
	equal(t, read.Partitions, []string{strings.Replace(partition, "=", "='", 1) + "'"})
	equal(t, read.Version, "1")
	equal(t, r.server.Rows("theirs"), r.server.Rows("ours"))
	bodies := r.server.Bodies()

	layout.Source.Name = "theirs"
	content, err := r.Content(t.Context(), layout.Source)
	must(t, err)
	equal(t, content, connector.HasRows)
	r.write(r.open(layout), part)
	equal(t, len(r.server.Rows("theirs")), 3*len(rows))
	return bodies
}

func valueOf(t *testing.T, column *record.Column, value any) record.Value {
	switch value := value.(type) {
	case int:
		return record.Int(int64(value))
	case bool:
		return record.Int(map[bool]int64{true: 1}[value])
	case float64:
		return record.Float(value)
	case string:
		if column.Type != record.TypeBinary {
			return record.String(value)
		}
		bytes, err := hex.DecodeString(value)
		must(t, err)
		return record.Borrow(bytes)
	default:
		return record.Null()
	}
}

func exactJSON(t *testing.T, text []byte) (value any) {
	decoder := json.NewDecoder(strings.NewReader(string(text)))
	decoder.UseNumber()
	must(t, decoder.Decode(&value))
	return value
}

// The mock server refuses a record in the wrong bucket, so its hashes are checked against pyodps's, and ours against its own.
// pyodps hashes a DECIMAL of scale 0 as if the scale were 18, unlike the Java SDK, so that type is left out.
func TestUpsertsAgreeWithPyODPS(t *testing.T) {
	t.Parallel()
	const definition = " (a TINYINT NOT NULL, b BIGINT NOT NULL, c BOOLEAN NOT NULL, d FLOAT NOT NULL, e DOUBLE NOT NULL," +
		" f DECIMAL(38,4) NOT NULL, g DECIMAL(18,2) NOT NULL, h STRING NOT NULL, i VARCHAR(9) NOT NULL, j BINARY NOT NULL," +
		" k DATE NOT NULL, l DATETIME NOT NULL, m TIMESTAMP NOT NULL, n STRING, PRIMARY KEY (a, b, c, d, e, f, g, h, i, j, k, l, m))" +
		" TBLPROPERTIES ('transactional'='true', 'write.bucket.num'='251')"
	layout := layoutOf("")
	layout.CurrentRows = true
	for i, kind := range strings.Fields("int int int float double decimal decimal text text binary date datetime timestamp text") {
		layout.Columns, layout.Key = append(layout.Columns, record.Column{Name: string(rune('a' + i)), Type: record.Type(kind)}), append(layout.Key, i)
	}
	layout.Key = layout.Key[:len(layout.Key)-1]
	var rows [][]any
	for n := range 4 {
		rows = append(rows,
			[]any{-n, math.MinInt64 + 1, false, -1.5, -0.1, "-1234567890123456789012345678.0001", "-0.05", "", "é", "00ff80", "1900-01-01",
				"1969-12-31 23:59:59", "1969-12-31 23:59:59", nil},
			[]any{n, math.MaxInt64, true, 0.25, 1e300, "1234567890123456789012345678901234.5678", "12.5", "水🦦 and more", "九个字", "", "9999-12-31",
				"2026-01-31 12:00:00.250000", "2038-01-19 03:14:08.123456", "note"})
	}
	var ours []record.Row
	for _, row := range rows {
		var values record.Row
		for i, value := range row {
			values = append(values, valueOf(t, &layout.Columns[i], value))
		}
		ours = append(ours, append(values, upserted))
	}
	ours = append(ours, append(slices.Clone(ours[0][:len(layout.Columns)]), deleted))

	r := newRig(t)
	for _, name := range []string{"ours", "theirs", "ours_legacy", "theirs_legacy"} {
		r.server.Exec("CREATE TABLE " + name + definition)
		if strings.HasSuffix(name, "legacy") {
			r.server.UseLegacyHasher(name)
		}
	}
	var read struct{ PrimaryKey []string }
	testserver.Python(t, "testdata/official.py", map[string]any{
		"host": r.server.Host(), "tunnelHost": r.server.TunnelHost(), "project": double.Project, "id": double.ID, "secret": double.Secret,
		"upsertInto": []string{"theirs", "theirs_legacy"}, "rows": rows, "mode": "py",
	}, &read)
	equal(t, len(read.PrimaryKey), len(layout.Key))
	sorted := func(name string) []double.Row {
		return slices.SortedFunc(slices.Values(r.server.Rows(name)), func(a, b double.Row) int { return strings.Compare(fmt.Sprint(a), fmt.Sprint(b)) })
	}
	for _, suffix := range []string{"", "_legacy"} {
		layout.Source.Name = "ours" + suffix
		r.write(r.open(layout), partOf(nil, ours...))
		equal(t, len(sorted("ours"+suffix)), len(rows)-1)
		equal(t, sorted("ours"+suffix), sorted("theirs"+suffix))
	}
}

func TestPyODPSFindsQueuedRemovals(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.server.StartEndlessJob("report")
	for _, name := range []string{"a", "b"} {
		run, err := dial(t, r.server.URL(), nil)
		must(t, err)
		r.server.Inject(double.Poll, double.Denied)
		says(t, run.client.DropTable(t.Context(), name), "NoPermission")
	}
	var statements []string
	testserver.Python(t, "testdata/official.py", map[string]any{
		"host": r.server.Host(), "tunnelHost": r.server.TunnelHost(), "project": double.Project, "id": double.ID, "secret": double.Secret,
		"jobName": "millrace_removal", "mode": "py",
	}, &statements)
	slices.Sort(statements)
	equal(t, statements, []string{"DROP TABLE IF EXISTS `a`;", "DROP TABLE IF EXISTS `b`;"})
}
