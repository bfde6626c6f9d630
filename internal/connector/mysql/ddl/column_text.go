package ddl

// columnText is a column definition cut into its parts, each as written.
type columnText struct {
	name       string
	dataType   tokens
	attributes []attribute
}

type attributeKind uint8

const (
	otherAttribute attributeKind = iota // changes nothing that is tracked
	parsedAttribute
	encodingAttribute
	defaultAttribute
	onUpdateAttribute
	generatedAttribute
	storageAttribute // of a generated column
	rowTimeAttribute
	versioningAttribute
	referenceAttribute
	checkAttribute
	positionAttribute
	flavorAttribute // only the source's flavor has it
)

type attribute struct {
	kind attributeKind
	text tokens
}

func splitColumn(ts tokens) (columnText, error) {
	whole := ts
	column := columnText{name: ts.columnName(), dataType: readDataType(&ts)}
	if column.name == "" || len(column.dataType) == 0 {
		return column, unreadable(whole)
	}
	for len(ts) > 0 {
		start := ts
		kind, ok := readAttribute(&ts)
		if !ok {
			return column, unreadable(whole)
		}
		column.attributes = append(column.attributes, attribute{kind, ts.since(start)})
	}
	return column, nil
}

func readDataType(ts *tokens) tokens {
	start := *ts
	ts.accept("NATIONAL")
	if !ts.accept("LONG VARBINARY", "LONG VARCHAR", "LONG CHAR VARYING", "LONG CHARACTER VARYING",
		"NCHAR VARCHAR", "DOUBLE PRECISION") && len(*ts) > 0 {
		ts.path()
	}
	ts.accept("VARYING")
	if ts.first().kind == groupToken {
		ts.next()
	}
	ts.skip("UNSIGNED", "SIGNED", "ZEROFILL")
	return ts.since(start)
}

func readAttribute(ts *tokens) (attributeKind, bool) {
	withValue := func(kind attributeKind) (attributeKind, bool) {
		ts.accept("=")
		return kind, ts.next().kind != endToken
	}
	switch {
	case ts.accept("NOT NULL ENABLE", "NOT NULL", "NULL", "AUTO_INCREMENT", "SERIAL DEFAULT VALUE",
		"PRIMARY KEY", "KEY", "UNIQUE KEY", "UNIQUE"):
		return parsedAttribute, true
	case ts.accept("CHARACTER SET", "CHAR SET", "CHARSET", "COLLATE"):
		return withValue(encodingAttribute)
	case ts.accept("BINARY", "ASCII", "UNICODE", "BYTE"):
		return encodingAttribute, true
	case ts.accept("DEFAULT"):
		return defaultAttribute, skipValue(ts)
	case ts.accept("ON UPDATE"):
		return onUpdateAttribute, skipValue(ts)
	case ts.accept("GENERATED ALWAYS AS", "AS"):
		if ts.accept("ROW START", "ROW END") {
			return rowTimeAttribute, true
		}
		return withValue(generatedAttribute)
	case ts.accept("VIRTUAL", "STORED", "PERSISTENT"):
		return storageAttribute, true
	case ts.accept("WITH SYSTEM VERSIONING", "WITHOUT SYSTEM VERSIONING"):
		return versioningAttribute, true
	case ts.startsWith("CONSTRAINT", "CHECK", "REFERENCES"):
		return readConstraintAttribute(ts)
	case ts.accept("FIRST"):
		return positionAttribute, true
	case ts.accept("AFTER"):
		return withValue(positionAttribute)
	case ts.accept("INVISIBLE"):
		return otherAttribute, true
	case ts.accept("COMMENT"):
		return withValue(otherAttribute)
	case ts.at(1).is("="), ts.startsWith("SRID", "COLUMN_FORMAT", "STORAGE", "ENGINE_ATTRIBUTE", "SECONDARY_ENGINE_ATTRIBUTE"):
		ts.next()
		return withValue(flavorAttribute)
	}
	return flavorAttribute, ts.accept("VISIBLE", "COMPRESSED", "NOT SECONDARY")
}

func readConstraintAttribute(ts *tokens) (attributeKind, bool) {
	ts.until("CHECK", "REFERENCES")
	if ts.accept("CHECK") {
		ts.next()
		ts.accept("ENFORCED", "NOT ENFORCED")
		return checkAttribute, true
	}
	ok := ts.accept("REFERENCES")
	ts.path()
	if ts.first().kind == groupToken {
		ts.next()
	}
	if ts.accept("MATCH") {
		ts.next()
	}
	for !ts.startsWith("ON UPDATE CURRENT_TIMESTAMP", "ON UPDATE NOW") && ts.accept("ON DELETE", "ON UPDATE") {
		ts.accept("SET", "NO")
		ts.next()
	}
	return referenceAttribute, ok
}

// skipValue consumes a literal, or one of the expressions that MariaDB takes with no parentheses.
func skipValue(ts *tokens) bool {
	ts.skip("-", "+", "@", "NEXT VALUE FOR", "PREVIOUS VALUE FOR")
	if ts.startsWith("CASE") {
		ts.until("END")
	}
	first := ts.next()
	for ts.accept(".") {
		ts.next()
	}
	if first.isName() && (ts.first().kind == groupToken || ts.first().kind == bytesToken || ts.first().kind == numberToken) {
		ts.next()
	}
	for ts.first().kind == stringToken {
		ts.next()
	}
	return first.kind != endToken
}
