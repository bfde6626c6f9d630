package ddl

import (
	"cmp"
	"strings"
)

// option is one option of a table, a partition or a database. Unknown ones have the same shape.
type option struct {
	key   string // in lower case
	value token
	text  tokens
}

func (o option) makesSequence() bool { return o.key == "sequence" && o.value.text == "1" }

func readOptions(ts tokens) []option {
	var options []option
	for ts.skip(","); len(ts) > 0; ts.skip(",") {
		options = append(options, readOption(&ts))
	}
	return options
}

func readOption(ts *tokens) option {
	start := *ts
	ts.accept("DEFAULT")
	var o option
	switch {
	case ts.accept("WITH SYSTEM VERSIONING"):
		return option{key: "versioning", text: ts.since(start)}
	case ts.accept("CHARACTER SET", "CHAR SET"):
		o.key = "charset"
	case ts.accept("DATA DIRECTORY", "INDEX DIRECTORY"):
		o.key = "directory"
	case ts.accept("STORAGE ENGINE"):
		o.key = "engine"
	default:
		ts.accept("READ")
		o.key = ts.next().lower()
	}
	ts.accept("=")
	o.value = ts.next()
	o.text = ts.since(start)
	return o
}

// encoding is a character set and a collation as a statement gives them; either may be missing.
type encoding struct {
	charset, collation string
	binary             bool // the BINARY attribute
}

func (e encoding) given() bool { return e != encoding{} }

func (e *encoding) read(o option) {
	switch o.key {
	case "charset":
		e.charset = o.value.lower()
	case "collate":
		e.collation = o.value.lower()
	}
}

func readEncoding(ts tokens) encoding {
	var e encoding
	for _, o := range readOptions(ts) {
		e.read(o)
	}
	return e
}

const innoDB = "innodb"

var engineAliases = map[string]string{"heap": "memory", "innobase": innoDB, "merge": "mrg_myisam", "maria": "aria"}

func engineName(name string) string {
	name = strings.ToLower(name)
	return cmp.Or(engineAliases[name], name)
}
