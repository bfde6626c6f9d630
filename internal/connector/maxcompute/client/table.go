package client

import (
	"context"
	"encoding/json"
	"encoding/xml"
	"fmt"
	"net/http"
	"strings"

	"github.com/tidwall/gjson"
)

// Table is a table's definition.
type Table struct {
	Name          string
	Columns, Keys []Column
	// Unwritable names the kind of table, if it is a kind to which no tunnel can write.
	Unwritable string
	// PrimaryKey is nil unless it is a Delta table, which only the upsert tunnel can write.
	PrimaryKey []string
	// Own is set for a Delta table that CreateTable made.
	Own     bool
	version string
}

// Describe returns a table's definition, or nil if there is no such table.
func (c *Client) Describe(ctx context.Context, name string) (*Table, error) {
	if err := c.awaitAbandoned(ctx); err != nil {
		return nil, err
	}
	plain, err := c.describe(ctx, name, nil)
	if plain == nil {
		return nil, err
	}
	table := &Table{Name: name, Columns: plain.Columns.columns(), Keys: plain.PartitionKeys.columns(), Own: plain.comment == ownComment}
	switch {
	case plain.IsVirtualView || plain.IsMaterializedView:
		table.Unwritable = "a view"
	case plain.IsExternal:
		table.Unwritable = "an external table"
	}
	if table.Unwritable != "" {
		return table, nil
	}
	// Only the extended description has the key, the clustering and the schema's version.
	extended, err := c.describe(ctx, name, map[string]string{"extended": ""})
	if extended == nil {
		return nil, err
	}
	reserved := gjson.Parse(extended.Reserved)
	table.version = reserved.Get("schema_version").String()
	for _, name := range reserved.Get("PrimaryKey").Array() {
		table.PrimaryKey = append(table.PrimaryKey, strings.ToLower(name.String()))
	}
	if table.PrimaryKey == nil && reserved.Get("ClusterType").String() != "" {
		table.Unwritable = "a clustered table"
	}
	return table, nil
}

// description is the union of a table's plain and extended descriptions.
type description struct {
	wireSchema
	IsVirtualView, IsMaterializedView, IsExternal bool
	Reserved                                      string
	comment                                       string
}

// describe returns nil if there is no such table.
func (c *Client) describe(ctx context.Context, name string, query map[string]string) (*description, error) {
	answer, err := c.call(ctx, request{method: http.MethodGet, path: c.projectPath() + "/tables/" + name, query: query})
	if hasCode(err, "NoSuchTable") || hasCode(err, "NoSuchObject") && mentions(err, "table") {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	var outer struct{ Schema, Comment string }
	inner := new(description)
	if err = xml.Unmarshal(answer.body, &outer); err == nil {
		err = json.Unmarshal([]byte(outer.Schema), inner)
	}
	if err != nil {
		return nil, malformed("the table's schema", err)
	}
	inner.comment = outer.Comment
	return inner, nil
}

// partition has a value for each of a table's keys.
type partition struct {
	Keys []struct {
		Name  string `xml:",attr"`
		Value string `xml:",attr"`
	} `xml:"Column"`
}

func (p partition) join(pair func(name, value string) string) string {
	var pairs []string
	for _, key := range p.Keys {
		pairs = append(pairs, pair(key.Name, key.Value))
	}
	return strings.Join(pairs, ",")
}

func (c *Client) partitions(ctx context.Context, table string) (all []partition, _ error) {
	query := map[string]string{"partitions": "", "expectmarker": "true"}
	for {
		answer, err := c.call(ctx, request{method: http.MethodGet, path: c.projectPath() + "/tables/" + table, query: query})
		if err != nil {
			return nil, err
		}
		var page struct {
			Marker    string
			Partition []partition
		}
		if err := xml.Unmarshal(answer.body, &page); err != nil {
			return nil, malformed("the partitions", err)
		}
		if all = append(all, page.Partition...); page.Marker == "" {
			return all, nil
		}
		query["marker"] = page.Marker
	}
}

// HasRows gets row counts from download sessions, without reading rows. It does not use the size in the table's metadata,
// which can lag. A Delta table cannot be downloaded, so it takes a query.
func (c *Client) HasRows(ctx context.Context, table *Table) (bool, error) {
	if table.PrimaryKey != nil {
		return c.selectsRow(ctx, table.Name)
	}
	partitions := []partition{{}}
	if len(table.Keys) > 0 {
		var err error
		if partitions, err = c.partitions(ctx, table.Name); err != nil {
			return false, err
		}
	}
	for _, p := range partitions {
		place := Place{table.Name, p.join(func(name, value string) string { return name + "=" + value })}
		answer, err := c.call(ctx, c.tunnelRequest(http.MethodPost, place, map[string]string{"downloads": ""}))
		if err != nil {
			return false, err
		}
		count := gjson.GetBytes(answer.body, "RecordCount")
		if !count.Exists() {
			return false, malformed("the download session", fmt.Errorf("%s has no count", table.Name))
		} else if count.Int() > 0 {
			return true, nil
		}
	}
	return false, nil
}
