package queuesink

import (
	"slices"

	"millrace/internal/connector"
	"millrace/internal/fault"
	"millrace/internal/format"
	"millrace/internal/record"
)

// lossyColumn is a column of which a message has lost a value.
type lossyColumn struct {
	table record.TableName
	name  string
}

// loosen returns the table without NOT NULL and defaults on the non-key columns whose values a format may be unable to encode.
// A schema that requires a value would make the encoder invent one, such as 1970-01-01 for a zero date.
func loosen(table *record.Table) *record.Table {
	loose, key := *table, table.Key()
	loose.Columns = slices.Clone(table.Columns)
	for c := range loose.Columns {
		switch column := &loose.Columns[c]; column.Type {
		case record.TypeDate, record.TypeDateTime, record.TypeTimestamp, record.TypeDecimal, record.TypeFloat, record.TypeDouble,
			record.TypeInterval, record.TypeArray:
			if !slices.Contains(key, c) {
				column.Nullable, column.Default = true, nil
			}
		default:
		}
	}
	return &loose
}

// encode appends the messages of one row, and applies sink.onLossyValue to what they cannot carry.
func (p *parcel) encode(r *route, write func(format.Encoder)) error {
	messages, losses := len(p.buffer.Messages), len(p.buffer.Losses)
	write(r.encoder)
	if len(p.buffer.Losses) == losses {
		return nil
	}
	p.buffer.Messages, p.buffer.Losses = p.buffer.Messages[:messages], p.buffer.Losses[:losses]
	write(r.looseEncoder())
	for _, loss := range p.buffer.Losses[losses:] {
		// A before image matters only for identifying the row. Ignoring its other columns lets a correction at the source get
		// through.
		if loss.Image == format.Before && r.key != nil && !slices.Contains(r.key, r.table.ColumnIndex(loss.Column.Name)) {
			continue
		}
		noDate := loss.Null && connector.IsZeroDate(loss.Column, loss.Value)
		if p.config.Settings.Get().FailOnLossyValue && !noDate {
			return fault.BadRow(fault.New(p.where, "column %s of %s has a value that the message format cannot hold: %s",
				loss.Column.Name, r.table, loss.What()).WithFix("%s", connector.FixLossyValue))
		}
		if loss.Image == format.After {
			p.noteLoss(lossyColumn{r.table.TableName, loss.Column.Name}, loss.What())
		}
	}
	return nil
}

// vetKeyless applies sink.onLossyValue to an update or a delete that plain JSON can show only in a header.
func (p *parcel) vetKeyless(r *route) error {
	if r.avro != nil {
		return p.keylessAvro(r)
	}
	if p.config.Settings.Get().FailOnLossyValue {
		return fault.BadRow(fault.New(p.where, "a row of %s has been updated or deleted, and with no key a plain JSON message cannot say which", r.table).
			WithFix("use a change format such as debezium, or set sink.onLossyValue: convert if every consumer reads the header millrace-before"))
	}
	p.noteLoss(lossyColumn{table: r.table.TableName}, "the old row of a table with no key, which only a header holds")
	return nil
}

func (p *parcel) noteLoss(column lossyColumn, what string) {
	if p.losses == nil {
		p.losses = map[lossyColumn]string{}
	}
	p.losses[column] = what
	p.lost++
}

// reportLosses counts the losses of a parcel that has been sent.
func (p *parcel) reportLosses() {
	p.config.Metrics.LossyValues.Add(p.lost)
	for column, what := range p.losses {
		if _, warned := p.warned.LoadOrStore(column, true); !warned {
			p.config.Log.Warn("the message format cannot hold a value; `millrace status` counts such values",
				"table", column.table.String(), "column", column.name, "value", what)
		}
	}
}
