package task

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"millrace/internal/connector"
	"millrace/internal/engine/dispatch"
	"millrace/internal/engine/importer"
	"millrace/internal/fault"
	"millrace/internal/record"
	"millrace/internal/task/taskfile"
)

// PreflightError holds every problem that kept a run from starting.
type PreflightError struct {
	Problems []*fault.Problem
	// CutOver is set if one of them is that the task has been cut over.
	CutOver bool
}

func (e *PreflightError) Error() string {
	lines := []string{"preflight failed"}
	for _, problem := range e.Problems {
		lines = append(lines, problem.Error())
	}
	return strings.Join(lines, "\n")
}

// Check runs preflight, changes nothing, and returns every problem and warning.
func (t *Task) Check(ctx context.Context) []*fault.Problem {
	o, sourceErr, sinkErr := t.connect(ctx)
	defer o.close()
	if sinkErr == nil {
		o.sampling = &connector.Sampling{Start: t.Spec.Source.Start, KeepsBad: t.Spec.BadRows.Keep}
	}
	return o.check(ctx, sourceErr, sinkErr)
}

func (o *openTask) preflight(ctx context.Context, sourceErr, sinkErr error) error {
	if o.Env.Settings.Get().Distributed && o.Cluster == nil {
		o.Env.Log.Warn("coordinator.distributed has no effect outside a cluster", "fix", "submit the task to `millrace serve --etcd URLS`")
	}
	var failures []*fault.Problem
	for _, problem := range o.check(ctx, sourceErr, sinkErr) {
		if problem.Warning {
			o.Env.Log.Warn(problem.Where+": "+problem.What, "fix", problem.Fix)
		} else {
			failures = append(failures, problem)
		}
	}
	if len(failures) == 0 || ctx.Err() != nil {
		return ctx.Err()
	}
	return &PreflightError{Problems: failures, CutOver: o.foundCutOver}
}

// check runs the preflight checks. After a problem it continues with every check that can still run.
func (o *openTask) check(ctx context.Context, sourceErr, sinkErr error) []*fault.Problem {
	var problems []*fault.Problem
	note := func(where string, err error) {
		if err != nil {
			problems = append(problems, fault.From(where, err))
		}
	}
	note("source", sourceErr)
	problems = append(problems, o.CheckSettings()...)
	var checkpoint *connector.Checkpoint
	var loadErr error
	if sinkErr == nil {
		checkpoint, loadErr = o.sink.Load(ctx)
	}
	note("sink", cmp.Or(sinkErr, loadErr))
	if checkpoint != nil && !checkpoint.CutOver.IsZero() {
		o.foundCutOver = true
		return append(problems, o.wasCutOver(checkpoint))
	}

	var plan connector.Plan
	if sourceErr == nil {
		returning, refused, err := o.checkReturns(ctx, checkpoint)
		note("sink", err)
		plan = o.plan(ctx, checkpoint, returning, note)
		problems = slices.Concat(problems, refused, o.source.Check(ctx, plan))
		if o.source.OldRowChecker != nil && o.sinkDriver().CurrentRows && !plan.ImportOnly {
			plan.OldRowGaps, err = o.source.OldRowChecker.OldRowGaps(ctx)
			note("source", err)
		}
	}
	if o.partitioned() {
		plan.Tables = nil // the schemas were derived from the sink, and the source has already checked them
	}
	problems = append(problems, dispatch.Unfit(o.sink, plan.Tables, plan.Selection)...)
	if sinkErr != nil {
		return problems
	}
	problems = append(problems, o.sink.Check(ctx, plan)...)
	problems = append(problems, o.transforms.Changed(o.sink, checkpoint, plan.Selection)...)
	problems = append(problems, o.checkTypesUnchanged(checkpoint, plan.Selection)...)
	problems = append(problems, o.checkCascadeSecret(checkpoint, plan)...)
	if loadErr != nil {
		return problems // without the checkpoint, the task's own tables would seem to be someone else's
	}
	typos, err := o.checkExcludes(ctx, checkpoint, plan)
	note("source", err)
	problems = append(problems, typos...)
	if sourceErr == nil && plan.FirstRun {
		problems = slices.Concat(problems, o.checkCascadeChains(ctx, plan.Tables), o.checkCascadeStart(plan.Tables))
	}
	for _, table := range plan.Imports {
		content, err := o.sink.Content(ctx, table.TableName)
		note("sink", err)
		switch {
		case content != connector.HasRows:
		case o.onNotEmpty() == taskfile.Fail:
			problems = append(problems, notEmpty(table.TableName))
		case o.onNotEmpty() == taskfile.Keep && slices.Contains(plan.Exact, table):
			problems = append(problems, fault.New("sink table "+table.Name,
				"it is not empty, and its rows cannot be kept: a table with no key, with cascades or with partial row "+
					"images is emptied whenever its import starts over").
				WithFix("empty it, or set sink.onNotEmpty: truncate"))
		}
	}
	return problems
}

// plan lists the task's tables: those in the checkpoint, and those that are newly selected. It leaves out the
// returning tables, whose sink tables have rows and an old shape until they are reloaded.
func (o *openTask) plan(ctx context.Context, checkpoint *connector.Checkpoint, returning map[record.TableName]bool, note func(string, error)) connector.Plan {
	plan := connector.Plan{
		Selection: o.source.Selection(), SourceInstance: o.source.Instance(), FirstRun: checkpoint == nil,
		PartialImages: o.source.PartialImages(), ImportOnly: o.Spec.Mode == taskfile.Full, Sample: o.sampling,
	}
	if checkpoint != nil {
		// Partition workers, or a running task, have moved past the position.
		if checkpoint.PartitionAssignment == nil && !o.selectionOnly {
			plan.Position = checkpoint.Needed()
		}
		if was := checkpoint.Selection.Database; was != plan.Selection.Database {
			note("", fault.New("task "+o.Spec.Name, "its checkpoint is for the source database %q, not %q", was, plan.Selection.Database).
				WithFix("give this task another name, or start over with `millrace reset`"))
			return plan
		}
		for _, state := range checkpoint.States() {
			// The sink's table need not match while a DDL or a reload is unfinished, or an import is pending.
			reloading := state.Reload != nil && state.Stage != connector.Ready
			settled := state.Stage != connector.Pending && !reloading && !checkpoint.Alters(state.Name)
			if settled && state.Table != nil && plan.Selection.Has(state.Name) {
				plan.Tables = append(plan.Tables, state.Table)
			}
		}
		if plan.Selection.Equal(checkpoint.Selection) {
			return plan
		}
	}
	names, err := o.source.Tables(ctx)
	note("source", err)
	var fresh []*record.Table
	for _, name := range names {
		if checkpoint != nil && checkpoint.Selection.Has(name) || returning[name] {
			continue
		}
		table, err := o.source.Describe(ctx, name)
		note("source", err)
		if table != nil {
			fresh = append(fresh, table)
		}
	}
	plan.Tables = append(plan.Tables, fresh...)
	if checkpoint == nil && o.Spec.Mode == taskfile.Incremental {
		return plan
	}
	plan.Imports = fresh
	groups := dispatch.CascadeGroups(plan.Tables)
	for _, table := range fresh {
		if importer.NeedsExact(table, groups, o.source) {
			plan.Exact = append(plan.Exact, table)
		}
	}
	return plan
}

func notEmpty(name record.TableName) *fault.Problem {
	return fault.New("sink table "+name.Name, "it is not empty, and this task has not written it").
		WithFix("empty it, or set sink.onNotEmpty to truncate (remove its rows) or keep (write over them by key)")
}
