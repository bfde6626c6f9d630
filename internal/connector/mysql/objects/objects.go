// Package objects reads the views, routines, triggers and events of MySQL's databases, which a task does not copy.
package objects

import (
	"context"
	"database/sql"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"millrace/internal/connector"
	"millrace/internal/connector/kit/sqlconn"
	"millrace/internal/connector/mysql/conn"
	"millrace/internal/connector/mysql/ddl"
	"millrace/internal/record"
)

// QuotedName matches a name as the server prints it.
const QuotedName = "`((?:[^`]|``)*)`"

// Definer matches the start of a CREATE. Its groups are what precedes the definer, and that account.
var Definer = regexp.MustCompile(`^(CREATE (?:ALGORITHM=\w+ )?)DEFINER=(` + QuotedName + `(?:@` + QuotedName + `)?|"[^"]*"@"[^"]*") `)

// objectKind says how to list one kind of object, and where SHOW CREATE has its parts. A column that is -1 is missing.
type objectKind struct {
	name string
	// list selects the database, the name and, for a trigger, the table. The account needs privilege to see all.
	list, privilege                          string
	create, sqlMode, collation, timeZoneName int
}

var objectKinds = []objectKind{
	{"function", "SELECT routine_schema, routine_name, '' FROM information_schema.routines WHERE routine_type = 'FUNCTION' AND routine_schema = ? ORDER BY 2",
		"EXECUTE", 2, 1, 4, -1},
	{"procedure", "SELECT routine_schema, routine_name, '' FROM information_schema.routines WHERE routine_type = 'PROCEDURE' AND routine_schema = ? ORDER BY 2",
		"EXECUTE", 2, 1, 4, -1},
	{"view", "SELECT table_schema, table_name, '' FROM information_schema.tables WHERE table_type = 'VIEW' AND table_schema = ? ORDER BY 2",
		"SELECT", 1, -1, 3, -1},
	{"trigger", "SELECT trigger_schema, trigger_name, event_object_table FROM information_schema.triggers WHERE trigger_schema = ? ORDER BY 3, action_order, 2",
		"TRIGGER", 2, 1, 4, -1},
	{"event", "SELECT event_schema, event_name, '' FROM information_schema.events WHERE event_schema = ? ORDER BY 2",
		"EVENT", 3, 1, 5, 2},
}

// Read lists the objects of the databases. The last statement of an object creates it, and those before it set up its session.
func Read(ctx context.Context, s *conn.Server, databases []string) (found connector.Objects, err error) {
	found.Flavor = s.Flavor
	pool := s.Pool(nil, false) // an old session lacks the privileges that were granted after its login
	defer pool.Close()
	session, err := pool.Conn(ctx)
	if err != nil {
		return found, s.Wrap("connect", err)
	}
	defer session.Close()
	for i := 0; i < len(databases) && err == nil; i++ {
		err = readDatabase(ctx, s, session, databases[i], &found)
	}
	return found, s.Wrap("list views, routines, triggers and events", err)
}

func readDatabase(ctx context.Context, s *conn.Server, session *sql.Conn, db string, found *connector.Objects) error {
	// A view then names the tables of its own database without it, as it must in a sink of another name.
	if _, err := session.ExecContext(ctx, "USE "+ddl.Quote(db)); err != nil {
		return err
	}
	grants, err := sqlconn.Query(ctx, session, "SHOW GRANTS")
	if err != nil {
		return err
	}
	first, hidden := len(found.List), []string{}
	for _, kind := range objectKinds {
		if kind.name == "event" && s.OceanBase { // not every version has them
			continue
		}
		rows, err := sqlconn.Query(ctx, session, kind.list, db)
		if err != nil {
			return err
		}
		for _, row := range rows {
			o := connector.Object{Kind: kind.name, Schema: db, Name: db + "." + row[1], Drop: "DROP " + strings.ToUpper(kind.name) + " IF EXISTS " + ddl.Quote(row[1])}
			if row[2] != "" {
				o.Table = record.TableName{DB: db, Name: row[2]}
			}
			if o.Create, err = kind.statements(ctx, session, row[1]); err != nil {
				return err
			}
			if o.Create != nil {
				o.Definition = Definer.ReplaceAllString(o.Create[len(o.Create)-1], "$1")
			}
			found.List = append(found.List, o)
		}
		gives := func(privilege string) bool {
			return conn.CertainlyGive(slices.Concat(grants...), privilege, record.TableName{DB: db})
		}
		if !gives(kind.privilege) && (kind.privilege != "EXECUTE" || !gives("SHOW_ROUTINE")) {
			hidden = append(hidden, kind.name+"s")
		}
	}
	noteNeeds(found.List[first:])
	sequences, err := sqlconn.Query(ctx, session, "SELECT table_name FROM information_schema.tables WHERE table_type = 'SEQUENCE' AND table_schema = ? ORDER BY 1", db)
	if err != nil {
		return err
	}
	for _, row := range sequences {
		found.Unseen = append(found.Unseen, "create the sequence "+db+"."+row[0]+" at its present value, and restore the defaults that use it")
	}
	bodies := "SELECT ON mysql.proc"
	if s.Flavor == conn.MySQL && s.Version >= 80020 {
		bodies = "SHOW_ROUTINE ON *.*"
	}
	for i := first; i < len(found.List); i++ {
		if o := &found.List[i]; o.Create == nil && o.Kind == "view" {
			o.ToRead = fmt.Sprintf("GRANT SHOW VIEW ON %s.* TO %s;", ddl.Quote(db), s.Account)
		} else if o.Create == nil && (o.Kind == "function" || o.Kind == "procedure") {
			o.ToRead = fmt.Sprintf("GRANT %s TO %s;", bodies, s.Account)
		}
	}
	if len(hidden) > 0 {
		found.Unseen = append(found.Unseen, fmt.Sprintf("look for the triggers, views, routines and events of %s, not all of which the account may read; "+
			"or GRANT SHOW VIEW, TRIGGER, EVENT, EXECUTE ON %s.* TO %s; GRANT %s TO %[3]s;", db, ddl.Quote(db), s.Account, bodies))
	}
	return nil
}

// statements returns nil if the account may not read the object's definition.
func (k objectKind) statements(ctx context.Context, session *sql.Conn, name string) ([]string, error) {
	rows, err := sqlconn.Query(ctx, session, "SHOW CREATE "+strings.ToUpper(k.name)+" "+ddl.Quote(name))
	if conn.Number(err) != 0 || err == nil && rows[0][k.create] == "" {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	row, settings := rows[0], []string{"sql_mode = ''"}
	literal := func(column int) string { return string(conn.AppendString(nil, row[column])) }
	if k.sqlMode >= 0 {
		settings[0] = "sql_mode = " + literal(k.sqlMode)
	}
	if k.timeZoneName >= 0 {
		settings = append(settings, "time_zone = "+literal(k.timeZoneName))
	}
	return []string{"SET " + strings.Join(append(settings, "collation_connection = "+literal(k.collation)), ", "), row[k.create]}, nil
}

// noteNeeds lists the views and functions that each view uses. The server prints every name in quotes.
func noteNeeds(objects []connector.Object) {
	for i := range objects {
		for _, used := range objects {
			view := &objects[i]
			if view.Kind == "view" && (used.Kind == "view" || used.Kind == "function") && view.Key() != used.Key() &&
				strings.Contains(strings.Join(view.Create, ""), ddl.Quote(strings.TrimPrefix(used.Name, used.Schema+"."))) {
				view.Needs = append(view.Needs, used.Key())
			}
		}
	}
}
