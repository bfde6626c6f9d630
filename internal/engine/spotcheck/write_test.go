package spotcheck

import (
	"context"
	"testing"

	"millrace/internal/connector"
	"millrace/internal/record"
)

// discard is a sink that takes no time, and stores every value as it is.
type discard struct {
	connector.Writer
	connector.Auditor
	connector.Browser
}

func (discard) Write(context.Context, *connector.Write) error { return nil }

func (d discard) Audit(context.Context, *record.Table) (connector.Copy, []string, error) {
	return d, nil, nil
}

func (discard) AsStored(_ int, value record.Value) record.Value { return value }

// BenchmarkWrite measures what the stage adds to a write of 1,000 rows.
func BenchmarkWrite(b *testing.B) {
	var sink connector.Sink
	sink.Writer, sink.Auditor, sink.DryRuns = discard{}, discard{}, true
	_, stage := Wrap(sink, func(name record.TableName) record.TableName { return name })
	stage.Begin()
	rows := connector.Rows{Table: &record.Table{
		Columns: []record.Column{{Name: "id"}, {Name: "text"}}, Indexes: []record.Index{{Primary: true, Parts: []record.IndexPart{{Column: "id"}}}},
	}}
	for id := range int64(1000) {
		rows.Rows = append(rows.Rows, record.Row{record.Int(id), record.String("some text")})
	}
	write := &connector.Write{Upserts: []connector.Rows{rows}}
	for b.Loop() {
		if err := stage.Write(b.Context(), write); err != nil {
			b.Fatal(err)
		}
	}
}
