// Package objects reads all of a PostgreSQL schema that a task does not copy, and works out what makes one database's equal to
// another's. The server spells every definition, so nothing here parses SQL.
// Nor does it need a pg_dump of the server's version.
package objects

import (
	"context"
	_ "embed"
	"encoding/json"
	"slices"
	"strings"

	"millrace/internal/connector"
	"millrace/internal/connector/postgres/catalog"
	"millrace/internal/connector/postgres/conn"
	"millrace/internal/record"
)

// The kinds of object that need special care. objects.sql has all of them.
const (
	Table         = "table"
	Column        = "column type"
	Default       = "default of"
	Index         = "index"
	Key           = "key"
	Check         = "check"
	ForeignKey    = "foreign key"
	Sequence      = "sequence"
	SequenceValue = "value of"
	Contents      = "contents of"
	Grant         = "grant"
	Locality      = "inherited column"
	Setting       = "setting"
)

// SetAsideTable is the bookkeeping table that keeps what a task has removed from its sink, until the cut-over or a reset.
const SetAsideTable = "set_aside"

var (
	//go:embed objects.sql
	objectsSQL string
	//go:embed needs.sql
	needsSQL string
)

// Read lists a database's objects, except those of the schema bookkeeping. It waits for the tables' locks.
func Read(ctx context.Context, srv *conn.Server, bookkeeping string) (connector.Objects, error) {
	found := connector.Objects{Flavor: catalog.Flavor}
	rows, err := srv.QueryQualified(ctx, objectsSQL, bookkeeping)
	if err != nil {
		return found, srv.Wrap("list the schema's objects", err)
	}
	edges, err := srv.QueryQualified(ctx, needsSQL)
	if err != nil {
		return found, srv.Wrap("list the dependencies of the schema's objects", err)
	}
	needs, keyAt := map[string][]string{}, map[string]string{}
	for _, edge := range edges {
		needs[edge[0]] = append(needs[edge[0]], edge[1])
	}
	for _, row := range rows {
		keyAt[row[0]] = row[2] + " " + row[3]
	}
	for _, row := range rows {
		o := connector.Object{Kind: row[2], Name: row[3], Schema: row[4], Table: record.TableName{DB: row[5], Name: row[6]}, Drop: row[8], Definition: row[9]}
		_ = json.Unmarshal([]byte(row[7]), &o.Create) // the server has made it; NULL leaves it empty
		if o.Definition == "" {
			o.Definition = strings.Join(o.Create, ";")
		}
		for _, address := range slices.Concat(strings.Fields(row[1]), needs[row[0]]) {
			if key := keyAt[address]; key != "" && key != o.Key() && o.Kind != Table {
				o.Needs = append(o.Needs, key)
			}
		}
		// What is only a part of something, such as a comment, is of no use if that is not listed.
		if row[0] != "" || len(o.Needs) > 0 {
			found.List = append(found.List, o)
		}
	}
	return found, nil
}
