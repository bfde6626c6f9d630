package parquet

import (
	"context"
	"errors"
	"io"
	"strings"
	"sync"
	"unicode/utf8"

	"millrace/internal/connector/kit/parquetfile"
	"millrace/internal/connector/kit/warehousesink"
	"millrace/internal/fault"
	"millrace/internal/record"
)

// table writes the files of one layout.
type table struct {
	target *target
	layout *warehousesink.Layout
	name   string
	// prefixes holds the "name=" of each level of partitions.
	prefixes []string
	vetter   *parquetfile.Vetter
	encoders sync.Pool
}

func newTable(target *target, layout *warehousesink.Layout) *table {
	t := &table{target: target, layout: layout, name: target.Name(layout.Source)}
	for _, field := range layout.Partition {
		t.prefixes = append(t.prefixes, levelPrefix(field))
	}
	columns := make([]parquetfile.Column, len(layout.Columns))
	for i := range layout.Columns {
		columns[i] = parquetfile.ColumnOf(&layout.Columns[i])
	}
	t.vetter = parquetfile.NewVetter(target.Env, target.where, layout, columns)
	t.encoders.New = func() any { return parquetfile.NewEncoder(columns, target.codec) }
	return t
}

func levelPrefix(field warehousesink.Field) string { return folderName(field.Name) + "=" }

// Vet implements warehousesink.Table.
func (t *table) Vet(row record.Row, partition []warehousesink.Value) error {
	if err := t.vetPartition(partition); err != nil {
		return err
	}
	return t.vetter.Vet(row)
}

func (t *table) vetPartition(partition []warehousesink.Value) error {
	const fix = "change the value at the source or with a transform, or partition by another column"
	whole := len(t.target.root) + 1 + len(t.name) + 1 + maxFileName
	for i, value := range partition {
		field := t.layout.Partition[i].Name
		if !utf8.ValidString(value.Text) {
			return t.refuse(fix, "the partition %s of %s has a value that is no text", field, t.layout.Source)
		}
		text := partitionText(value)
		if part := t.target.storage.unfit(text); part != "" {
			return t.refuse(fix, "the partition %s of %s has a value that needs %q in a file's name, which this store cannot have", field, t.layout.Source, part)
		}
		length := len(t.prefixes[i]) + len(text)
		if length > maxName {
			return t.refuse(fix, "the partition %s of %s has a value that needs a folder name of %d bytes, and the limit is %d",
				field, t.layout.Source, length, maxName)
		}
		if whole += length + 1; whole > t.target.storage.maxPath() {
			return t.refuse(fix, "the partitions of %s have values that need a path of more than %d bytes", t.layout.Source, t.target.storage.maxPath())
		}
	}
	return nil
}

func (t *table) refuse(fix, format string, args ...any) error {
	return fault.BadRow(fault.New(t.target.where, format, args...).WithFix("%s", fix))
}

// Stage implements warehousesink.Table. The file is durable by the time that the store has saved its ticket.
func (t *table) Stage(ctx context.Context, part *warehousesink.Part) (string, error) {
	levels := []string{t.name}
	for i, value := range part.Partition {
		levels = append(levels, t.prefixes[i]+partitionText(value))
	}
	name, encoder := newFileName(t.target.store.epoch.Load()), t.encoders.Get().(*parquetfile.Encoder)
	err := t.target.storage.add(ctx, t.target.staging.path(name), func(out io.Writer) error { return encoder.Encode(ctx, out, part) })
	if unread, ok := errors.AsType[parquetfile.ReadError](err); ok {
		return "", unread.Err
	} else if err != nil {
		return "", diskError(t.target.where, "write a file of table "+t.layout.Source.String(), err)
	}
	if part.Bytes <= parquetfile.MaxPooledPart {
		t.encoders.Put(encoder)
	}
	return strings.Join(append(levels, name), "/"), nil
}
