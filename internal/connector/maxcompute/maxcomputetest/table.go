package maxcomputetest

import (
	"fmt"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Row is a row by column name, with its partition keys as text and without its NULLs. A value is an int64, a bool,
// a float64 or a string. Dates and times are text in UTC.
type Row map[string]any

type column struct {
	name, kind string
	// size and scale are those in the type's brackets.
	size, scale int
	notNull     bool
}

func (c column) typeName() string {
	switch c.kind {
	case "decimal":
		return fmt.Sprintf("decimal(%d,%d)", c.size, c.scale)
	case "varchar", "char":
		return fmt.Sprintf("%s(%d)", c.kind, c.size)
	default:
		return c.kind
	}
}

type table struct {
	columns, keys []column
	primaryKey    []string
	clusterKey    []string
	version       int
	comment       string
	// buckets and legacyHasher say how a Delta table spreads its keys.
	buckets      int
	legacyHasher bool
	// partitions are by their spec. A table with no keys has one, under "".
	partitions map[string]*partition
	// recent has the times of the calls that count towards a limit.
	recent map[Op][]time.Time
}

type partition struct{ records []stored }

// qualified names a table in the Server's map: "schema.name", or just the name in the default schema.
func qualified(schema, name string) string {
	if schema == "" || schema == "default" {
		return strings.ToLower(name)
	}
	return strings.ToLower(schema + "." + name)
}

func (s *Server) findTable(name string) (*table, *Fault) {
	if t := s.tables[name]; t != nil {
		return t, nil
	}
	return nil, refuse(http.StatusNotFound, "NoSuchTable", "there is no table %s", name)
}

// Partition values follow the documented rule, and may also contain a hyphen, as dates do.
var isPartitionValue = regexp.MustCompile(`^[\w :$#.!@-]{1,255}$`).MatchString

func (t *table) checkSpec(spec string) *Fault {
	pairs := strings.FieldsFunc(spec, func(r rune) bool { return r == ',' })
	valid := len(pairs) == len(t.keys)
	for i := 0; valid && i < len(pairs); i++ {
		name, value, _ := strings.Cut(pairs[i], "=")
		valid = name == t.keys[i].name && isPartitionValue(value) && value == strings.TrimSpace(value)
		if bits, integer := integerBits[t.keys[i].kind]; integer {
			_, err := strconv.ParseInt(value, 10, bits)
			valid = valid && err == nil
		}
	}
	if !valid {
		return refuse(http.StatusBadRequest, "InvalidPartitionSpec", "%q does not suit the table", spec)
	}
	return nil
}

func (t *table) partition(spec string, create bool) (*partition, *Fault) {
	const maxPartitions = 60_000
	if fault := t.checkSpec(spec); fault != nil {
		return nil, fault
	}
	if t.partitions[spec] == nil {
		if !create || len(t.partitions) == maxPartitions {
			return nil, refuse(http.StatusNotFound, "NoSuchPartition", "there is no partition %s", spec)
		}
		t.partitions[spec] = &partition{}
	}
	return t.partitions[spec], nil
}

// admit counts a call against its limit.
func (s *Server) admit(t *table, op Op) *Fault {
	rate := s.limits[op]
	t.recent[op] = slices.DeleteFunc(t.recent[op], func(at time.Time) bool { return time.Since(at) >= rate.Per })
	if len(t.recent[op]) >= rate.Calls {
		return refuse(http.StatusTooManyRequests, "QPSExceeded", "more than %d of %s in %s", rate.Calls, op, rate.Per)
	}
	t.recent[op] = append(t.recent[op], time.Now())
	return nil
}

// describe lists columns, with the given key for whether they take NULL.
func describe(columns []column, nullable string) []object {
	described := []object{}
	for i, c := range columns {
		described = append(described, object{"name": c.name, "type": c.typeName(), "comment": "", nullable: !c.notNull, "column_id": strconv.Itoa(i)})
	}
	return described
}

// Rows returns what a reader finds in a table, partition by partition. A table in a schema is named "schema.name".
func (s *Server) Rows(name string) (rows []Row) {
	defer s.lock()()
	t := s.tables[name]
	if t == nil {
		return nil
	}
	for _, spec := range slices.Sorted(maps.Keys(t.partitions)) {
		for _, record := range t.partitions[spec].records {
			row := Row{}
			for i, value := range record.values {
				if value != nil {
					row[t.columns[i].name] = value
				}
			}
			for pair := range strings.SplitSeq(spec, ",") {
				if key, value, found := strings.Cut(pair, "="); found {
					row[key] = value
				}
			}
			rows = append(rows, row)
		}
	}
	return rows
}

// Definition returns a table's columns and then its partition keys: "id bigint, name string | day string".
func (s *Server) Definition(name string) string {
	defer s.lock()()
	t := s.tables[name]
	if t == nil {
		return ""
	}
	list := func(columns []column) string {
		var parts []string
		for _, c := range columns {
			parts = append(parts, c.name+" "+c.typeName())
		}
		return strings.Join(parts, ", ")
	}
	return strings.TrimSuffix(list(t.columns)+" | "+list(t.keys), " | ")
}
