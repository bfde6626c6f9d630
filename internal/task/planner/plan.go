package planner

import (
	"slices"
	"strings"

	"millrace/internal/connector"
	"millrace/internal/record"
)

// Plan returns a task that gives the application the types that it expects.
func (s *Survey) Plan() *Draft {
	d := &Draft{
		Name:    s.Spec.Name,
		heading: []string{comment("Moves %s to another database. Review it, and then: millrace run FILE", s.Spec.Name)},
		source:  end{url: s.Spec.Source.TypedURL, variable: "SOURCE_PASSWORD", lines: s.selectionLines()},
		sink:    end{url: s.Spec.Sink.TypedURL, variable: "SINK_PASSWORD"},
	}
	var notes []string
	switch {
	case s.Source.HasSlot && !s.ChangesFamily():
		s.keepSchemas(d)
	case !s.Source.HasSlot && s.ChangesFamily():
		p := &typePlan{Survey: s, django: slices.ContainsFunc(s.Tables, func(t Table) bool { return t.Name == "django_migrations" })}
		d.body, notes = p.lines(), p.leftOut()
		if p.django {
			d.body = append(d.body, "cutover:", "  foreignKeys: deferred  "+comment("Django counts on that in PostgreSQL"))
		}
	}
	for _, problem := range s.Problems {
		if !problem.Warning {
			notes = append(notes, problem.What+": "+problem.Fix)
		}
	}
	if notes = slices.Concat(notes, s.objectsLeftOut(), s.Unseen); notes != nil {
		d.body = append(d.body, "", comment("These will not be carried, or need a step of yours:"))
	}
	for _, note := range notes {
		d.body = append(d.body, comment("- %s", note))
	}
	return d
}

// keepSchemas has a PostgreSQL source's tables go to schemas of the same names, which its views and functions use.
func (s *Survey) keepSchemas(d *Draft) {
	switch schema := schemaOf(d.source.url); {
	case schema != "" && schema != "*" && schemaOf(d.sink.url) == "":
		d.sink.url = withSchema(d.sink.url, schema)
	case schema == "" && s.Spec.Source.Tables == nil && schemaOf(d.sink.url) == "":
		d.source.url = withSchema(d.source.url, "*")
	}
}

// portableKinds are the kinds of object that hold an application's logic.
var portableKinds = []string{"view", "materialized view", "function", "procedure", "aggregate", "trigger", "event", "rule", "policy", "check", "foreign key"}

func (s *Survey) objectsLeftOut() (notes []string) {
	for _, o := range s.List {
		switch {
		case o.Table.Name != "" && !s.Selection.Has(o.Table):
		case s.ChangesFamily():
			if slices.Contains(portableKinds, o.Kind) && s.Selection.HasDatabase(o.Schema) {
				notes = append(notes, "the "+o.Key())
			}
		case o.Create == nil && o.Table.Name == "" && !strings.HasSuffix(o.Kind, " of"):
			notes = append(notes, "the "+o.Key())
		}
	}
	return notes
}

// typePlan chooses the type rules from MySQL into PostgreSQL.
type typePlan struct {
	*Survey
	django bool
}

// choice is a rule with its reason. A suggestion is commented out.
type choice struct {
	connector.TypeRule
	remark    string
	suggested bool
}

func (c choice) line() string {
	if c.suggested {
		return "  # " + ruleLine(c.TypeRule, c.remark)
	}
	return "  " + ruleLine(c.TypeRule, c.remark)
}

// byType returns the rules that also cover the columns which migrations add.
func (p *typePlan) byType() []choice {
	rule := func(match, to, from, remark string) choice {
		return choice{TypeRule: connector.TypeRule{Match: match, Type: to, From: from}, remark: remark}
	}
	rules := []choice{rule("tinyint(1)", "boolean", "", "any value but 0 and 1 is a bad row"), rule("json", "jsonb", "", "")}
	if !p.django {
		instant := rule("datetime", "timestamptz", "UTC", "if the application means instants; name their zone")
		instant.suggested = true
		return append(rules, instant)
	}
	return append(rules, rule("datetime", "timestamptz", "UTC", "with USE_TZ = False, name the TIME_ZONE instead"),
		rule("char(32)", "uuid", "", "Django's UUIDField"), rule("char(39)", "inet", "", "GenericIPAddressField"),
		rule("time", "time", "", "TimeField"), rule("bigint unsigned", "bigint", "", "PositiveBigIntegerField"))
}

func (p *typePlan) lines() []string {
	lines, general := []string{"types:"}, p.byType()
	for _, rule := range general {
		lines = append(lines, rule.line())
	}
	if p.django {
		lines = append(lines, "  "+comment("A DurationField looks like any bigint. Add each as: TABLE.COLUMN: {type: interval, from: microseconds}"))
	}
	for _, table := range p.Tables {
		for c := range table.Columns {
			column := &table.Columns[c]
			declared := p.Source.TypeWords.SpellType(column)
			var usual choice
			for _, rule := range general {
				if !rule.suggested && (declared == rule.Match || strings.HasPrefix(declared, rule.Match+"(")) {
					usual = rule
				}
			}
			if own := p.forColumn(table, c, usual); own.Type != "" {
				own.Match = p.columnKey(table, column)
				lines = append(lines, own.line())
			}
		}
	}
	return lines
}

// forColumn returns the zero choice if the usual one, which may be zero too, suits the column.
func (p *typePlan) forColumn(table Table, c int, usual choice) choice {
	column, profile := &table.Columns[c], table.Profile[c]
	rule := func(to, remark string) choice { return choice{TypeRule: connector.TypeRule{Type: to}, remark: remark} }
	isJSON := slices.ContainsFunc(table.Checks, func(check connector.Check) bool { return check.JSON == column.Name })
	switch {
	case len(table.InSink) > 0:
		return p.likeSink(table, column, usual)
	case column.Flag && (!profile.Binary || column.AutoIncrement):
		return rule("smallint", "it has other values than 0 and 1")
	case column.Type == record.TypeJSON && profile.NUL:
		return rule("json", `jsonb refuses the \u0000 in some of its values`)
	case isJSON:
		return rule("jsonb", "MariaDB's JSON")
	case usual.Type == "uuid" && !profile.UUID:
		return rule("varchar(32)", "not all of its values are UUIDs")
	case usual.Type != "":
		return choice{}
	case profile.UUID && !profile.Empty:
		likely := rule("uuid", "all of its values look like UUIDs")
		likely.suggested = true
		return likely
	case p.canKeepIgnoringCase(table, column):
		return rule("citext", "its unique key ignores case; citext does not ignore accents, or limit the length")
	default:
		return choice{}
	}
}

// likeSink returns the rule that gives a column the type that it has in the user's own table.
func (p *typePlan) likeSink(table Table, column *record.Column, usual choice) choice {
	own := choice{TypeRule: connector.TypeRule{Type: table.InSink[column.Name]}, remark: "as in the sink's table"}
	held, _, err := p.Sink.TypeWords.ParseType(own.Type)
	wanted := *column
	if usual.Type != "" {
		wanted, _, _ = p.Sink.TypeWords.ParseType(usual.Type) // byType has only valid ones
	}
	isNumber := column.Type == record.TypeInt || column.Type == record.TypeDecimal
	switch {
	case err != nil || held.Type == wanted.Type && (held.Type != record.TypeJSON || held.Foreign == wanted.Foreign):
		return choice{}
	case isNumber && held.Type == record.TypeInterval:
		own.From, own.suggested, own.remark = "microseconds", !p.django, "the sink has an interval; check the unit"
	case column.Type == record.TypeDateTime && held.Type == record.TypeTimestamp:
		own.From, own.remark = "UTC", "the sink has a time zone; check that the source's values are in UTC"
	case usual.Type == "" && !slices.Contains([]record.Type{record.TypeBoolean, record.TypeUUID, record.TypeJSON}, held.Type):
		return choice{} // the server's own cast does
	}
	return own
}

func isUnique(table Table, column *record.Column) bool {
	return slices.ContainsFunc(table.UniqueIndexes(), func(index record.Index) bool {
		return slices.ContainsFunc(index.Parts, func(part record.IndexPart) bool { return part.Column == column.Name })
	})
}

// canKeepIgnoringCase reports whether a column of a unique key can be citext. Rows and parents must be found by exact values.
func (p *typePlan) canKeepIgnoringCase(table Table, column *record.Column) bool {
	if !column.IgnoresASCIICase() || !isUnique(table, column) || slices.Contains(table.Key(), table.ColumnIndex(column.Name)) {
		return false
	}
	return !slices.ContainsFunc(p.Tables, func(other Table) bool {
		return slices.ContainsFunc(other.ForeignKeys, func(key record.ForeignKey) bool {
			return other.Table == table.Table && slices.Contains(key.Columns, column.Name) || key.Parent == table.TableName && slices.Contains(key.ParentColumns, column.Name)
		})
	})
}

// leftOut lists what the tables have and the sink will lack, and the values that would stop the task.
func (p *typePlan) leftOut() (notes []string) {
	for _, table := range p.Tables {
		note := func(what string) { notes = append(notes, table.Name+": "+what) }
		for c := range table.Columns {
			column, profile := &table.Columns[c], table.Profile[c]
			if profile.NUL && column.Type == record.TypeText || profile.BadDate {
				note(column.Name + " has values that PostgreSQL cannot hold (a NUL, or an impossible date); mend them, or set sink.onLossyValue: convert")
			}
			switch {
			case len(table.InSink) > 0:
			case column.Generated != "":
				note("the expression of the generated column " + column.Name)
			case column.Default != nil && column.Default.Expression && !strings.HasPrefix(column.Default.Text, "CURRENT_TIMESTAMP"):
				note("the default of " + column.Name + ", " + column.Default.Text)
			case column.IgnoresCase() && isUnique(table, column) && !p.canKeepIgnoringCase(table, column) && (!profile.UUID || !p.django):
				note("that the key on " + column.Name + " ignores case")
			}
		}
		if len(table.InSink) > 0 {
			continue
		}
		for _, index := range table.Indexes {
			if index.Method != "" && !index.Unique || slices.ContainsFunc(index.Parts, func(part record.IndexPart) bool { return part.Column == "" }) {
				note("the index " + index.Name)
			}
		}
		for _, check := range table.Checks {
			becomesBoolean := slices.ContainsFunc(table.ColumnIndexes(check.Columns), func(c int) bool { return table.Columns[c].Flag && table.Profile[c].Binary })
			if check.Standard == "" && check.JSON == "" || becomesBoolean {
				note(check.SQL)
			}
		}
	}
	return notes
}
