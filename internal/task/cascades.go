package task

import (
	"context"
	"slices"

	"millrace/internal/connector"
	"millrace/internal/engine/cascade"
	"millrace/internal/fault"
	"millrace/internal/record"
	"millrace/internal/task/taskfile"
)

// chooseCascades spares a sink that cannot cascade the index, if the source logs the cascaded rows or the user has chosen to go
// without them.
func (o *openTask) chooseCascades() {
	if o.sink.Cascades == connector.NeedsCascades && (o.Spec.Source.IgnoreCascades || o.source.Collator == nil || o.source.LogsCascades) {
		o.sink.Cascades = connector.SkipsCascades
	}
}

func (o *openTask) needsCascadeIndex(checkpoint *connector.Checkpoint) bool {
	// After an upgrade to a server that logs cascades, the older part of the log still lacks them.
	hadIndex := checkpoint != nil && checkpoint.CascadeIndex != "" && !o.Spec.Source.IgnoreCascades && o.source.Collator != nil
	return hadIndex || o.sink.Cascades == connector.NeedsCascades
}

func (o *openTask) cascadeRules() cascade.Rules {
	return cascade.Rules{Transforms: o.transforms, Secret: o.Spec.Source.CascadeSecret, KeepsBadRows: o.Spec.BadRows.Keep}
}

// checkCascadeSecret checks that the index of cascades can protect the hidden values that it needs.
func (o *openTask) checkCascadeSecret(checkpoint *connector.Checkpoint, plan connector.Plan) []*fault.Problem {
	if !o.needsCascadeIndex(checkpoint) {
		return nil
	}
	tables := slices.Clone(plan.Tables)
	if checkpoint != nil {
		// The plan leaves out the tables whose import or reload is unfinished.
		for _, table := range checkpoint.Schemas() {
			if plan.Selection.Has(table.TableName) && !slices.Contains(plan.Tables, table) {
				tables = append(tables, table)
			}
		}
	}
	return o.cascadeRules().Check(tables)
}

// openCascades opens the index of cascades if the sink needs one, and puts it before the sink's store. The checkpoint is nil on
// a first run.
func (o *openTask) openCascades(ctx context.Context, checkpoint *connector.Checkpoint) (err error) {
	needed := o.needsCascadeIndex(checkpoint)
	if needed {
		o.sink.Cascades = connector.NeedsCascades
		if o.cascades, err = cascade.Open(o.Env, o.Dir, o.sink.Store, o.source.Collator, o.cascadeRules(), checkpoint); err != nil {
			return err
		}
		o.sink.Store = o.cascades
	}
	if checkpoint == nil || checkpoint.CascadeIndex == "" || needed && !o.dropsCascade(checkpoint) {
		return nil
	}
	// The position may count changes of a cascade that this run will not make.
	head := checkpoint.Head
	head.Position.Next, head.CascadeIndex = head.Position.Next.EventStart(), ""
	if err := o.commit(ctx, checkpoint, connector.Update{Head: &head}); err != nil || needed {
		return err
	}
	return cascade.Remove(o.Dir)
}

// dropsCascade reports whether a table of a cascade is leaving the selection.
func (o *openTask) dropsCascade(checkpoint *connector.Checkpoint) bool {
	for name := range record.CascadeGroups(checkpoint.Schemas()) {
		if !o.source.Selection().Has(name) {
			return true
		}
	}
	return false
}

// changeLog returns the source's log, with the cascades that the sink needs.
func (o *openTask) changeLog() connector.Log {
	if o.cascades == nil {
		return o.source.Log
	}
	return o.cascades.Stream(o.source.Log)
}

// checkCascadeStart checks a new task that imports nothing. Its index of cascades can only have the rows of the present.
func (o *openTask) checkCascadeStart(tables []*record.Table) (problems []*fault.Problem) {
	if o.sink.Cascades != connector.NeedsCascades || o.Spec.Mode != taskfile.Incremental || o.startsNow() {
		return nil
	}
	for _, table := range tables {
		if i := slices.IndexFunc(table.ForeignKeys, record.ForeignKey.Cascades); i >= 0 {
			problems = append(problems, fault.New("table "+table.String(),
				"the source does not log the cascades of foreign key %s, and no longer has the rows that the table had at source.start", table.ForeignKeys[i].Name).
				WithFix("remove source.start, or set source.cascades: ignore if the sink's readers can do without cascaded changes"))
		}
	}
	return problems
}

func (o *openTask) startsNow() bool {
	return o.Spec.Source.Start == "" || o.Spec.Source.Start == connector.StartNow
}
