package parquetfile

import (
	"slices"
	"sync/atomic"

	"millrace/internal/connector"
	"millrace/internal/connector/kit/warehousesink"
	"millrace/internal/fault"
	"millrace/internal/record"
)

// Vetter finds the rows that a file cannot hold, before they enter a write buffer. It is safe for concurrent use.
type Vetter struct {
	env     connector.Env
	where   string
	layout  *warehousesink.Layout
	columns []Column
	warned  []atomic.Bool
}

// NewVetter returns a vetter for a layout whose columns are stored as the given ones.
func NewVetter(env connector.Env, where string, layout *warehousesink.Layout, columns []Column) *Vetter {
	return &Vetter{env: env, where: where, layout: layout, columns: columns, warned: make([]atomic.Bool, len(columns))}
}

// Vet returns a fault.BadRow unless an Encoder can write the row. It counts the values that will be converted with a loss.
func (v *Vetter) Vet(row record.Row) error {
	type lossAt struct {
		column int
		what   string
	}
	var losses []lossAt
	for i, value := range row {
		if value.Kind() == record.KindNull {
			continue
		}
		column := &v.columns[i]
		if !value.Known() {
			return v.refuse("log whole rows at the source", "the source left out the value of column %s of %s", column.Name, v.layout.Source)
		}
		switch _, loss := column.Convert(value); {
		case loss == "":
		case loss == Misfit:
			return v.refuse("change the value, or the column's type, at the source", "column %s of %s has %s", column.Name, v.layout.Source, loss)
		case slices.Contains(v.layout.Key, i):
			return v.refuse(connector.FixLossyKey,
				"column %s of %s has a value that Parquet cannot hold: %s", column.Name, v.layout.Source, loss)
		case v.env.RefusesLoss(&v.layout.Columns[i], value):
			return v.refuse(connector.FixLossyValue,
				"column %s of %s has a value that Parquet cannot hold: %s", column.Name, v.layout.Source, loss)
		default:
			losses = append(losses, lossAt{i, loss})
		}
	}
	for _, loss := range losses {
		if v.env.Metrics.LossyValues.Add(1); !v.warned[loss.column].Swap(true) {
			v.env.Log.Warn("Parquet cannot hold a value; `millrace status` counts such values",
				"table", v.layout.Source.String(), "column", v.columns[loss.column].Name, "value", loss.what)
		}
	}
	return nil
}

func (v *Vetter) refuse(fix, format string, args ...any) error {
	return fault.BadRow(fault.New(v.where, format, args...).WithFix("%s", fix))
}
