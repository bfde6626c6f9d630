package cascade

import (
	"context"
	"slices"
	"strings"

	"millrace/internal/connector"
	"millrace/internal/record"
)

// cachedBytes bounds the memory of one sortKeys.
const cachedBytes = 4 << 20

// sortKeys turns the values of a foreign key into bytes that are equal whenever the source finds the values equal. Only the
// source knows its collations exactly, so it is asked for the sort keys of text.
type sortKeys struct {
	source connector.Collator
	cache  map[collated]string
	size   int
}

type collated struct{ collation, text string }

// needsSource reports whether the column has text that is not compared by its bytes, or whose space is not one byte.
func needsSource(column *record.Column) bool {
	bytewise := strings.HasSuffix(column.Collation, "_bin") && strings.HasPrefix(column.Charset, "utf8")
	return column.Type == record.TypeText && !bytewise
}

// prepare asks at once for the sort keys that append would ask for row by row.
func (s *sortKeys) prepare(ctx context.Context, table *record.Table, columns []int, rows []record.Row, places []int) error {
	for i, c := range columns {
		column := &table.Columns[c]
		if !needsSource(column) {
			continue
		}
		var texts []string
		for _, row := range rows {
			if value := row[places[i]]; value.Kind() == record.KindBytes {
				if _, known := s.cache[collated{column.Collation, value.Text()}]; !known {
					texts = append(texts, value.Text())
				}
			}
		}
		slices.Sort(texts)
		if err := s.fetch(ctx, column, slices.Compact(texts)); err != nil {
			return err
		}
	}
	return nil
}

func (s *sortKeys) fetch(ctx context.Context, column *record.Column, texts []string) error {
	if len(texts) == 0 {
		return nil
	}
	keys, err := s.source.SortKeys(ctx, column, texts)
	if err != nil {
		return err
	}
	if s.cache == nil || s.size > cachedBytes {
		s.cache, s.size = map[collated]string{}, 0
	}
	for i, text := range texts {
		const overhead = 64
		s.cache[collated{column.Collation, strings.Clone(text)}] = keys[i]
		s.size += len(text) + len(keys[i]) + overhead
	}
	return nil
}

// append appends the bytes for a value that is not NULL, compared as the column's values are.
func (s *sortKeys) append(ctx context.Context, key []byte, column *record.Column, value record.Value) ([]byte, error) {
	switch {
	case needsSource(column):
		text := collated{column.Collation, value.Text()}
		if _, known := s.cache[text]; !known {
			if err := s.fetch(ctx, column, []string{text.text}); err != nil {
				return nil, err
			}
		}
		value = record.String(s.cache[text])
	case column.Type == record.TypeText && column.PadsSpaces():
		value = record.String(strings.TrimRight(value.Text(), " "))
	case value.Kind() == record.KindFloat && value.Float() == 0: // -0 equals 0
		value = record.Float(0)
	}
	return value.AppendKey(key), nil
}
