package connectortest_test

import (
	"encoding/hex"
	"fmt"
	"path/filepath"
	"testing"

	"millrace/internal/connector"
	"millrace/internal/connector/parquet"
	"millrace/internal/record"
	"millrace/internal/test/connectortest"
	"millrace/internal/test/testserver"
)

func TestParquetSink(t *testing.T) {
	connectortest.TestSink(t, func(t *testing.T) connectortest.Sink {
		root := t.TempDir()
		return connectortest.Sink{
			Open: parquet.Open,
			Config: connector.SinkConfig{URL: "parquet:" + root, SpoolDir: t.TempDir(), Warehouse: connector.WarehouseOptions{
				PartitionBy: []connector.PartitionField{{Name: "day", Column: connector.EventTime, Unit: "day"}},
			}},
			Read: func(t *testing.T, table *record.Table) connectortest.Content {
				return replayParquet(t, table, filepath.Join(root, table.Name, "day=*", "*.parquet"))
			},
		}
	})
}

func TestParquetSinkOnS3(t *testing.T) {
	server := testserver.SharedSeaweedFS(t)
	connectortest.TestSink(t, func(t *testing.T) connectortest.Sink {
		prefix := server.NewPrefix()
		return connectortest.Sink{
			Open:   parquet.Open,
			Config: connector.SinkConfig{URL: "parquet:" + testserver.S3URL(server.FlakyEndpoint(t), prefix), SpoolDir: t.TempDir()},
			Read: func(t *testing.T, table *record.Table) connectortest.Content {
				return replayParquet(t, table, filepath.Join(server.Download(t, prefix, ".parquet"), table.Name, "*.parquet"))
			},
		}
	})
}

// replayParquet reads a change log with DuckDB, and returns the table's current state.
func replayParquet(t *testing.T, table *record.Table, glob string) connectortest.Content {
	files, err := filepath.Glob(glob)
	must(t, err)
	if len(files) == 0 { // DuckDB refuses a glob that matches nothing
		return connectortest.Content{}
	}
	selected := "_operation_type_, _after_image_"
	var binary []string
	for _, column := range table.Columns {
		expression := "%s::VARCHAR AS %[1]s"
		if column.Type == record.TypeBinary || column.Type == record.TypeGeometry {
			expression, binary = "hex(%s) AS %[1]s", append(binary, column.Name)
		}
		selected += ", " + fmt.Sprintf(expression, column.Name)
	}
	log := testserver.DuckDB(t, "SELECT "+selected+" FROM read_parquet('"+glob+"') ORDER BY _sequence_id_, _after_image_")
	for _, row := range log {
		for _, name := range binary {
			if digits, ok := row[name].(string); ok {
				row[name], err = hex.DecodeString(digits)
				must(t, err)
			}
		}
	}
	return connectortest.Replay(t, table, log)
}
