package taskfile

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"millrace/internal/connector"
)

const lake = "sink:\n  url: parquet:lake\n"

func TestPartitionBy(t *testing.T) {
	want := []connector.PartitionField{
		{Name: "region", Column: "region"},
		{Name: "paid_month", Column: "paid", Unit: "month"},
		{Name: "ds", Column: "created at", Unit: "day"},
		{Name: "hour", Column: connector.EventTime, Unit: "hour"},
	}
	const levels = "region, MONTH(paid), ds = day( created at ), hour(_execute_time_)"
	for _, value := range []string{" " + levels, " [" + levels + "]", "\n    - " + strings.ReplaceAll(levels, ", ", "\n    - ")} {
		got := loadQueues(t, file(t, minimal+lake+"  partitionBy:"+value)).Sink.Warehouse.PartitionBy
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("%q:\n%s", value, diff)
		}
	}
}

func TestPlainRowsFollowTheSource(t *testing.T) {
	for given, want := range map[string]bool{
		"source.url=mysql://h/shop":                               false,
		"source.url=kafka://h/t":                                  false,
		"source.url=kafka://h/t sink.changeLog=false":             true,
		"source.url=kafka://h/t?format=json":                      true,
		"source.url=kafka://h/t?format=json sink.changeLog=true":  false,
		"source.url=loghub://id:key@h/p/l":                        true,
		"source.url=loghub://id:key@h/p/l source.format=canal":    false,
		"source.url=datahub://id:key@h/p/t":                       true,
		"source.url=datahub://id:key@h/p/t source.format=maxwell": false,
	} {
		spec := loadQueues(t, Input{Overrides: flags(append(strings.Fields(given), "sink.url=maxcompute://id:key@h/api/p")...)})
		if got := spec.Sink.Warehouse.PlainRows; got != want {
			t.Errorf("%s: plain rows %v", given, got)
		}
	}
}

func TestADatabaseWithNoChangeLogKeepsCurrentRows(t *testing.T) {
	for given, want := range map[string]connector.WarehouseOptions{
		"": {}, "sink.changeLog=false": {CurrentRows: true}, "sink.changeLog=true": {ChangeLogChosen: true},
	} {
		overrides := append(strings.Fields(given), "source.url=mysql://h/shop", "sink.url=maxcompute://id:key@h/api/p")
		got := loadQueues(t, Input{Overrides: flags(overrides...)}).Sink.Warehouse
		if got.PlainRows || got.CurrentRows != want.CurrentRows || got.ChangeLogChosen != want.ChangeLogChosen {
			t.Errorf("%s: got %+v", given, got)
		}
	}
}

func TestARelativeFolderStartsWhereTheTaskFirstRan(t *testing.T) {
	input := file(t, minimal+lake)
	input.Dir = "/srv"
	if got := loadQueues(t, input).Sink.URL; got != "parquet:/srv/lake" {
		t.Error(got)
	}
}

func TestWarehouseProblems(t *testing.T) {
	const by = minimal + lake + "  partitionBy: "
	for _, c := range []struct{ text, want string }{
		{minimal + "sink.partitionBy: region", ":3: sink.partitionBy is about a warehouse's tables, and sink.url is a database (sqlite)"},
		{minimal + "sink: {url: kafka://h/t, changeLog: true}", "sink.changeLog is about a warehouse's tables, and sink.url is a queue (kafka)"},
		{minimal + lake + "  format: json", ":5: sink.format is about a queue's messages, and sink.url is a warehouse (parquet)"},
		{minimal + lake + "  changeLog: false\nmode: full", ":5: sink.changeLog is false, and source.url is a database (mysql)"},
		{minimal + lake + "  changeLog: maybe", ":5: sink.changeLog must be true or false"},
		{by + "[]", ":5: sink.partitionBy names no column"},
		{by + "[a, _execute_time_]", "the event time with no unit in its item 2"},
		{by + "week(ts)", "a unit other than year or month or day or hour"},
		{by + "day(ts", "neither a column nor a part of a time"},
		{by + "day( )", "neither a column nor a part of a time"},
		{by + "r=region", "neither a column nor a part of a time"},
		{by + "../x=day(ts)", "a name that is not"},
		{by + "=day(ts)", "a name that is not"},
		{by + "[Day, day(_execute_time_)]", `has the name "Day" twice`},
	} {
		if _, err := Load(file(t, c.text), withQueues); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%q:\ngot  %v\nwant %s", c.text, err, c.want)
		}
	}
}
