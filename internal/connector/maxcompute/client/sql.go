package client

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"encoding/xml"
	"errors"
	"io"
	"net/http"
	"path"
	"slices"
	"strconv"
	"strings"
)

const (
	partitionsPerDrop = 100
	// ownComment marks the Delta tables that millrace has made, and so may make anew.
	ownComment = "Current rows, kept by millrace"
	// statementFailed is the Code of the Error for an instance that has ended without success.
	statementFailed = "the statement failed"
)

// Quote returns a name as SQL takes it.
func Quote(name string) string { return "`" + strings.ReplaceAll(name, "`", "``") + "`" }

var literalEscapes = strings.NewReplacer(`\`, `\\`, `'`, `\'`, ";", `\;`)

func (c *Client) qualify(table string) string {
	if c.Schema == "" {
		return Quote(table)
	}
	return Quote(c.Project) + "." + Quote(c.Schema) + "." + Quote(table)
}

// Define returns a list of columns, and of the primary key if there is one, as SQL takes it.
func Define(columns []Column, primaryKey ...string) string {
	var definitions []string
	for _, column := range columns {
		definition := Quote(column.Name) + " " + column.Type.String()
		if slices.Contains(primaryKey, column.Name) {
			definition += " NOT NULL"
		}
		definitions = append(definitions, definition)
	}
	var quoted []string
	for _, name := range primaryKey {
		quoted = append(quoted, Quote(name))
	}
	if quoted != nil {
		definitions = append(definitions, "PRIMARY KEY ("+strings.Join(quoted, ", ")+")")
	}
	return "(" + strings.Join(definitions, ", ") + ")"
}

// CreateTable makes a table unless it exists. With a primary key, it is a Delta table.
func (c *Client) CreateTable(ctx context.Context, name string, columns, keys []Column, primaryKey []string) error {
	statement := "CREATE TABLE IF NOT EXISTS " + c.qualify(name) + " " + Define(columns, primaryKey...)
	if primaryKey != nil {
		statement += " COMMENT '" + ownComment + "'"
	}
	if len(keys) > 0 {
		statement += " PARTITIONED BY " + Define(keys)
	}
	if primaryKey != nil {
		statement += " TBLPROPERTIES ('transactional'='true')"
	}
	return c.execute(ctx, statement)
}

// DropTable removes a table if it exists.
func (c *Client) DropTable(ctx context.Context, name string) error {
	return c.remove(ctx, "DROP TABLE IF EXISTS "+c.qualify(name))
}

func equals(name, value string) string {
	return Quote(name) + "='" + literalEscapes.Replace(value) + "'"
}

func (c *Client) addPartition(ctx context.Context, place Place) error {
	var pairs []string
	for pair := range strings.SplitSeq(place.Partition, ",") {
		name, value, _ := strings.Cut(pair, "=")
		pairs = append(pairs, equals(name, value))
	}
	return c.execute(ctx, "ALTER TABLE "+c.qualify(place.Table)+" ADD IF NOT EXISTS PARTITION ("+strings.Join(pairs, ",")+")")
}

// selectsRow asks for a count, so that a result which is missing cannot pass for an empty table.
func (c *Client) selectsRow(ctx context.Context, table string) (bool, error) {
	result, err := c.run(ctx, job{statement: "SELECT COUNT(*) FROM (SELECT 1 AS one FROM " + c.qualify(table) + " LIMIT 1) first_row", query: true})
	if err != nil {
		return false, err
	}
	result = strings.TrimSpace(result)
	count, err := strconv.Atoi(strings.Trim(result[strings.LastIndexByte(result, '\n')+1:], `"`))
	if err != nil {
		return false, malformed("the count of rows", err)
	}
	return count > 0, nil
}

// AddColumns adds those of the columns that the table lacks.
func (c *Client) AddColumns(ctx context.Context, name string, columns []Column) error {
	return c.execute(ctx, "ALTER TABLE "+c.qualify(name)+" ADD COLUMNS IF NOT EXISTS "+Define(columns))
}

// Clear removes a table's rows and partitions. The table keeps its grants and properties.
func (c *Client) Clear(ctx context.Context, table *Table) error {
	if len(table.Keys) == 0 {
		return c.remove(ctx, "TRUNCATE TABLE "+c.qualify(table.Name))
	}
	partitions, err := c.partitions(ctx, table.Name)
	if err != nil {
		return err
	}
	for some := range slices.Chunk(partitions, partitionsPerDrop) {
		var clauses []string
		for _, p := range some {
			clauses = append(clauses, "PARTITION ("+p.join(equals)+")")
		}
		if err := c.remove(ctx, "ALTER TABLE "+c.qualify(table.Name)+" DROP IF EXISTS "+strings.Join(clauses, ", ")); err != nil {
			return err
		}
	}
	return nil
}

type job struct {
	name, id, statement string
	query               bool
}

// execute runs a statement that may be repeated or run late, and waits for its end.
func (c *Client) execute(ctx context.Context, statement string) error {
	_, err := c.run(ctx, job{statement: statement})
	return err
}

// run is execute, and also returns the result of a query, as CSV with a heading.
func (c *Client) run(ctx context.Context, j job) (result string, err error) {
	err = c.retry(ctx, func(ctx context.Context) error {
		address, err := c.submit(ctx, j)
		if err == nil {
			result, err = c.await(ctx, address, j.query)
		}
		return err
	})
	return result, err
}

// submit sends a job once, and returns the path of its instance.
func (c *Client) submit(ctx context.Context, j job) (address string, _ error) {
	created, err := c.send(ctx, request{
		method: http.MethodPost, path: c.projectPath() + "/instances", header: map[string]string{"Content-Type": "application/xml"},
		body: func(w io.Writer) error { return c.writeJob(w, j) },
	})
	if err != nil {
		return "", err
	}
	location := created.header.Get("Location")
	if location == "" {
		return "", malformed("the instance", errors.New("it has no location"))
	}
	return c.projectPath() + "/instances/" + path.Base(location), nil
}

func (c *Client) writeJob(w io.Writer, j job) error {
	settings := map[string]string{"odps.sql.type.system.odps2": "true", "odps.sql.decimal.odps2": "true"}
	if c.Schema != "" {
		settings["odps.namespace.schema"], settings["odps.sql.allow.namespace.schema"] = "true", "true"
	}
	if j.query {
		settings["odps.sql.allow.fullscan"] = "true"
	}
	text, err := json.Marshal(settings)
	if err != nil {
		return err
	}
	type task struct {
		Name     string
		Property string `xml:"Config>Property>Name"`
		Value    string `xml:"Config>Property>Value"`
		Query    string
	}
	return xml.NewEncoder(w).Encode(struct {
		XMLName xml.Name `xml:"Instance"`
		Name    string   `xml:"Job>Name,omitempty"`
		ID      string   `xml:"Job>Guid,omitempty"`
		Task    task     `xml:"Job>Tasks>SQL"`
	}{Name: j.name, ID: j.id, Task: task{"millrace", "settings", string(text), j.statement + ";"}})
}

type instance struct {
	Status string
	Task   struct {
		Status string
		Result struct {
			Transform string `xml:",attr"`
			Text      string `xml:",chardata"`
		}
	} `xml:"Tasks>Task"`
}

func (c *Client) await(ctx context.Context, address string, query bool) (string, error) {
	var state instance
	look := func(ctx context.Context, query map[string]string) error {
		answer, err := c.send(ctx, request{method: http.MethodGet, path: address, query: query})
		if err != nil {
			return err
		} else if err := xml.Unmarshal(answer.body, &state); err != nil {
			return malformed("the instance", err)
		}
		return nil
	}
	var failed bool
	err := c.retry(ctx, func(ctx context.Context) error {
		if err := look(ctx, nil); err != nil {
			return err
		} else if !strings.EqualFold(state.Status, "Terminated") {
			return errPending
		} else if err := look(ctx, map[string]string{"taskstatus": ""}); err != nil {
			return err
		}
		if failed = !strings.EqualFold(state.Task.Status, "Success"); failed || query {
			return look(ctx, map[string]string{"result": ""})
		}
		return nil
	})
	if err != nil {
		return "", err
	}
	result := state.Task.Result
	if plain, err := base64.StdEncoding.DecodeString(result.Text); err == nil && result.Transform == "Base64" {
		result.Text = string(plain)
	}
	if !failed {
		return result.Text, nil
	}
	return "", &Error{Code: statementFailed, Message: c.scrub(result.Text), RequestID: path.Base(address)}
}
