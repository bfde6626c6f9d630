package sink

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"millrace/internal/connector"
	"millrace/internal/connector/mysql/conn"
	"millrace/internal/connector/mysql/ddl"
	"millrace/internal/connector/mysql/objects"
	"millrace/internal/fault"
	"millrace/internal/record"
)

// cutover gathers the work that lets applications write to the sink.
type cutover struct {
	connector.Cutover
	*Sink
	move connector.Move
	// provided tells, by the Key of each object that has been dealt with, whether the sink will have it.
	provided map[string]bool
	// held has the sink's own objects, and grants the lines of its account's SHOW GRANTS.
	held   []connector.Object
	grants []string
}

// Cutover implements connector.CutoverSink.
func (s *Sink) Cutover(ctx context.Context, move connector.Move) (connector.Cutover, error) {
	c := &cutover{Sink: s, move: move, provided: map[string]bool{}}
	if err := c.survey(ctx); err != nil {
		return c.Cutover, err
	}
	for _, table := range move.Tables {
		if err := c.counter(ctx, table); err != nil {
			return c.Cutover, err
		}
		if err := c.listUntranslated(ctx, table.Table); err != nil {
			return c.Cutover, err
		}
		for _, check := range table.Checks {
			if table.Flavor != s.server.Flavor {
				c.Leave(table.TableName, "translate %s", check.SQL)
			}
		}
		grant := fmt.Sprintf("GRANT SELECT, INSERT, UPDATE, DELETE, EXECUTE ON %s.* TO %s", ddl.Quote(s.dialect.databaseFor(table.DB)), quoteText(cmp.Or(move.Role, "app")))
		if !slices.Contains(c.Grants, grant) {
			c.Grants = append(c.Grants, grant)
		}
	}
	for i := range move.List {
		c.object(ctx, &move.List[i])
	}
	return c.Cutover, nil
}

func (c *cutover) survey(ctx context.Context) error {
	var databases []string
	for _, table := range c.move.Tables {
		databases = append(databases, c.dialect.databaseFor(table.DB))
	}
	held, err := objects.Read(ctx, c.server, slices.Compact(databases))
	if err != nil {
		return err
	}
	grants, err := c.server.Query(ctx, "SHOW GRANTS")
	c.held, c.grants = held.List, slices.Concat(grants...)
	return c.server.Wrap("list privileges", err)
}

// listUntranslated lists the defaults and unique keys that a table lacks because they were PostgreSQL's.
func (c *cutover) listUntranslated(ctx context.Context, table *record.Table) error {
	theirs, err := c.describe(ctx, table)
	if theirs == nil || table.Flavor != foreignFlavor {
		return err
	}
	for _, column := range table.Columns {
		at := theirs.ColumnIndex(column.Name)
		if at >= 0 && column.Default != nil && theirs.Columns[at].Default == nil && !theirs.Columns[at].AutoIncrement && !strings.HasPrefix(column.Default.Text, "nextval(") {
			c.Leave(table.TableName, "translate the default of %s: %s", column.Name, column.Default.Text)
		}
	}
	for _, index := range table.UniqueIndexes() {
		if formOf(theirs) != hashedTable && !slices.ContainsFunc(theirs.UniqueIndexes(), func(has record.Index) bool { return slices.EqualFunc(has.Parts, index.Parts, sameColumn) }) {
			c.Leave(table.TableName, "translate the unique key %s", index.Name)
		}
	}
	return nil
}

// counter makes the table go on from the source's counter. Its own has seen only the rows that arrived, and would reuse the ids of the
// latest rows that were deleted.
func (c *cutover) counter(ctx context.Context, table connector.MovingTable) error {
	if table.Counter == "" {
		return nil
	}
	theirs, err := c.describe(ctx, table.Table)
	if theirs == nil || theirs.ColumnIndex(table.Counter) < 0 {
		return err
	}
	alter, column := "ALTER TABLE "+c.dialect.Table(table.TableName), &theirs.Columns[theirs.ColumnIndex(table.Counter)]
	if !column.AutoIncrement {
		if !slices.ContainsFunc(theirs.Indexes, func(index record.Index) bool { return index.Parts[0].Column == column.Name }) || column.Type != record.TypeInt {
			c.Leave(table.TableName, "number the column %s, which needs an index to be AUTO_INCREMENT", column.Name)
			return nil
		}
		c.Beforehand = append(c.Beforehand, alter+" MODIFY "+ddl.Quote(column.Name)+" "+ddl.TypeSQL(column)+" NOT NULL AUTO_INCREMENT")
	}
	if table.NextID > 0 {
		c.Switch = append(c.Switch, fmt.Sprintf("%s AUTO_INCREMENT = %d", alter, table.NextID))
	}
	return nil
}

// postgresObjects are the kinds of a PostgreSQL source's objects that an application would miss.
var postgresObjects = []string{"view", "materialized view", "function", "procedure", "aggregate", "trigger", "rule", "policy", "check", "foreign key"}

// object adds the work for one of the source's objects, after that for what it uses, and reports whether the sink will have it.
func (c *cutover) object(ctx context.Context, o *connector.Object) bool {
	provided, settled := c.provided[o.Key()]
	if !settled {
		c.provided[o.Key()] = true // two views cannot use each other, but their names may seem to
		provided = c.provide(ctx, o)
		c.provided[o.Key()] = provided
	}
	return provided
}

func (c *cutover) provide(ctx context.Context, o *connector.Object) bool {
	leave := func(format string) bool {
		c.ByHand = append(c.ByHand, fmt.Sprintf(format, o.Key()))
		return false
	}
	db := c.dialect.databaseFor(o.Schema)
	at := slices.IndexFunc(c.held, func(has connector.Object) bool {
		return has.Key() == o.Kind+" "+db+strings.TrimPrefix(o.Name, o.Schema)
	})
	isMoving := func(table connector.MovingTable) bool { return table.TableName == o.Table }
	switch {
	case o.Table.Name != "" && !slices.ContainsFunc(c.move.Tables, isMoving) || !c.move.Selection.HasDatabase(o.Schema):
		return false
	case c.move.Flavor == foreignFlavor:
		return slices.Contains(postgresObjects, o.Kind) && leave("translate the %s, unless the sink has its own")
	case at >= 0 && o.Create != nil && c.held[at].Definition == o.Definition:
		return true
	case at >= 0 && (o.Create == nil || !c.move.OwnSchema || !c.mayRecreate(ctx, &c.held[at])):
		leave("compare the %s with the sink's own of that name, which stays")
		return true
	case o.Create == nil && o.ToRead != "":
		c.ByHand = append(c.ByHand, "create the "+o.Key()+"; or let the source's account read it: "+o.ToRead)
		return false
	case o.Create == nil:
		return leave("create the %s, whose definition the account may not read")
	case c.move.Flavor != c.server.Flavor || o.Kind == "event" && c.server.OceanBase:
		return leave("translate the %s")
	case o.Kind == "view" && c.readsUnmoved(o):
		return leave("create the %s, if the sink has all the tables that it reads")
	}
	for i := range c.move.List {
		if used := &c.move.List[i]; slices.Contains(o.Needs, used.Key()) && !c.object(ctx, used) {
			return leave("create the %s, once the sink has the views and functions that it uses")
		}
	}
	c.checkRights(o.Kind, db)
	use, settings := "USE "+ddl.Quote(db), collationName.ReplaceAllStringFunc(o.Create[0], c.dialect.Collation)
	c.Switch = append(c.Switch, use, o.Drop, settings, c.withUsableDefiner(ctx, o, o.Create[1]))
	if o.Kind == "trigger" || o.Kind == "event" {
		c.Undo = append(c.Undo, use, o.Drop)
	}
	return true
}

var collationName = regexp.MustCompile(`\b[a-z0-9]+_\w+_c[is]\b`)

// creationRights has the privileges that creating and dropping each kind of object takes.
var creationRights = map[string][]string{
	"view": {"CREATE VIEW", "DROP"}, "function": {"CREATE ROUTINE", "ALTER ROUTINE", "EXECUTE"}, "procedure": {"CREATE ROUTINE", "ALTER ROUTINE"},
	"trigger": {"TRIGGER"}, "event": {"EVENT"},
}

// checkRights notes what the account lacks, since no transaction would undo the statements before the one that fails.
func (c *cutover) checkRights(kind, db string) {
	lack := func(statement string) {
		if !slices.Contains(c.Lacks, statement) {
			c.Lacks = append(c.Lacks, statement)
		}
	}
	gives := func(privilege string) bool {
		return slices.ContainsFunc(c.grants, func(line string) bool { return conn.Gives(line, privilege, db) })
	}
	if missing := slices.DeleteFunc(slices.Clone(creationRights[kind]), gives); len(missing) > 0 {
		lack(fmt.Sprintf("GRANT %s ON %s.* TO %s", strings.Join(missing, ", "), ddl.Quote(db), c.server.Account))
	}
	const trust = "log_bin_trust_function_creators"
	if (kind == "function" || kind == "trigger") && c.server.Variable("log_bin") == "ON" && c.server.Variable(trust) == "OFF" && !gives("SUPER") {
		lack(strings.TrimSuffix(c.server.HowToSet(trust, "ON"), ";"))
	}
}

// readsUnmoved reports whether a view names a table that the task leaves out. The server prints every name in quotes.
func (c *cutover) readsUnmoved(view *connector.Object) bool {
	used := tableUse.FindAllStringSubmatch(view.Create[len(view.Create)-1], -1)
	return slices.ContainsFunc(used, func(found []string) bool {
		name := record.TableName{DB: view.Schema, Name: strings.ReplaceAll(found[1], "``", "`")}
		if found[2] != "" {
			name = record.TableName{DB: name.Name, Name: strings.ReplaceAll(found[2], "``", "`")}
			if c.dialect.databaseFor(name.DB) != name.DB {
				return true
			}
		}
		isView := slices.ContainsFunc(c.move.List, func(o connector.Object) bool { return o.Key() == "view "+name.String() })
		return !isView && !c.move.Selection.Has(name)
	})
}

var tableUse = regexp.MustCompile(`\b(?:from|join) \(*` + objects.QuotedName + `(?:\.` + objects.QuotedName + `)?`)

// mayName reports whether the sink has an account, and may make it an object's definer.
func (c *cutover) mayName(ctx context.Context, account string) bool {
	if strings.ReplaceAll(account, "`", "'") == c.server.Account {
		return true
	}
	_, unknown := c.server.Query(ctx, "SHOW GRANTS FOR "+account)
	return unknown == nil && slices.ContainsFunc([]string{"SUPER", "SET_USER_ID", "SET_ANY_DEFINER", "SET USER"}, func(privilege string) bool {
		return conn.CertainlyGive(c.grants, privilege, record.TableName{})
	})
}

// mayRecreate reports whether the account could put one of the sink's objects back as it is.
func (c *cutover) mayRecreate(ctx context.Context, held *connector.Object) bool {
	if held.Create == nil {
		return false
	}
	found := objects.Definer.FindStringSubmatch(held.Create[len(held.Create)-1])
	return found == nil || c.mayName(ctx, strings.ReplaceAll(found[2], `"`, "`"))
}

// withUsableDefiner keeps an object's definer if it may. Otherwise the sink's own account becomes the definer, since an object with a
// missing one fails whenever it is used.
func (c *cutover) withUsableDefiner(ctx context.Context, o *connector.Object, create string) string {
	if c.mayRecreate(ctx, o) {
		return create
	}
	found := objects.Definer.FindStringSubmatch(create)
	c.ByHand = append(c.ByHand, fmt.Sprintf("give the %s its definer %s; until then it runs with the rights of the account that creates it", o.Key(), found[2]))
	return found[1] + create[len(found[0]):]
}

// scriptSettings keep a zero in a column that becomes AUTO_INCREMENT.
const scriptSettings = "SET NAMES utf8mb4, sql_mode = '" + laxMode + "', foreign_key_checks = 0"

// Script implements connector.CutoverSink.
func (*Sink) Script(work connector.Cutover) string {
	var script strings.Builder
	for _, statement := range slices.Concat([]string{scriptSettings}, work.Beforehand, work.Switch) {
		if !strings.HasPrefix(statement, "CREATE") {
			script.WriteString(statement + ";\n")
			continue
		}
		delimiter := ";;"
		for strings.Contains(statement, delimiter) {
			delimiter += ";"
		}
		fmt.Fprintf(&script, "DELIMITER %s\n%s\n%[1]s\nDELIMITER ;\n", delimiter, statement)
	}
	return script.String()
}

// Execute implements connector.CutoverSink.
func (s *Sink) Execute(ctx context.Context, statements []string) error {
	pool := s.server.Pool(map[string]string{"lock_wait_timeout": "30"}, false)
	defer pool.Close()
	session, err := pool.Conn(ctx)
	if err != nil {
		return s.server.Wrap("connect", err)
	}
	defer session.Close()
	for _, statement := range append([]string{scriptSettings}, statements...) {
		if _, err := session.ExecContext(ctx, statement); conn.Number(err) != 0 {
			return fault.New(s.Where, "%v, in: %.1000s", err, statement).WithFix("remove the cause, and run the cut-over again")
		} else if err != nil {
			return s.server.Wrap("cut over", err)
		}
	}
	return nil
}
