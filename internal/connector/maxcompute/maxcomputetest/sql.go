package maxcomputetest

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

var (
	token        = regexp.MustCompile("`(?:[^`]|``)*`|'(?:[^'\\\\]|\\\\.)*'|\\w+|\\S")
	isTableName  = regexp.MustCompile(`^[a-z]\w{0,127}$`).MatchString
	isColumnName = regexp.MustCompile(`^[\w\p{Han}]+$`).MatchString
	reserved     = strings.Fields("select from where order group table partition")
	firstTypes   = strings.Fields("bigint double string boolean datetime")
	secondTypes  = strings.Fields("tinyint smallint int float decimal varchar char binary json date timestamp timestamp_ntz")
)

// Exec runs a statement as an operator would, and fails the test if it is refused.
func (s *Server) Exec(statement string) {
	s.t.Helper()
	defer s.lock()()
	if _, err := s.run(statement+";", func(string) bool { return true }); err != nil {
		s.t.Fatalf("%s: %v", statement, err)
	}
}

// parser reads the DDL that a writer and its operator need. Its first error sticks.
type parser struct {
	tokens []string
	isSet  func(setting string) bool
	err    error
}

func (p *parser) require(holds bool, format string, args ...any) {
	if !holds && p.err == nil {
		p.err = fmt.Errorf("ODPS-0130161: "+format, args...)
	}
}

func (p *parser) next() (word string) {
	if p.require(len(p.tokens) > 0, "the statement ends early"); p.err == nil {
		word, p.tokens = p.tokens[0], p.tokens[1:]
	}
	return word
}

func (p *parser) accept(phrase string) bool {
	words := strings.Fields(phrase)
	if p.err != nil || len(words) > len(p.tokens) || !slices.EqualFunc(words, p.tokens[:len(words)], strings.EqualFold) {
		return false
	}
	p.tokens = p.tokens[len(words):]
	return true
}

func (p *parser) expect(phrase string) {
	p.require(p.accept(phrase), "expected %s at %v", phrase, p.tokens)
}

// end reports whether the whole statement has been read without fault.
func (p *parser) end() bool {
	p.expect(";")
	p.require(len(p.tokens) == 0, "there is a second statement")
	return p.err == nil
}

func (p *parser) list(item func()) {
	for p.expect("("); p.err == nil; {
		if item(); !p.accept(",") {
			break
		}
	}
	p.expect(")")
}

func (p *parser) name() string {
	word := strings.ToLower(p.next())
	p.require(!slices.Contains(reserved, word), "%s is reserved", word)
	if len(word) > 1 && word[0] == '`' {
		word = word[1 : len(word)-1]
	}
	p.require(isColumnName(word) && len(word) <= 128, "%q is no name", word)
	return word
}

func (p *parser) tableName() string {
	parts := []string{p.name()}
	for p.accept(".") {
		parts = append(parts, p.name())
	}
	name := parts[len(parts)-1]
	p.require(isTableName(name) && len(parts) <= 3 && (len(parts) == 1 || parts[0] == Project), "%v is no table's name", parts)
	if len(parts) == 3 {
		p.require(p.isSet("odps.namespace.schema"), "schemas are off")
		return qualified(parts[1], name)
	}
	return name
}

func (p *parser) column() column {
	c := column{name: p.name(), kind: strings.ToLower(p.next())}
	p.require(slices.Contains(firstTypes, c.kind) || slices.Contains(secondTypes, c.kind) && p.isSet("odps.sql.type.system.odps2"), "type %s is not enabled", c.kind)
	if longest, sized := map[string]int{"decimal": 38, "varchar": 65535, "char": 255}[c.kind]; sized {
		p.expect("(")
		c.size, _ = strconv.Atoi(p.next())
		if p.accept(",") {
			c.scale, _ = strconv.Atoi(p.next())
		}
		p.expect(")")
		p.require(c.size > 0 && c.size <= longest && c.scale <= min(c.size, 18), "%s is out of range", c.typeName())
		p.require(c.kind != "decimal" || p.isSet("odps.sql.decimal.odps2"), "a decimal may have no precision")
	}
	c.notNull = p.accept("not null")
	return c
}

func (p *parser) columns() (columns []column) {
	p.list(func() { columns = append(columns, p.column()) })
	return columns
}

func (p *parser) checkTable(columns, keys []column) {
	p.require(len(columns) <= 1200 && len(keys) <= 6, "too many columns or partition keys")
	all := slices.Concat(columns, keys)
	for i, c := range all {
		p.require(index(all, c.name) == i, "column %s is repeated", c.name)
	}
}

func index(columns []column, name string) int {
	return slices.IndexFunc(columns, func(c column) bool { return c.name == name })
}

func (s *Server) run(statement string, isSet func(string) bool) (output string, _ error) {
	p := &parser{tokens: token.FindAllString(statement, -1), isSet: isSet}
	switch {
	case p.accept("create table"):
		s.create(p)
	case p.accept("select count ( * ) from ( select 1 as one from"):
		output = s.countFirstRow(p)
	case p.accept("select 1"):
		p.end()
	case p.accept("drop table if exists"):
		if name := p.tableName(); p.end() {
			delete(s.tables, name)
		}
	default:
		s.change(p)
	}
	return output, p.err
}

// countFirstRow answers the only query of a table that the mock server knows.
func (s *Server) countFirstRow(p *parser) string {
	t := s.tables[p.tableName()]
	p.expect("limit 1 )")
	p.name()
	if p.require(t != nil, "there is no such table"); !p.end() {
		return ""
	}
	p.require(len(t.keys) == 0 || p.isSet("odps.sql.allow.fullscan"), "a query of all partitions is not allowed")
	count := 0
	for _, partition := range t.partitions {
		count = min(1, count+len(partition.records))
	}
	return fmt.Sprintf("\"_c0\"\n%d\n", count)
}

func (s *Server) change(p *parser) {
	verb := strings.ToLower(p.next())
	p.expect("table")
	name := p.tableName()
	t := s.tables[name]
	switch p.require(t != nil, "there is no table %s", name); {
	case p.err != nil:
	case verb == "alter":
		alter(p, t)
	case verb == "truncate":
		if p.require(len(t.keys) == 0, "a partitioned table needs a partition here"); p.end() {
			t.partitions[""] = &partition{}
		}
	case verb == "drop" && p.end():
		delete(s.tables, name)
	default:
		p.require(false, "unknown statement")
	}
}

func (s *Server) create(p *parser) {
	lenient := p.accept("if not exists")
	name := p.tableName()
	t := &table{version: 1, partitions: map[string]*partition{}, recent: map[Op][]time.Time{}}
	p.list(func() {
		if p.accept("primary key") {
			p.list(func() { t.primaryKey = append(t.primaryKey, p.name()) })
		} else {
			t.columns = append(t.columns, p.column())
		}
	})
	if p.accept("comment") {
		t.comment = p.literal()
	}
	if p.accept("partitioned by") {
		t.keys = p.columns()
	} else {
		t.partitions[""] = &partition{}
	}
	if p.accept("range clustered by") {
		p.list(func() { t.clusterKey = append(t.clusterKey, p.name()) })
	}
	p.properties(t)
	p.checkTable(t.columns, t.keys)
	if p.require(lenient || s.tables[name] == nil, "table %s exists", name); p.end() && s.tables[name] == nil {
		s.tables[name] = t
	}
}

func (p *parser) literal() string { return strings.Trim(p.next(), "'") }

// properties reads a new table's properties, and checks its primary key against them.
func (p *parser) properties(t *table) {
	given := map[string]string{"write.bucket.num": "16"}
	if p.accept("tblproperties") {
		p.list(func() {
			name := p.literal()
			p.expect("=")
			given[name] = p.literal()
		})
	}
	t.buckets, _ = strconv.Atoi(given["write.bucket.num"])
	p.require(t.buckets > 0, "the number of buckets is out of range")
	p.require(t.primaryKey == nil || given["transactional"] == "true", "only a transactional table has a primary key")
	for _, name := range t.primaryKey {
		i := index(t.columns, name)
		p.require(i >= 0 && t.columns[i].notNull, "key %s is no NOT NULL column", name)
	}
}

func (p *parser) partitionSpec(t *table) string {
	var pairs []string
	p.expect("partition")
	p.list(func() {
		key := p.name()
		p.expect("=")
		pairs = append(pairs, key+"="+p.literal())
	})
	spec := strings.Join(pairs, ",")
	p.require(t.checkSpec(spec) == nil, "%v is no partition", pairs)
	return spec
}

func alter(p *parser, t *table) {
	columns := slices.Clone(t.columns)
	var dropped []string
	switch {
	case p.accept("add if not exists"):
		if spec := p.partitionSpec(t); p.end() {
			_, fault := t.partition(spec, true)
			p.require(fault == nil, "there are too many partitions")
		}
		return
	case p.accept("add columns"):
		lenient := p.accept("if not exists")
		columns = append(columns, slices.DeleteFunc(p.columns(), func(c column) bool { return lenient && index(t.columns, c.name) >= 0 })...)
	case p.accept("change column"):
		i := index(columns, p.name())
		if p.require(i >= 0, "there is no such column"); p.accept("null") {
			columns[i].notNull = false
		} else if p.expect("rename to"); p.err == nil {
			columns[i].name = p.name()
		}
	default:
		for p.expect("drop if exists"); len(dropped) == 0 || p.accept(","); {
			dropped = append(dropped, p.partitionSpec(t))
		}
	}
	if p.checkTable(columns, t.keys); !p.end() {
		return
	}
	for _, spec := range dropped {
		delete(t.partitions, spec)
	}
	if !slices.Equal(columns, t.columns) {
		t.columns, t.version = columns, t.version+1
	}
}
