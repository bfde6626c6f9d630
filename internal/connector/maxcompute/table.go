package maxcompute

import (
	"context"
	"fmt"
	"iter"
	"slices"
	"strconv"
	"strings"
	"sync"

	"millrace/internal/connector"
	"millrace/internal/connector/kit/warehousesink"
	"millrace/internal/connector/maxcompute/client"
	"millrace/internal/fault"
	"millrace/internal/record"
)

// table writes one layout's rows, converted to the types of the service's table.
type table struct {
	*target
	name   string
	layout *warehousesink.Layout
	// columns are the service's columns, and sources has the index in the layout of each.
	columns, keys []client.Column
	sources       []int
	// primary has the places in columns of a Delta table's primary key.
	primary []int

	mu      sync.Mutex
	streams map[streamKey]*client.Stream
}

func newTable(t *target, wanted *shape, held *client.Table) *table {
	opened := &table{
		target: t, name: wanted.name, layout: wanted.layout, keys: held.Keys, sources: wanted.sources, primary: wanted.primary,
		streams: map[streamKey]*client.Stream{},
	}
	for _, column := range wanted.columns {
		opened.columns = append(opened.columns, held.Columns[find(held.Columns, column.Name)])
	}
	return opened
}

func (t *table) Vet(row record.Row, partition []warehousesink.Value) error {
	for level, value := range partition {
		if _, err := t.partitionValue(level, value); err != nil {
			return err
		}
	}
	var losses [][2]string
	deletes := t.layout.Deletes(row)
	for i, source := range t.sources {
		if deletes && !slices.Contains(t.primary, i) {
			continue
		}
		from, to := &t.layout.Columns[source], &t.columns[i]
		switch held := convert(from, row[source], to.Type); {
		case held.misfit:
			return t.refuse(retype(t.name, to.Name, from), "column %s is %s, which cannot hold one of the source's %s values", to.Name, to.Type, from.Type)
		case held.loss != "" && slices.Contains(t.layout.Key, source):
			return t.refuse(connector.FixLossyKey,
				"column %s has a value that MaxCompute cannot hold: %s", to.Name, held.loss)
		case held.loss != "" && t.RefusesLoss(from, row[source]):
			return t.refuse(connector.FixLossyValue,
				"column %s has a value that MaxCompute cannot hold: %s", to.Name, held.loss)
		case !held.Valid && slices.Contains(t.primary, i):
			return t.refuse("give the row a key at the source", "column %s is in the primary key, and a row has no value for it", to.Name)
		case !held.Valid && to.NotNull:
			return t.refuse(allowNull(t.name, to.Name), "column %s is NOT NULL, and a row has no value for it", to.Name)
		case held.loss != "":
			losses = append(losses, [2]string{to.Name, held.loss})
		}
	}
	for _, loss := range losses {
		t.Metrics.LossyValues.Add(1)
		if _, warned := t.warned.LoadOrStore(t.name+"."+loss[0], true); !warned {
			t.Log.Warn("MaxCompute cannot hold a value; `millrace status` counts such values", "table", t.name, "column", loss[0], "value", loss[1])
		}
	}
	return nil
}

func (t *table) refuse(fix, format string, args ...any) error {
	return fault.BadRow(fault.New(t.client.Where, "table %s: %s", t.name, fmt.Sprintf(format, args...)).WithFix("%s", fix))
}

var booleanDigits = map[string]string{"false": "0", "true": "1"}

// partitionValue returns a value as the table's key holds it.
func (t *table) partitionValue(level int, value warehousesink.Value) (string, error) {
	key := t.keys[level]
	if limits, integer := integerRanges[key.Type.Kind]; integer {
		if at := t.layout.Partition[level].Column; at >= 0 && t.layout.Columns[at].Type == record.TypeBoolean {
			value.Text = booleanDigits[value.Text]
		}
		n, err := strconv.ParseInt(value.Text, 10, 64)
		text := strconv.FormatInt(n, 10)
		// A value derived from a time, such as a month, may drop its leading zero. A column's own text may not.
		if value.Null || err != nil || n < limits[0] || n > limits[1] || text != value.Text && t.layout.Partition[level].Column >= 0 {
			return "", t.refuse("change the value at the source, or use a table whose key is a STRING",
				"partition key %s is %s, and a row's value is NULL or no such number", key.Name, key.Type)
		}
		return text, nil
	}
	text, longest := escapePartition(value), maxPartitionValue
	if key.Type.Kind == client.Varchar {
		longest = min(longest, key.Type.Length)
	}
	if len(text) > longest {
		return "", t.refuse("shorten the value with a transform, or choose another column for sink.partitionBy",
			"a value of partition key %s has %d bytes once it is escaped, and %d are allowed", key.Name, len(text), longest)
	}
	return text, nil
}

func (t *table) place(partition []warehousesink.Value) (client.Place, error) {
	pairs := make([]string, len(partition))
	for level, value := range partition {
		text, err := t.partitionValue(level, value)
		if err != nil && value.Null {
			text = "0" // only the row that stands for a truncation gets here, and an integer key has no marker
		} else if err != nil {
			return client.Place{}, err
		}
		pairs[level] = t.keys[level].Name + "=" + text
	}
	return client.Place{Table: t.name, Partition: strings.Join(pairs, ",")}, nil
}

func (t *table) Stage(ctx context.Context, part *warehousesink.Part) (ticket string, _ error) {
	if part.Count == 0 {
		return "", nil
	}
	place, err := t.place(part.Partition)
	if err != nil {
		return "", err
	}
	// The streaming tunnel may store a row twice, and in a change log with no key a repeat counts as another row.
	switch keyless := t.layout.ChangeLog && t.layout.Key == nil; {
	case t.layout.CurrentRows:
		ticket, err = t.upsert(ctx, place, part)
	case t.Settings.Get().StreamingTunnel && !keyless:
		err = t.stream(ctx, place, part)
	default:
		ticket, err = t.upload(ctx, place, part)
	}
	return ticket, t.client.Explain("write to "+describePlace(place), err)
}

func describePlace(place client.Place) string {
	if place.Partition == "" {
		return "table " + place.Table
	}
	return "table " + place.Table + ", partition " + place.Partition
}

// records returns a part's rows in the order of a session's columns. Each is valid until the next.
func (t *table) records(part *warehousesink.Part, session []client.Column) (iter.Seq2[[]client.Value, error], error) {
	fields := make([]int, len(t.columns))
	for i, column := range t.columns {
		fields[i] = find(session, column.Name)
		if fields[i] < 0 || session[fields[i]].Type != column.Type {
			return nil, fault.Transient(fmt.Errorf("%s: the tunnel does not show column %s of %s as %s", t.client.Where, column.Name, t.name, column.Type))
		}
	}
	return func(yield func([]client.Value, error) bool) {
		values := make([]client.Value, len(session))
		for row, err := range part.Rows {
			for i := 0; i < len(fields) && err == nil; i++ {
				held := convert(&t.layout.Columns[t.sources[i]], row[t.sources[i]], t.columns[i].Type)
				if t.layout.Deletes(row) && !slices.Contains(t.primary, i) {
					// A delete's other values mean nothing, but a NOT NULL column must have one. This one suits every type.
					held = converted{Value: client.Value{Valid: t.columns[i].NotNull, Text: "0"}}
				}
				values[fields[i]] = held.Value
				if held.misfit {
					// The row was vetted against a table that has changed since.
					err = fault.Transient(fmt.Errorf("%s: column %s of %s no longer holds a waiting value", t.client.Where, t.columns[i].Name, t.name))
				}
			}
			if err == nil && t.layout.CurrentRows {
				client.SetOperation(values, t.layout.Deletes(row))
			}
			if !yield(values, err) || err != nil {
				return
			}
		}
	}, nil
}
