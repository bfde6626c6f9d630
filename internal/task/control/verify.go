package control

import (
	"context"
	"slices"
	"strings"
	"sync/atomic"

	"millrace/internal/connector"
	"millrace/internal/engine/verify"
	"millrace/internal/fault"
	"millrace/internal/record"
	"millrace/internal/task"
	"millrace/internal/task/statedir"
	"millrace/internal/task/taskfile"
)

// VerifyRequest chooses among a task's tables by pattern.
type VerifyRequest struct {
	Tables  []string `json:"tables,omitempty"`
	Exclude []string `json:"exclude,omitempty"`
	// Repair fixes the rows that differ, and compares them again.
	Repair bool `json:"repair,omitempty"`
}

// Verified is the result of a comparison.
type Verified struct {
	Name string `json:"name"`
	*verify.Report
	Repairs []task.Mending `json:"repairs,omitempty"`
	// After is the second comparison, of the tables that differed.
	After *verify.Report `json:"after,omitempty"`
	// RepairError says why a repair was not made, or not checked.
	RepairError string `json:"repairError,omitempty"`
}

// verifyWatch shows another goroutine how far a call of verify has come.
type verifyWatch struct {
	meter     verify.Meter
	repairing atomic.Bool
}

// Verify implements Upkeep.
func (l *Local) Verify(ctx context.Context, request VerifyRequest) (Verified, error) {
	return l.verify(ctx, request, new(verifyWatch))
}

func (l *Local) verify(ctx context.Context, request VerifyRequest, watch *verifyWatch) (Verified, error) {
	result := Verified{Name: l.folder.Name()}
	job, err := l.newTask(l.target, l.w.Log)
	if err != nil {
		return result, err
	}
	options := verify.Options{
		Patterns: request.Tables, Excluded: request.Exclude, Meter: &watch.meter,
		Activity: func() verify.Activity { return activityOf(l.folder) },
	}
	result.Report, err = job.Verify(ctx, options)
	if err != nil {
		return result, declined(err)
	}
	if len(result.Tables) == 0 {
		problem := fault.New("task "+result.Name, "none of its tables was found, so there is nothing to compare").WithFix("check the tables that you chose, source.tables and the source's URL")
		return result, declined(fault.Declined{Problem: problem, Wrong: len(request.Tables)+len(request.Exclude) > 0})
	}
	if request.Repair && slices.ContainsFunc(result.Tables, (*verify.Table).Mendable) {
		watch.repairing.Store(true)
		if err := l.repair(ctx, []Target{l.target, request.narrow(l.target)}, job, options, &result); err != nil {
			result.RepairError = err.Error()
		}
	}
	return result, nil
}

// narrow returns the target with the request's table patterns as overrides, as if the task had been run with them.
func (r VerifyRequest) narrow(t Target) Target {
	t.Input.Overrides = slices.Clone(t.Input.Overrides)
	for key, patterns := range map[string][]string{taskfile.KeyTables: r.Tables, taskfile.KeyExclude: r.Exclude} {
		if len(patterns) > 0 {
			t.Input.Overrides = append(t.Input.Overrides, taskfile.Override{Flag: key, Key: key, Value: strings.Join(patterns, ",")})
		}
	}
	return t
}

func activityOf(folder *statedir.Folder) verify.Activity {
	switch status := folder.Status(); {
	case folder.Running() && status.Paused:
		return verify.Paused
	case folder.Running():
		return verify.Running
	case status.StartedAt.IsZero():
		return verify.Elsewhere
	default:
		return verify.Stopped
	}
}

// repair fixes the differences and verifies again. It uses the first target whose table selection matches the
// checkpoint, because any other would add or drop tables.
func (l *Local) repair(ctx context.Context, targets []Target, job *task.Task, options verify.Options, result *Verified) (err error) {
	where := "task " + result.Name
	fitting := slices.IndexFunc(targets, func(t Target) bool {
		spec, _, err := l.w.Load(t)
		return err == nil && result.Selection.Equal(connector.Selection{
			Database: result.Selection.Database, Include: spec.Source.Tables, Exclude: spec.Source.Exclude, IgnoreCase: result.Selection.IgnoreCase,
		})
	})
	switch activity := options.Activity(); {
	case !result.HasRun:
		return fault.New(where, "it has not run yet, so it may not repair the sink's tables").
			WithFix("run it, with sink.onNotEmpty: keep or truncate")
	case activity == verify.Elsewhere:
		return fault.New(where, "it has not run with this state folder, and a repair from here would stop the task if it is running elsewhere").
			WithFix("point --state at the task's folder")
	case fitting < 0 && activity == verify.Stopped:
		return fault.New(where, "it last ran with other tables").WithFix("give it the tables of its last run, or run it first")
	}
	var damages []verify.Damage
	var damaged []*verify.Table
	var names []record.TableName
	for _, table := range result.Tables {
		if table.Different() > 0 {
			names = append(names, table.Damage.Tables...)
		}
		if table.Mendable() {
			damages, damaged = append(damages, table.Damage), append(damaged, table)
		}
	}
	if _, err := l.request(ctx, targets[max(0, fitting)], task.Repair, damages, &result.Repairs); err != nil {
		return err
	}
	for i := range result.Repairs {
		result.Repairs[i].Table = damaged[i].Name
	}
	options.AwaitImports, options.Wanted = true, func(name record.TableName) bool { return slices.Contains(names, name) }
	result.After, err = job.Verify(ctx, options)
	if err != nil {
		return err
	}
	for i, mending := range result.Repairs {
		result.Repairs[i].Confirmed = slices.ContainsFunc(result.After.Tables, func(t *verify.Table) bool {
			return t.Name == mending.Table && t.Different() == 0 && t.Skipped == ""
		})
	}
	if i := slices.IndexFunc(result.After.Tables, func(t *verify.Table) bool { return t.Skipped != "" }); i >= 0 {
		return fault.New("table "+result.After.Tables[i].Name, "its repair could not be checked").WithFix("verify it again")
	}
	return nil
}
