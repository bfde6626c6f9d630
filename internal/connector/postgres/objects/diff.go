package objects

import (
	"fmt"
	"slices"
	"strings"

	"millrace/internal/connector"
	"millrace/internal/connector/postgres/conn"
	"millrace/internal/fault"
	"millrace/internal/record"
)

// Sink is the database that is to become like the source.
type Sink struct {
	Objects []connector.Object
	// IsOwn reports whether millrace made an index of the table, to which it gave a name of its own.
	IsOwn     func(table record.TableName, index string) bool
	Superuser bool
	// UsedSequences has the name of each sequence that has given out a value.
	UsedSequences map[string]bool
}

// replaceable lists the kinds of object that a user may have in the sink for purposes of their own.
var replaceable = []string{"function", "procedure", "aggregate", "view", "materialized view", Sequence}

// outcome is what becomes of one of the source's objects.
type outcome int

const (
	undecided outcome = iota
	kept
	// made objects lose what depends on them, and altered ones do not.
	made
	altered
	left
)

type diff struct {
	connector.Cutover
	Sink
	move          connector.Move
	moving        map[record.TableName]bool
	source, held  map[string]*connector.Object
	outcomes      map[string]outcome
	drops, makes  []string
	unreadable    string
	otherwiseHeld map[string][]*connector.Object
}

// Diff returns the work that gives the sink the source's objects, as far as they belong to the move. It drops only what it replaces,
// and the indexes that millrace made in place of the source's.
func Diff(move connector.Move, sink Sink) (connector.Cutover, error) {
	d := &diff{
		Sink: sink, move: move, moving: map[record.TableName]bool{}, source: byKey(move.List), held: byKey(sink.Objects),
		outcomes: map[string]outcome{}, otherwiseHeld: map[string][]*connector.Object{},
	}
	for _, table := range move.Tables {
		d.moving[table.TableName] = true
	}
	for i := range sink.Objects {
		if o := &sink.Objects[i]; d.source[o.Key()] == nil {
			d.otherwiseHeld[o.Definition] = append(d.otherwiseHeld[o.Definition], o)
		}
	}
	for i := range move.List {
		if o := &move.List[i]; d.belongs(o) {
			d.settle(o)
		}
	}
	if d.unreadable != "" {
		return d.Cutover, fault.New("source", "the account may not read the sequences, and the sink's must go on from theirs").WithFix("%s", d.unreadable).AsRefusal()
	}
	d.reviewExtras()
	d.listLeftOut()
	slices.Reverse(d.drops)
	d.Switch = slices.Concat(d.drops, d.makes)
	return d.Cutover, nil
}

func byKey(list []connector.Object) map[string]*connector.Object {
	objects := make(map[string]*connector.Object, len(list))
	for i := range list {
		objects[list[i].Key()] = &list[i]
	}
	return objects
}

// belongs reports whether an object is part of the move, even if nothing else needs it.
func (d *diff) belongs(o *connector.Object) bool {
	switch {
	case o.Table != record.TableName{}:
		return d.moving[o.Table]
	case o.Schema != "" && o.Kind != Grant && o.Schema != "pg_catalog":
		return d.move.Selection.HasDatabase(o.Schema)
	default:
		return !slices.ContainsFunc(o.Needs, func(key string) bool { return !d.belongs(d.source[key]) })
	}
}

// settle decides what becomes of an object, after all that it needs.
func (d *diff) settle(o *connector.Object) outcome {
	if known, seen := d.outcomes[o.Key()]; seen {
		return known // undecided, in a cycle
	}
	d.outcomes[o.Key()] = undecided
	var lacking string
	renewed := false
	for _, key := range o.Needs {
		switch d.settle(d.source[key]) {
		case left:
			lacking = key
		case made:
			renewed = true
		default:
		}
	}
	result := d.decide(o, lacking, renewed)
	d.outcomes[o.Key()] = result
	return result
}

// decide adds the work for one object. lacking names something that it needs and the sink will not have. renewed is set if something
// that it needs is made anew.
func (d *diff) decide(o *connector.Object, lacking string, renewed bool) outcome {
	held := d.held[o.Key()]
	isPart := o.Drop == "" && o.Kind != "function" && o.Kind != "procedure" && o.Kind != "partition" && o.Kind != "type" && o.Kind != Table
	switch {
	case o.Table != record.TableName{} && !d.moving[o.Table]:
		if held != nil {
			return kept
		}
		return left
	case o.Kind == SequenceValue && lacking == "" && o.Table == (record.TableName{}) && !d.move.OwnSchema && d.UsedSequences[o.Name] && !renewed:
		return d.leave("set the sequence %s; the sink has used its own of that name, which stays", o.Name)
	case o.Kind == Grant:
		if held == nil && lacking == "" {
			d.Grants = append(d.Grants, o.Create...)
		}
		return kept
	case held != nil && held.Definition == o.Definition && o.Kind != Contents && (!renewed || !isPart && o.Drop == ""):
		d.validate(o, held)
		return kept
	case held != nil && !d.move.OwnSchema && o.Table == (record.TableName{}) && slices.Contains(replaceable, o.Kind):
		return d.leave("create the %s; the sink has its own of that name, which stays", o.Key())
	case o.Kind == SequenceValue && o.Create == nil:
		d.unreadable = o.Definition
		return left
	case lacking != "" && isPart && o.Kind != Default, o.Kind == Locality && !d.Superuser:
		return left
	case lacking != "":
		return d.leave("create the %s, which needs the %s", o.Key(), lacking)
	case o.Kind == Default && d.isRetyped(o.Name):
		return d.leave("check the %s, whose type is not the source's", o.Key())
	case o.Kind == Table && held != nil:
		d.leave("the %s is %s at the source, and %s in the sink", o.Key(), o.Definition, held.Definition)
		return kept
	case o.Kind == Column && held != nil:
		if strings.HasSuffix(o.Definition, " generated") && !strings.HasSuffix(held.Definition, " generated") {
			d.leave("make %s a generated column; it has the source's values, which nothing computes now", o.Name)
		}
		return kept
	case o.Kind == "partition" && (held != nil || d.held[Table+" "+d.rootOf(o)].Definition == "plain"):
		return left
	case o.Kind == Setting:
		return d.leave(`copy the %s, which psql's \drds shows`, o.Key())
	case o.Create == nil:
		return d.leave("create the %s", o.Key())
	case held == nil && d.rename(o):
		return altered
	}
	return d.create(o, held, renewed)
}

func (d *diff) leave(format string, args ...any) outcome {
	d.ByHand = append(d.ByHand, fmt.Sprintf(format, args...))
	return left
}

func (d *diff) isRetyped(column string) bool {
	ours, theirs := d.source[Column+" "+column], d.held[Column+" "+column]
	return ours != nil && theirs != nil && ours.Definition != theirs.Definition
}

// rootOf returns the name of the table above a partition.
func (d *diff) rootOf(o *connector.Object) string {
	for o.Kind != Table {
		o = d.source[o.Needs[0]]
	}
	return o.Name
}

// validate checks the old rows against a constraint that an earlier cut-over added.
func (d *diff) validate(o, held *connector.Object) {
	if (o.Kind == Check || o.Kind == ForeignKey) && len(o.Create) > len(held.Create) {
		d.Afterwards = append(d.Afterwards, o.Create[1])
	}
}

func (d *diff) create(o, held *connector.Object, renewed bool) outcome {
	statements := o.Create
	if (o.Kind == Check || o.Kind == ForeignKey) && len(statements) > 1 {
		statements, d.Afterwards = statements[:1], append(d.Afterwards, statements[1])
	}
	if held != nil && held.Drop != "" {
		d.drops = append(d.drops, held.Drop)
	}
	// These cannot refuse or change a row. A label cannot be used in the transaction that adds it.
	plainIndex := o.Kind == Index && strings.HasPrefix(o.Definition, "CREATE INDEX ") && o.Table != record.TableName{} && held == nil && !renewed
	fullIdentity := strings.HasSuffix(o.Definition, " REPLICA IDENTITY FULL") // the way back needs it
	if (plainIndex || fullIdentity) && !d.needsAltered(o) || slices.Contains([]string{"schema", "extension"}, o.Kind) {
		d.Beforehand = append(d.Beforehand, statements...)
		return kept
	} else if o.Kind == "label" {
		if !renewed {
			d.Beforehand = append(d.Beforehand, statements...)
		}
		return kept
	}
	d.makes = append(d.makes, statements...)
	if held != nil && held.Drop == "" && o.Kind != Sequence {
		return altered
	}
	return made
}

func (d *diff) needsAltered(o *connector.Object) bool {
	return slices.ContainsFunc(o.Needs, func(key string) bool { return d.outcomes[key] != kept })
}

// rename gives the source's name to an index, a key or a partition that the sink has under another, and reports whether there is one.
func (d *diff) rename(o *connector.Object) bool {
	twins := d.otherwiseHeld[o.Definition]
	at := slices.IndexFunc(twins, func(twin *connector.Object) bool { return twin.Kind == o.Kind || o.Kind == Key && twin.Kind == Index })
	if at < 0 || o.Kind != Index && o.Kind != Key && o.Kind != "partition" {
		return false
	}
	twin := twins[at]
	d.otherwiseHeld[o.Definition] = slices.Delete(twins, at, at+1)
	name, table := splitName(o)
	old, _ := splitName(twin)
	statement := "ALTER TABLE " + twin.Name + " RENAME TO " + name
	if twin.Kind == Key {
		statement = "ALTER TABLE " + table + " RENAME CONSTRAINT " + old + " TO " + name
	} else if o.Kind == Key {
		statement = "ALTER TABLE " + table + " ADD CONSTRAINT " + name + " UNIQUE USING INDEX " + old
	}
	d.makes = append(d.makes, statement)
	return true
}

// splitName returns an object's own quoted name, and for a constraint its table's.
func splitName(o *connector.Object) (name, table string) {
	rest := o.Name
	if o.Kind != Key {
		rest = strings.TrimPrefix(strings.TrimPrefix(rest, conn.Quote(o.Schema)+"."), o.Schema+".")
		return rest, ""
	}
	// A quoted name ends at the first " on " that follows an even number of quotes.
	for at := 0; ; at++ {
		if at += strings.Index(rest[at:], " on "); strings.Count(rest[:at], `"`)%2 == 0 {
			return rest[:at], rest[at+len(" on "):]
		}
	}
}

// reviewExtras drops the indexes that millrace made and the source lacks, and reports whatever else may refuse the application's writes.
func (d *diff) reviewExtras() {
	var own []string
	for i := range d.Objects {
		o := &d.Objects[i]
		if !d.moving[o.Table] || !slices.Contains(d.otherwiseHeld[o.Definition], o) {
			continue
		}
		switch o.Kind {
		case Index, Key:
			if name, _ := splitName(o); d.IsOwn(o.Table, unquote(name)) {
				own = append(own, o.Drop)
			} else if (o.Kind == Key || strings.HasPrefix(o.Definition, "CREATE UNIQUE")) && d.held["parent of index "+o.Name] == nil {
				d.leave("drop the %s, unless it is meant to stay; the source lacks it", o.Key())
			}
		case Check, ForeignKey, "trigger", "rule":
			d.leave("drop the %s, unless it is meant to stay; the source lacks it", o.Key())
		}
	}
	d.drops = append(own, d.drops...)
}

// listLeftOut names the tables of the moving schemas that the sink will lack. Users exclude an unlogged table only because no task can
// follow it, and their application still needs it.
func (d *diff) listLeftOut() {
	var names []string
	for _, o := range d.move.List {
		if o.Kind == Table && d.held[o.Key()] == nil && d.move.Selection.HasDatabase(o.Table.DB) && !d.move.Selection.Has(o.Table) {
			names = append(names, o.Name)
		}
	}
	if names != nil {
		d.leave("create the tables that the task leaves out, if the application needs them: %.300s", strings.Join(names, ", "))
	}
}

func unquote(name string) string {
	if !strings.HasPrefix(name, `"`) {
		return name
	}
	return strings.ReplaceAll(name[1:len(name)-1], `""`, `"`)
}
