package source

import (
	"context"
	"encoding/hex"
	"slices"
	"strings"

	"millrace/internal/connector/mysql/ddl"
	"millrace/internal/record"
)

// LogsCascades reports whether the binlog has the rows that cascades change. From MySQL 9.6 on, the SQL layer performs
// cascades and logs their rows, unless innodb_native_foreign_keys hands them back to InnoDB. Earlier servers do not have the
// variable.
func (s *Source) LogsCascades() bool { return s.Variable("innodb_native_foreign_keys") == "OFF" }

// sortKeysPerQuery stays well below the limit on a result's columns.
const sortKeysPerQuery = 256

// SortKeys implements connector.Collator.
func (s *Source) SortKeys(ctx context.Context, column *record.Column, texts []string) (keys []string, err error) {
	for part := range slices.Chunk(texts, sortKeysPerQuery) {
		query := "SELECT " + weightOf(column, "CONVERT(' ' USING "+column.Charset+")")
		var list strings.Builder
		for _, text := range part {
			literal := "_" + column.Charset + " X'" + hex.EncodeToString([]byte(text)) + "'"
			if column.PadsSpaces() {
				literal = "RTRIM(" + literal + ")"
			}
			list.WriteString(", " + weightOf(column, literal))
		}
		rows, err := s.Query(ctx, query+list.String())
		if err != nil {
			return nil, s.Wrap("compare text in "+column.Collation, err)
		}
		space := rows[0][0]
		for _, key := range rows[0][1:] {
			// Other characters may weigh as much as a space, and are then padding too.
			for column.PadsSpaces() && space != "" && strings.HasSuffix(key, space) {
				key = key[:len(key)-len(space)]
			}
			keys = append(keys, key)
		}
	}
	return keys, nil
}

func weightOf(column *record.Column, text string) string {
	return "WEIGHT_STRING(" + text + " COLLATE " + ddl.Quote(column.Collation) + ") w"
}
