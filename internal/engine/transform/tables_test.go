package transform

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"millrace/internal/connector"
	"millrace/internal/fault"
	"millrace/internal/record"
)

func TestPreflight(t *testing.T) {
	tables := []*record.Table{
		table(t, "p (id INT PRIMARY KEY, n INT)"), table(t, "q (id INT PRIMARY KEY, n BIGINT UNSIGNED)"), table(t, "log (n INT)"), table(t, "log2 (n INT)"),
		table(t, "c (id INT PRIMARY KEY, p INT, FOREIGN KEY (p) REFERENCES p (id) ON DELETE SET NULL)"),
		table(t, "r (id INT PRIMARY KEY, n INT)"),
	}
	only := func(names string, rule Rule) Rule {
		rule.Tables = strings.Fields(names)
		return rule
	}
	for want, rule := range map[string]Rule{
		"drop or replace id, a column of the key":    only("q", Rule{Include: []string{"n"}}),
		"mask id, a column of the key":               only("q", Rule{Mask: []Mask{{Column: "id", Method: Partial}}}),
		"in shop.q, filter: there is no column m":    only("q", Rule{Filter: "m > 1"}),
		"must be a condition":                        only("q", Rule{Filter: "string(n)"}),
		"none of its tables has a column emial":      {Mask: []Mask{{Column: "emial", Method: Null}}},
		"none of the task's tables matches nothing":  only("nothing", Rule{Filter: "true"}),
		"two columns called id":                      only("q", Rule{Rename: []Renaming{{"n", "id"}}}),
		"is no value of bigint":                      only("q", Rule{Mask: []Mask{{Column: "n", Method: Constant, Value: "x"}}}),
		"cannot read JSON from n":                    only("q", Rule{Parse: []Field{{From: "n", Name: "a", Type: "int"}}}),
		"while the transforms filter the parent":     only("p", Rule{Filter: "n > 1"}),
		"while the transforms skip operations":       only("c", Rule{Skip: []string{"delete"}}),
		"by a column that the cascade changes":       only("c", Rule{Filter: "p != null"}),
		"mask its columns":                           only("p", Rule{Mask: []Mask{{Column: "id", Method: Hash, Secret: "s"}}}),
		"go to r, but nothing tells their rows":      only("q", Rule{Route: "r"}),
		"go to x, but nothing tells their rows":      only("q r", Rule{Route: "x", Add: []Computed{{Name: "db", Value: "$db"}}}),
		"but one has no key":                         only("log*", Rule{Route: "x", DisjointKeys: true}),
		"but they disagree on the column n":          only("q r", byOrigin),
		"its transforms need whole rows, and the so": only("r", Rule{Filter: "n > 0"}),
	} {
		problems := newRig(t, rule).Check(t.Context(), connector.Plan{FirstRun: true, Tables: tables, PartialImages: strings.Contains(want, "whole")})
		if len(problems) != 1 || !strings.Contains(problems[0].What, want) || problems[0].Fix == "" {
			t.Errorf("got %v, want %s", problems, want)
		}
	}
	childAlone := connector.Plan{FirstRun: true, Tables: tables[4:5], Selection: connector.Selection{Include: []string{"c"}}}
	if problems := newRig(t, Rule{Filter: "id > 1"}).Check(t.Context(), childAlone); problems != nil {
		t.Errorf("the transforms are blamed for a parent that is not in the task: %v", problems)
	}
}

func TestOnlyValuesThatStayDistinctKeepAUniqueIndex(t *testing.T) {
	users := table(t, "users (id INT PRIMARY KEY, mail VARCHAR(50) NOT NULL, UNIQUE KEY (mail(9)))")
	for _, c := range []struct {
		rule Rule
		want string
	}{
		{Rule{Filter: "id > 0", Route: "x"}, "defined true, unique 2"},
		{Rule{Mask: []Mask{{Column: "mail", Method: Hash, Secret: "s"}}}, "defined false, unique 2"},
		{Rule{Mask: []Mask{{Column: "mail", Method: Partial}}}, "defined false, unique 1"},
		{Rule{Add: []Computed{{Name: "mail", Value: "lower(mail)"}}}, "defined false, unique 1"},
		{Rule{Skip: []string{"delete"}}, "defined false, unique 1"},
		{Rule{DisjointKeys: true}, "defined false, unique 1"},
	} {
		p, err := newRig(t, c.rule).set.compile(users)
		if err != nil {
			t.Fatal(err)
		}
		if got := fmt.Sprintf("defined %t, unique %d", p.out.Definition != "", len(p.out.UniqueIndexes())); got != c.want {
			t.Errorf("%+v: %s", c.rule, got)
		}
	}
}

func TestDDLOnAReshapedTable(t *testing.T) {
	const columns = "t (id INT PRIMARY KEY, n INT, mail VARCHAR(9), junk INT"
	rule := Rule{Filter: "n > 0", Mask: []Mask{{Column: "mail", Method: Partial}}, Exclude: []string{"junk"}, Route: "u"}
	for after, want := range map[string]string{
		"t (id INT PRIMARY KEY, n INT, mail VARCHAR(9))":                     "1 1 *",
		"t (id INT PRIMARY KEY, n INT, mail VARCHAR(9), junk TEXT)":          "1 1 *",
		columns + ", KEY (n))":                                               "1 1 *",
		columns + ", a INT, b INT NOT NULL DEFAULT 4)":                       "1 1 * NULL 4",
		columns + ", a DECIMAL(3,2) DEFAULT 1.50, b VARCHAR(1) DEFAULT 'x')": "1 1 * 1.50 x",
		columns + ", a DATE DEFAULT '2026-01-31')":                           "recopy",
		columns + ", a INT NOT NULL)":                                        "recopy",
		columns + ", a DATETIME DEFAULT NOW())":                              "recopy",
		"t (id INT PRIMARY KEY, n BIGINT, mail VARCHAR(20), junk INT)":       "1 1 *",
		columns + ", a TEXT NOT NULL DEFAULT ('x'), b INT DEFAULT (0))":      "1 1 * x 0",
		"t (id INT, n INT, mail VARCHAR(9), junk INT)":                       "recopy",
		"t (id INT PRIMARY KEY, mail VARCHAR(9), junk INT)":                  "there is no column n",
		"t (id INT PRIMARY KEY, n INT, post VARCHAR(9), junk INT)":           "removed mail, which a transform hides, and added post",
	} {
		before := table(t, columns+")")
		r := newRig(t, rule).start(before)
		r.load(before, row(1, 1, "a", 1))
		err := r.apply(record.AlterTable, before, table(t, after))
		switch recopy, again := errors.AsType[*connector.RecopyError](err); {
		case again && (want != "recopy" || recopy.Tables[0] != before.TableName):
			t.Errorf("%s: %v of %v", after, err, recopy.Tables)
		case err == nil:
			r.expect("SELECT * FROM u", want)
		case !again:
			r.fails(err, want)
		}
	}
}

func TestRenamedTables(t *testing.T) {
	const columns = " (id INT PRIMARY KEY, mail TEXT)"
	a, b := table(t, "in_a"+columns), table(t, "in_b"+columns)
	r := newRig(t, Rule{Tables: []string{"in_*"}, Exclude: []string{"mail"}, Route: "x_{table}"}).start(a)
	r.load(a, row(1, "m"))
	r.fails(r.apply(record.RenameTable, a, table(t, "out_a"+columns)), "no transform hides mail")
	r.must(r.apply(record.RenameTable, a, b))
	r.expect("SELECT * FROM x_in_b", "1")
	if _, again := errors.AsType[*connector.RecopyError](r.apply(record.RenameTable, table(t, "out_a"+columns), a)); !again {
		t.Error("rows that no rule has seen passed for transformed ones")
	}
}

func (r *rig) content(table *record.Table, want connector.Content) {
	r.Helper()
	if got, err := r.Content(r.Context(), table.TableName); got != want || err != nil {
		r.Fatalf("%s has content %d (%v), want %d", table, got, err, want)
	}
}

func TestTaggedTablesLeaveEachOtherAlone(t *testing.T) {
	a, b := table(t, "a (id INT PRIMARY KEY)"), table(t, "b (id INT PRIMARY KEY)")
	r := newRig(t, byOrigin).start(a)
	r.load(a, row(1))
	r.content(a, connector.HasRows)
	r.content(b, connector.NoRows)
	r.must(r.apply(record.CreateTable, nil, b))
	r.must(r.stage(b, connector.Ready))
	r.load(b, row(1))
	r.must(r.apply(record.TruncateTable, a, a))
	r.expect("SELECT * FROM whole", "1 b")
	r.load(a, row(2))
	r.must(r.apply(record.DropTable, b, nil))
	r.expect("SELECT * FROM whole", "2 a")
	r.must(r.Save(t.Context(), connector.Update{Remove: []record.TableName{b.TableName}}))
	r.must(r.Drop(t.Context(), a.TableName))
	r.content(a, connector.NoTable)
}

func TestDisjointTablesStartOverTogether(t *testing.T) {
	a, b := table(t, "a (id INT PRIMARY KEY)"), table(t, "b (id INT PRIMARY KEY)")
	r := newRig(t, Rule{Route: "whole", DisjointKeys: true}).start(a)
	r.load(a, row(1))
	r.content(b, connector.NoRows)
	r.must(r.stage(b, connector.Pending))
	r.must(r.Empty(t.Context(), b.TableName)) // as after a crash before its turn
	r.must(r.stage(b, connector.Ready))
	r.recopies(r.apply(record.TruncateTable, b, b))
	r.fails(r.Drop(t.Context(), b.TableName), "cannot tell them from those of shop.a")
	r.expect("SELECT * FROM whole", "1")

	if err := r.stage(b, connector.Pending); !fault.IsTransient(err) {
		t.Fatalf("got %v, want a restart", err)
	}
	checkpoint, err := r.Load(t.Context())
	if r.must(err); checkpoint.Tables[a.TableName].Stage != connector.Pending {
		t.Fatal("the other table does not start over")
	}
	r.must(r.Drop(t.Context(), b.TableName)) // its rows stay until the other table's reload ends
	r.expect("SELECT * FROM whole", "1")
}

func TestChangedRules(t *testing.T) {
	items := table(t, "items (id INT PRIMARY KEY, n INT)")
	hash := func(secret Secret) Rule { return Rule{Mask: []Mask{{Column: "n", Method: Hash, Secret: secret}}} }
	first := newRig(t, hash("one")).start(items)
	verdict := func(rules ...Rule) string {
		r := openRig(t, first.path, rules...)
		checkpoint, err := r.Load(t.Context())
		r.must(err)
		problems := r.set.Changed(r.Sink, checkpoint, connector.Selection{})
		if len(problems) > 0 && !problems[0].Warning {
			if strings.Contains(problems[0].What, "secret") != (rules != nil) {
				t.Errorf("the secret must be named just if there is one: %v", problems[0])
			}
			return "refused"
		}
		_, err = r.Acquire(t.Context(), 0)
		r.must(err)
		return fmt.Sprint(len(problems), " warnings")
	}
	got := strings.Join([]string{
		verdict(hash("one"), Rule{Exclude: []string{"absent"}}), verdict(hash("two")), verdict(), verdict(hash("one"), Rule{Route: "x"}),
		verdict(hash("two"), Rule{KeepOldRows: true}), verdict(hash("two"), Rule{Skip: []string{"delete"}}), verdict(hash("two")),
	}, ", ")
	if got != "0 warnings, refused, refused, refused, 1 warnings, 0 warnings, refused" {
		t.Error(got)
	}
}

func TestShapesMapBothWays(t *testing.T) {
	r := newRig(t, byOrigin, Rule{Mask: []Mask{{Column: "mail", Method: Null}}, Rename: []Renaming{{"id", "no"}}}).start()
	shaper := r.Shaper
	r.must(shaper.Reshape(t.Context(), table(t, "a (id INT PRIMARY KEY, mail TEXT)"), nil))
	r.must(shaper.Reshape(t.Context(), table(t, "a (id INT PRIMARY KEY, mail TEXT, n INT)"), nil))
	r.expect("SELECT name FROM pragma_table_info('whole')", "no, mail, shard, n")
	shape, err := shaper.Shape(t.Context(), record.TableName{DB: "shop", Name: "a"})
	r.must(err)
	if shape.Name != "a" || len(shape.Columns) != 2 || shape.Columns[0].Name != "id" || fmt.Sprint(shape.Key()) != "[0]" {
		t.Errorf("got %+v", shape)
	}
}

func TestTypoInARuleThatConcealsStopsALaterRunToo(t *testing.T) {
	plan := connector.Plan{Tables: []*record.Table{table(t, "customers (id INT PRIMARY KEY, email VARCHAR(9))")}}
	mask := func(column string) []Mask { return []Mask{{Column: column, Method: Null}} }
	for _, c := range []struct {
		rule  Rule
		stops bool
	}{
		{Rule{Mask: mask("emial")}, true},
		{Rule{Exclude: []string{"e_mail"}}, true},
		{Rule{Tables: []string{"custmers"}, Mask: mask("email")}, true},
		{Rule{Tables: []string{"shop.customer"}, Filter: "id > 0"}, true},
		{Rule{Mask: mask("phone")}, false},
		{Rule{Exclude: []string{"email", "email2"}}, false},
		{Rule{Tables: []string{"customers2*"}, Mask: mask("email")}, false},
	} {
		if problems := newRig(t, c.rule).Check(t.Context(), plan); len(problems) != 1 || problems[0].Warning == c.stops {
			t.Errorf("%+v: got %v, want one problem that stops the task: %t", c.rule, problems, c.stops)
		}
	}
}

func TestAQueuesDDLDropsAndRenamesColumns(t *testing.T) {
	before := table(t, "t (id int PRIMARY KEY, secret int, gone int, a int)")
	r := newRig(t, Rule{Exclude: []string{"secret"}, Add: []Computed{{Name: "twice", Value: "id * 2"}}, Route: "u"}).start(before)
	r.load(before, row(1, 2, 3, 4))
	alter := func(definition string, lineage ...int) error {
		change := record.TableChange{Before: before, After: table(t, definition), Lineage: lineage}
		before = change.After
		return r.Apply(r.Context(), &record.DDL{Kind: record.AlterTable, Structural: true, Changes: []record.TableChange{change}})
	}
	r.must(alter("t (id int PRIMARY KEY, secret int, a int)", 0, 1, 3))
	r.must(alter("t (id int PRIMARY KEY, secret int, b int)", 0, 1, 2))
	r.expect("SELECT b, * FROM u", "4 1 4 2")
	r.fails(alter("t (id int PRIMARY KEY, shown int, b int)", 0, 1, 2), "which a transform hides")
}
