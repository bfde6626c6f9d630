package jsonrows

import (
	"testing"

	"millrace/internal/format"
	"millrace/internal/format/formattest"
	"millrace/internal/record"
)

func TestSMTSuite(t *testing.T) {
	formattest.Run(t, NewSMT(format.Options{}), formattest.Traits{RowsOnly: true, WholeDeletes: true, SilentTruncate: true})
}

func FuzzDecodeSMT(f *testing.F) { formattest.Fuzz(f, NewSMT(format.Options{})) }

func TestSMTOfOMS(t *testing.T) {
	formattest.Reads(t, NewSMT(format.Options{}), []formattest.Case{
		{Name: "row", Value: `{"b":"6A6B","d":19311,"n":"1241.41","__deleted":"false"}`,
			Types: map[string]string{"b": "blob", "d": "date", "n": "decimal(9,2)"}, Want: `insert . [] {b="jk" d="2022-11-15" n="1241.41"}`},
		{Name: "delete", Key: `{"id":1}`, Value: `{"id":1,"a":2,"__deleted":"true"}`, Want: `delete . [id] {id=1 a=2}`},
		{Name: "plain row", Value: `{"id":1}`, Want: "error: plain rows take the format json"},
	})
}

func TestSMTLosesAColumnWithItsMarkersName(t *testing.T) {
	table := &record.Table{Columns: []record.Column{formattest.Column("id", "int"), formattest.Column(deletedMember, "int")}}
	var out format.Buffer
	NewSMT(format.Options{}).Encoder(table).Imported(&out, record.Row{record.Int(1), record.Int(2)}, nil)
	if value := string(out.Messages[0].Value); value != `{"id":1,"__deleted":"false"}` || len(out.Losses) != 1 {
		t.Errorf("got %s, with the losses %v", value, out.Losses)
	}
}
