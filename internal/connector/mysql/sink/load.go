package sink

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/go-sql-driver/mysql"

	"millrace/internal/connector"
	"millrace/internal/connector/kit/sqlsink"
	"millrace/internal/connector/mysql/ddl"
	"millrace/internal/lib/mysqljson"
	"millrace/internal/record"
)

var (
	errNotLoaded = errors.New("LOAD DATA skipped or changed a row")
	loadSerial   atomic.Int64
)

// Import tries LOAD DATA, which turns errors into warnings. On any warning, such as for a row that is
// there already, it rolls back and leaves the rows to plain statements.
func (s *Sink) Import(ctx context.Context, rows connector.Rows) error {
	table, err := s.prepare(ctx, rows.Table)
	if err != nil {
		return err
	}
	if err := s.makeRoom(ctx, table, rows.Rows...); err != nil {
		return err
	}
	rows.Table = table.lowered
	s.MarkWritten(rows.Table)
	loadable, err := s.canLoad(ctx, rows.Table)
	if err != nil {
		return err
	}
	if loadable {
		if data, exact := encodeRows(rows); exact {
			if err := s.load(ctx, rows, data); !errors.Is(err, errNotLoaded) {
				return err
			}
		}
	}
	if style := s.dialect.styleOf(rows.Table.TableName); s.server.OceanBase && style.extras == nil && !style.exact {
		return s.ImportNew(ctx, rows) // the server plans a long INSERT much faster than an upsert
	}
	return s.Writer.Import(ctx, rows)
}

// canLoad reports whether the sink's columns take the source's bytes with no conversion.
func (s *Sink) canLoad(ctx context.Context, table *record.Table) (bool, error) {
	// OceanBase may load a file in transactions of its own, which no fence covers.
	if s.server.Variable("local_infile") != "ON" || s.server.OceanBase {
		return false, nil
	}
	if known, ok := s.loadable.Load(table); ok {
		return known.(bool), nil
	}
	theirs, err := s.describe(ctx, table)
	if err != nil {
		return false, err
	}
	alike := theirs != nil && theirs.Engine == "innodb" && (table.KeyIndex() == nil || theirs.KeyIndex() != nil) && slices.EqualFunc(table.Columns, theirs.Columns, sameStorage)
	s.loadable.Store(table, alike)
	return alike, nil
}

func sameStorage(a, b record.Column) bool {
	return strings.EqualFold(a.Name, b.Name) && a.Type == b.Type && a.Charset == b.Charset
}

func (s *Sink) load(ctx context.Context, rows connector.Rows, data *sqlsink.Bulk) error {
	reader := "millrace-" + strconv.FormatInt(loadSerial.Add(1), 10)
	mysql.RegisterReaderHandler(reader, data.Reader)
	defer mysql.DeregisterReaderHandler(reader)

	var targets, assignments []string
	for i := range rows.Table.Columns {
		column := &rows.Table.Columns[i]
		if s.dialect.Computes(column) {
			continue
		}
		target := ddl.Quote(column.Name)
		if before, after := conversion(column); before != "" {
			variable := "@c" + strconv.Itoa(i)
			assignments, target = append(assignments, target+"="+before+variable+after), variable
		}
		targets = append(targets, target)
	}
	load := sqlsink.Statement{Table: rows.Table.String()}
	load.Text("LOAD DATA LOCAL INFILE 'Reader::", reader, "' INTO TABLE ", s.dialect.Table(rows.Table.TableName),
		" CHARACTER SET binary (", strings.Join(targets, ","), ")")
	if len(assignments) > 0 {
		load.Text(" SET ", strings.Join(assignments, ","))
	}
	return s.Fenced(ctx, func(tx sqlsink.Tx) error {
		loaded, err := tx.Run(ctx, []sqlsink.Statement{load})
		if err != nil {
			return err
		}
		warnings, err := tx.Query(ctx, sqlsink.Statement{SQL: []byte("SELECT @@warning_count")})
		if err == nil && (warnings[0][0] != "0" || loaded[0] != int64(len(rows.Rows))) {
			return errNotLoaded
		}
		return err
	})
}

// conversion returns the SQL to wrap around a LOAD DATA field that the column would otherwise misread.
func conversion(column *record.Column) (before, after string) {
	switch column.Type {
	case record.TypeBit, record.TypeEnum, record.TypeSet, record.TypeYear:
		return "CAST(", " AS UNSIGNED)"
	case record.TypeJSON, record.TypeUUID, record.TypeInet:
		return "CONVERT(", " USING utf8mb4)"
	default:
		return "", ""
	}
}

var escapes = [256]byte{'\\': '\\', '\t': 't', '\n': 'n'}

// encodeRows writes LOAD DATA's default format. It reports false if a value needs a statement to stay exact.
func encodeRows(rows connector.Rows) (_ *sqlsink.Bulk, exact bool) {
	columns := rows.Table.Columns
	var bulk sqlsink.Bulk
	data := make([]byte, 0, (min(rows.Rows[0].Payload(), sqlsink.LongValue)+4*len(columns))*min(len(rows.Rows), 1<<22/(1+rows.Rows[0].Size())+1))
	for _, row := range rows.Rows {
		for i, value := range row {
			if columns[i].Generated != "" {
				continue
			}
			switch value.Kind() {
			case record.KindInt:
				data = strconv.AppendInt(data, value.Int(), 10)
			case record.KindUint:
				data = strconv.AppendUint(data, value.Uint(), 10)
			case record.KindFloat:
				data = strconv.AppendFloat(data, value.Float(), 'g', -1, 64)
			case record.KindBytes:
				if columns[i].Type == record.TypeJSON && !mysqljson.ParsesExactly(value.Text()) {
					return nil, false
				}
				if len(value.Text()) < sqlsink.LongValue {
					data = appendField(data, value.Text())
				} else {
					bulk.Insert(len(data), value.Text(), appendField)
				}
			default:
				data = append(data, `\N`...)
			}
			data = append(data, '\t')
		}
		if len(data) == 0 {
			return nil, false // every column is computed
		}
		data[len(data)-1] = '\n'
	}
	bulk.Data = data
	return &bulk, true
}

func appendField(data []byte, text string) []byte {
	start := 0
	for i := range len(text) {
		if escape := escapes[text[i]]; escape != 0 {
			data, start = append(append(data, text[start:i]...), '\\', escape), i+1
		}
	}
	return append(data, text[start:]...)
}
