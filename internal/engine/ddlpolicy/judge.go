package ddlpolicy

import (
	"cmp"
	"context"
	"log/slog"
	"maps"
	"slices"

	"millrace/internal/connector"
	"millrace/internal/fault"
	"millrace/internal/record"
)

type states = map[record.TableName]*connector.TableState

// Verdict is what becomes of one statement.
type Verdict struct {
	// Tables holds every table's state afterwards.
	Tables states
	// Imports is set when the statement has made a table Pending.
	Imports bool

	ddl     *record.DDL // the part of the statement that concerns the sink
	ignored record.DDLKind
	// inherits is set if a new source table reuses the sink table that an ignored DROP has left.
	inherits bool
}

// Judge decides what to do with a statement that Stops has accepted. It changes nothing. Its error may be a
// connector.RecopyError.
func (p Policy) Judge(ctx context.Context, sink connector.Sink, checkpoint *connector.Checkpoint, ddl *record.DDL) (*Verdict, error) {
	before := checkpoint.Tables
	v := &Verdict{Tables: connector.AfterDDL(before, ddl), ddl: ddl}
	if len(ddl.Changes) == 0 {
		return v, nil
	}
	j := judgment{Verdict: v, sink: sink, before: before, queue: sink.Queue != nil}
	if err := j.leaveOutUncreated(ctx); err != nil || len(v.ddl.Changes) == 0 {
		return v, err
	}
	if j.queue && ddl.Partitions != nil && ddl.Partitions.Unrepeatable {
		request := record.Recopy{Tables: ddl.Names(), Cause: ddl.Kind, Reason: "a partition traded rows with a table outside the task: " + excerpt(ddl)}
		return v, cmp.Or(p.Permits(&request), error(&connector.RecopyError{Recopy: request}))
	}
	j.keepHistory(p)
	if choice, kind := p.choose(v.ddl); choice == Ignore {
		v.ignored = kind
		return v, j.ignore(ctx)
	}
	j.protectKeptRows()
	return v, j.apply(ctx)
}

// leaveOutUncreated takes the tables that the sink lacks out of the statement.
func (j judgment) leaveOutUncreated(ctx context.Context) error {
	origins, rest := map[record.TableName]record.TableName{}, *j.ddl
	rest.Changes = nil
	for _, step := range j.ddl.Changes {
		origin := follow(origins, step)
		state := j.before[origin]
		switch {
		case step.Before == nil || state == nil || state.Drift != connector.Uncreated:
			rest.Changes = append(rest.Changes, step)
		case step.After != nil:
			if err := j.checkKeptRows(ctx, record.CreateTable, step.After.TableName, origin); err != nil {
				return err
			}
		}
	}
	if n := len(rest.Changes); n > 0 && n < len(j.ddl.Changes) && rest.Kind != record.DropTable && rest.Kind != record.TruncateTable {
		return connector.Recopy("a DDL replaced a table that is in the sink with a table that is not: "+excerpt(j.ddl), j.ddl.Names()...)
	}
	j.ddl = &rest
	return nil
}

// follow returns the name that a step's table had before the statement, and records that name in origins under the
// table's new name.
func follow(origins map[record.TableName]record.TableName, step record.TableChange) (origin record.TableName) {
	if step.Before != nil {
		var moved bool
		if origin, moved = origins[step.Before.TableName]; !moved {
			origin = step.Before.TableName
		}
		delete(origins, step.Before.TableName)
	}
	if step.After != nil {
		origins[step.After.TableName] = origin
	}
	return origin
}

type judgment struct {
	*Verdict
	sink   connector.Sink
	before states
	queue  bool
}

func (j judgment) exists(ctx context.Context, name record.TableName) (bool, error) {
	if j.queue {
		return true, nil
	}
	content, err := j.sink.Content(ctx, name)
	return content != connector.NoTable, err
}

func (j judgment) edit(name record.TableName, change func(*connector.TableState)) {
	state := connector.TableState{Name: name, Stage: connector.Ready}
	if old := j.Tables[name]; old != nil {
		state = *old
	}
	change(&state)
	j.Tables[name] = &state
}

func stay(state *connector.TableState) {
	state.Drift, state.Ownership = connector.Stayed, connector.Shared
}

func (j judgment) apply(ctx context.Context) error {
	step := j.ddl.Changes[0]
	if j.ddl.Kind != record.CreateTable || step.Before != nil {
		return nil
	}
	if old := j.before[step.After.TableName]; old == nil || old.Drift != connector.Stayed {
		return nil
	}
	exists, err := j.exists(ctx, step.After.TableName)
	if exists {
		// In a warehouse, applying the CREATE would mark the kept rows as removed.
		warehouse := j.sink.IsWarehouse()
		j.inherits = !j.queue || warehouse
		j.edit(step.After.TableName, stay)
	}
	return err
}

func (j judgment) ignore(ctx context.Context) error {
	origins := map[record.TableName]record.TableName{}
	for _, step := range j.ddl.Changes {
		follow(origins, step)
	}
	for _, name := range slices.SortedFunc(maps.Keys(origins), record.TableName.Compare) {
		if err := j.arrive(ctx, name, origins[name]); err != nil {
			return err
		}
	}
	// A name that the source no longer uses stays in the checkpoint for as long as the sink has its table.
	for _, name := range j.ddl.Names() {
		if old := j.before[name]; j.Tables[name] == nil && old != nil && old.Table != nil {
			exists, err := j.exists(ctx, name)
			if err != nil {
				return err
			}
			if exists {
				j.edit(name, stay)
			}
		}
	}
	return nil
}

// arrive sets the state of a table that exists after an ignored statement. Origin is the table's name before the
// statement, or empty for a new table.
func (j judgment) arrive(ctx context.Context, name, origin record.TableName) error {
	if origin == name {
		j.edit(name, stay)
		return nil
	}
	exists, err := j.exists(ctx, name)
	switch old := j.before[name]; {
	case err != nil:
		return err
	case origin == record.TableName{} && exists:
		j.edit(name, stay)
		return nil
	case origin == record.TableName{}:
		j.edit(name, func(state *connector.TableState) { state.Drift, state.Ownership = connector.Uncreated, "" })
		return nil
	case old != nil && old.Table != nil:
		return fault.New("table "+name.String(), "%s is ignore, but that would mix the rows of %s with its own: %s", Key(j.ignored), origin, excerpt(j.ddl)).
			WithFix("set %s to apply for this statement, and run again", Key(j.ignored))
	}
	left, err := j.exists(ctx, origin)
	switch {
	case err != nil:
		return err
	case !exists || left:
		if err := j.checkKeptRows(ctx, j.ignored, name, origin); err != nil {
			return err
		}
		j.Tables[name] = &connector.TableState{Name: name, Table: j.Tables[name].Table, Stage: connector.Pending}
		j.Imports = true
	case j.ddl.Kind != record.RenameTable: // the user has renamed the sink's table, and may not have done the rest
		j.edit(name, stay)
	}
	return nil
}

// checkKeptRows refuses to import a renamed table into a sink table whose rows an earlier ignored statement has kept.
// Depending on sink.onNotEmpty, that import or a later resync would delete those rows or mix the two tables.
func (j judgment) checkKeptRows(ctx context.Context, ignored record.DDLKind, name, origin record.TableName) error {
	if old := j.before[name]; j.queue || old == nil || old.Table != nil || old.Drift != connector.Stayed {
		return nil
	}
	content, err := j.sink.Content(ctx, name)
	if err != nil || content != connector.HasRows {
		return err
	}
	return fault.New("table "+name.String(), "%s is ignore, but that would mix the rows of %s with those that an earlier ignored DDL kept: %s",
		Key(ignored), origin, excerpt(j.ddl)).
		WithFix("rename or drop the sink's table %s, and run again", name.Name)
}

// Enact carries out the verdict on the sink. The run function must apply a statement exactly once.
func (v *Verdict) Enact(ctx context.Context, sink connector.Sink, log *slog.Logger, run func(*record.DDL) error) error {
	switch {
	case len(v.ddl.Changes) == 0:
		return nil
	case v.inherits:
		table := v.ddl.Changes[0].After
		log.Warn("the rows of a new source table go into the sink table of that name, which an ignored DDL left behind", "table", table.String())
		return sink.Create(ctx, table, v.ddl.Defaults, false)
	case v.ignored == "":
		return run(v.ddl)
	}
	log.Warn("ignoring DDL, as "+Key(v.ignored)+" says", "statement", excerpt(v.ddl))
	for _, step := range v.ddl.Changes {
		if v.ddl.Kind == record.AlterTable && step.Before != nil && step.After != nil && cascades(step.Before) != cascades(step.After) {
			log.Warn("an ignored DDL changed a cascading foreign key, which a MySQL sink needs in order to change child rows as the source does",
				"table", step.After.String(), "fix", "make the same change in the sink")
		}
	}
	if v.ddl.Kind != record.AlterTable && v.ddl.Kind != record.RenameTable {
		return nil
	}
	// The sink's wrappers must still see names change, because a mask finds its table and column by name.
	notice := *v.ddl
	notice.Ignored = true
	return sink.Apply(ctx, &notice)
}

// cascades describes what a table's foreign keys do to its rows.
func cascades(table *record.Table) (text string) {
	for _, key := range table.ForeignKeys {
		if key.Cascades() {
			text += key.Name + " " + string(key.OnDelete) + "," + string(key.OnUpdate) + ";"
		}
	}
	return text
}
