package schemainfer

import (
	"cmp"
	"context"
	"hash/crc32"
	"maps"
	"slices"
	"strings"

	"millrace/internal/connector/mysql/ddl"
	"millrace/internal/fault"
	"millrace/internal/format"
	"millrace/internal/format/message"
	"millrace/internal/record"
)

// Some DDL changes rows without any row messages. A millrace producer then sends the table again. Other producers send only
// the statement, so the task makes the same change in the sink. A queue cannot be imported again, so a statement whose result
// is not known is a bad message.

// statement is a DDL message.
type statement struct {
	sourceTable
	// database is that of the names in sql. A message may name it and no table.
	database, sql string
}

// readStatement returns nil for a message that has no SQL.
func (in *Intake) readStatement(m *message.Message) *statement {
	reader, reads := in.format.(format.StatementReader)
	if !reads || len(m.Value) == 0 {
		return nil
	}
	e, sql := reader.Statement(m)
	if sql == "" {
		return nil
	}
	return &statement{sourceTable{in.tableName(e.Table), e.Schema}, strings.Clone(cmp.Or(e.Table.DB, in.config.Topic)), strings.Clone(sql)}
}

func (s *statement) classify() *ddl.Statement {
	session := record.Session{Flavor: "mysql", Version: 80400, Database: s.database}
	if strings.Contains(s.sql, `"`+s.Table.Name+`"`) {
		session.SQLMode = []string{"ANSI_QUOTES"}
	}
	parsed := ddl.Classify(s.sql, session)
	// A server that folds names shows it in a message whose table is spelled otherwise in the SQL.
	if !slices.Contains(parsed.Tables, s.Table) {
		session.LowerCaseNames = true
		if folded := ddl.Classify(s.sql, session); slices.Contains(folded.Tables, s.Table) {
			return folded
		}
	}
	return parsed
}

// translation turns one DDL message into steps.
type translation struct {
	*Intake
	*statement
	p      *Parsed
	parsed *ddl.Statement
	// own is set if a millrace task wrote the message.
	own   bool
	steps []ddlStep
}

// followStatement leaves the message's steps for NextDDL. If it queues declarations instead, it must be called again.
// An error marked with fault.BadRow says that the statement has changed rows in a way that the task cannot follow.
func (in *Intake) followStatement(ctx context.Context, p *Parsed) error {
	x := &translation{Intake: in, statement: p.statement, p: p, parsed: p.statement.classify(), own: p.message.Header(message.HeaderRun) != nil}
	if x.repeatsRename() {
		return nil
	}
	if err := x.translate(ctx); err != nil || len(in.queue) > 0 {
		return err
	}
	if len(x.steps) > 0 && in.config.Partition != "" {
		return fault.New(p.origin.String(), "the message changes %s, which partitions that are read apart cannot agree on", x.steps[0].Before).
			WithFix("set coordinator.distributed=false, and true again once the task has passed it")
	}
	if ignored, err := in.judge(x.steps...); ignored || err != nil {
		return err
	}
	in.ddl, in.state = ddlState{Steps: x.steps}, nil
	if len(x.parsed.Renames()) > 0 {
		in.ddl.Rename = &lastRename{SQL: x.sql, Tables: []string{x.Table.String()}, Sum: crc32.ChecksumIEEE(p.message.Value)}
	}
	return nil
}

// checkReplay fails if a DDL message that was set aside would change a table, which has had newer rows since.
func (in *Intake) checkReplay(ctx context.Context, p *Parsed) error {
	err := in.followStatement(ctx, p)
	for i := 0; err == nil && len(in.queue) > 0 && i < maxTables; i++ {
		in.queue = nil
		err = in.followStatement(ctx, p)
	}
	if err != nil || len(in.ddl.Steps) == 0 {
		return err
	}
	return fault.BadRow(fault.New("table "+in.ddl.Steps[0].Before.String(), "a DDL cannot be replayed, since newer rows may have followed it").
		WithFix("make the same change on the sink yourself"))
}

func (x *translation) translate(ctx context.Context) error {
	switch {
	case x.parsed.Kind != ddl.Schema:
		return nil
	case x.own:
		// Its headers tell of everything but a dropped column.
		if !x.parsed.Alters() || x.parsed.Tables[0] != x.Table || x.sieve.Void(&x.p.message, x.Table) {
			return nil
		}
		if err := x.alter(ctx); !fault.IsBadRow(err) {
			return err
		}
		return nil
	}
	for _, follow := range []func(context.Context) error{x.checkSpelling, x.dropTables, x.create, x.alter, x.rename} {
		if err := follow(ctx); err != nil || len(x.queue) > 0 {
			return err
		}
	}
	return nil
}

// ignores applies the DDL policy before a change is worked out, so that ignore also passes what the task cannot follow.
func (x *translation) ignores(kind record.DDLKind, name record.TableName) (bool, error) {
	t := &record.Table{TableName: name}
	return x.judge(ddlStep{Kind: kind, SQL: x.sql, Before: t, After: t})
}

func (x *translation) refuse(name record.TableName, kind record.DDLKind, why string, args ...any) error {
	return fault.BadRow(fault.New("table "+name.String(), "the task cannot follow %.300q: "+why, append([]any{x.sql}, args...)...).
		WithFix("make the same change on the sink yourself, and pass the message with ddl.%s: ignore, or set it aside with badRows: keep", kind))
}

func (x *translation) written(name record.TableName) bool {
	stored := x.stored[name] != nil && x.selects(name, x.Schema)
	return stored && (x.Schema == "" || x.claims[name].Schema == "" || x.claims[name].Schema == x.Schema)
}

// checkSpelling refuses a name that differs only in case from a written table's. Whether they are one depends on the server.
func (x *translation) checkSpelling(context.Context) error {
	for _, name := range x.parsed.Tables {
		folded := record.TableName{DB: strings.ToLower(name.DB), Name: strings.ToLower(name.Name)}
		if x.stored[name] != nil || x.parsed.IsCreate() || !x.written(folded) || slices.Contains(x.parsed.Tables, folded) {
			continue
		}
		kind := record.AlterTable
		if x.parsed.Removes(name) {
			kind = record.DropTable
		} else if !x.parsed.Alters() {
			kind = record.RenameTable
		}
		if ignored, err := x.ignores(kind, folded); ignored || err != nil {
			return err
		}
		return x.refuse(folded, kind, "it names %s, which is this table only if the source ignores the case of names", name)
	}
	return nil
}

// held returns a draft of a selected table that the sink has, or nil.
func (x *translation) held(ctx context.Context, name record.TableName) (*table, error) {
	if !x.written(name) {
		if !x.selects(name, x.Schema) || !isUsableName(name.Name) {
			return nil, nil
		}
		for other := range x.stored {
			if other.Name == name.Name { // the sink's table of that name may be the other one's
				return nil, nil
			}
		}
	}
	t, err := x.draft(ctx, name)
	if err != nil || t.missing && !t.lost {
		return nil, err
	}
	return t, nil
}

// dropTables drops the written tables that the task made, and empties the others.
func (x *translation) dropTables(ctx context.Context) error {
	for _, name := range slices.SortedFunc(maps.Keys(x.stored), record.TableName.Compare) {
		if !x.parsed.Removes(name) || !x.written(name) {
			continue
		}
		if ignored, err := x.ignores(record.DropTable, name); ignored || err != nil {
			return err
		}
		if x.config.Retention != nil && x.config.Retention(name).Dropped {
			continue
		}
		if err := x.needOrder(ctx, x.p, name, record.DropTable, "drops it"); err != nil {
			return err
		}
		t, err := x.draft(ctx, name)
		if err != nil {
			return err
		}
		s := ddlStep{Kind: record.DropTable, SQL: x.sql, Before: t.stored}
		if !t.made {
			t.Stale = nil
			s.Kind, s.After, s.Claim = record.TruncateTable, t.stored, t.claim(t.stored)
		}
		x.steps = append(x.steps, s)
	}
	return nil
}

// create makes a missing table with the statement's types and key. If it cannot, the table's first row makes it.
func (x *translation) create(ctx context.Context) error {
	if !x.parsed.IsCreate() || x.config.Target == nil {
		return nil
	}
	name := x.parsed.Tables[0]
	// A server that folds names would spell one with capitals otherwise in the rows.
	if !x.selects(name, x.Schema) || x.stored[name] != nil || name.String() != strings.ToLower(name.String()) || !isUsableName(name.Name) {
		return nil
	}
	if ignored, err := x.ignores(record.CreateTable, name); ignored || err != nil {
		return err
	}
	t, err := x.draft(ctx, name)
	if err != nil || !t.missing || t.keepSchema(x.Schema) != nil {
		return err
	}
	if created, _ := x.parsed.Apply(ddl.Catalog{Tables: x.stored}); created != nil && x.define(t, created.Changes[0].After) {
		return x.commit(ctx, t, x.newVersion(t))
	}
	return nil
}

// define gives a new table the columns and the key of its definition, and reports whether they are all valid.
func (in *Intake) define(t *table, definition *record.Table) bool {
	valid := in.addDeclared(t) == nil
	for i := range definition.Columns {
		c := in.columnFor(&definition.Columns[i])
		c.Nullable, c.Default = true, nil // every row brings its own values
		valid = valid && checkName(c.Name) == nil && (t.column(c.Name) != nil || t.add(column{Column: c}) == nil)
		t.use(c.Name)
	}
	var key []string
	if index := definition.KeyIndex(); index != nil && index.Primary {
		key = partNames(index)
	}
	return valid && in.chooseKey(t, key, nil) == nil
}

// columnFor returns the sink's column for a definition. Messages are in UTF-8, whatever the source's character set.
func (in *Intake) columnFor(definition *record.Column) record.Column {
	c := *definition
	if c.Charset != "" {
		c.Charset, c.Collation = utf8mb4, ""
	}
	c, _ = in.infer(&format.Field{Name: c.Name, JSON: "null", Declared: &c})
	return c
}
