package task

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"millrace/internal/connector"
	"millrace/internal/engine/pipeline"
	"millrace/internal/engine/spotcheck"
	"millrace/internal/engine/verify"
	"millrace/internal/fault"
	"millrace/internal/lib/limit"
	"millrace/internal/record"
	"millrace/internal/task/taskfile"
)

// streamWatched streams, and meanwhile watches for sink tables that something else has replaced. A table's id also
// changes when the table is merely rebuilt, so a table with a new id is compared with its source before the task is
// stopped. The tables of an inherited checkpoint are compared in the same way.
func (o *openTask) streamWatched(ctx context.Context, checkpoint *connector.Checkpoint, until *record.Offset) error {
	if o.ids == nil {
		return o.stream(ctx, checkpoint, until)
	}
	watch, doubted := o.awaitChangedID, doubtedTables{states: replacedTables(checkpoint)}
	if o.inherits(checkpoint) {
		doubted = doubtedTables{states: inheritedTables(checkpoint), inherited: true}
	}
	compares := len(doubted.states) > 0 || doubted.inherited
	var lacking []record.TableName
	if compares {
		o.Env.Metrics.Comparing.Store(true)
		defer o.Env.Metrics.Comparing.Store(false)
		watch = func(ctx context.Context) (err error) {
			lacking, err = o.compareDoubted(ctx, doubted)
			return err
		}
		until = nil // the comparison needs a running stream to tell lag from damage
	}
	both, stop := context.WithCancel(ctx)
	defer stop()
	watched := make(chan error, 1)
	go func() {
		defer stop()
		watched <- fault.Guard(func() error { return watch(both) })()
	}()
	streamErr := fault.Guard(func() error { return o.stream(both, checkpoint, until) })()
	streamEndedFirst := both.Err() == nil || ctx.Err() != nil
	stop()
	watchErr := <-watched
	switch {
	case streamEndedFirst && streamErr == nil && ctx.Err() == nil: // a run must not end well over a restore since the last poll
		found, err := o.recordRestored(ctx, checkpoint, spotcheck.AllScans)
		if found {
			return cmp.Or(err, errAgain)
		}
		return err
	case streamEndedFirst || streamErr != nil && !errors.Is(streamErr, pipeline.ErrRecopy):
		return streamErr
	case watchErr != nil:
		return watchErr
	}
	if !compares {
		_, err := o.recordRestored(ctx, checkpoint, spotcheck.NoScans)
		return cmp.Or(err, errAgain)
	}
	if doubted.inherited {
		if err := o.adopt(ctx, checkpoint, lacking); err != nil {
			return err
		}
	}
	var update connector.Update
	for name, state := range replacedTables(checkpoint) {
		if doubted.states[name] != nil {
			cleared := *state
			cleared.SinkID = ""
			update.Put = append(update.Put, &cleared)
		}
	}
	return cmp.Or(o.commit(ctx, checkpoint, update), errAgain)
}

func replacedTables(checkpoint *connector.Checkpoint) map[record.TableName]*connector.TableState {
	replaced := maps.Clone(checkpoint.Tables)
	maps.DeleteFunc(replaced, func(_ record.TableName, state *connector.TableState) bool { return state.SinkID != connector.Replaced })
	return replaced
}

// doubtedTables are the tables to compare with their sources: those that were replaced, or all those of an inherited checkpoint.
type doubtedTables struct {
	states    map[record.TableName]*connector.TableState
	inherited bool
}

func (d doubtedTables) reason() string {
	if d.inherited {
		return "the task goes on from an earlier task's checkpoint"
	}
	return "something else has replaced or rebuilt them"
}

// compareDoubted returns no error if the tables match their sources, apart from the inherited tables that it returns for a reload.
// With sink.onNotEmpty: keep it compares nothing.
func (o *openTask) compareDoubted(ctx context.Context, doubted doubtedTables) (lacking []record.TableName, _ error) {
	if o.Spec.Sink.OnNotEmpty == taskfile.Keep {
		return nil, nil
	}
	o.Env.Log.Info("comparing sink tables with their sources, since "+doubted.reason(), "tables", len(doubted.states))
	for {
		if err := limit.AwaitResume(ctx, o.Env.Settings); err != nil {
			return nil, err
		}
		report, err := o.Verify(ctx, verify.Options{
			Wanted:        func(name record.TableName) bool { return doubted.states[name] != nil },
			Activity:      func() verify.Activity { return verify.Running },
			RowsOnly:      true,
			BeyondMissing: doubted.inherited,
		})
		if err != nil {
			return nil, err
		}
		if lacking, err = o.judgeDoubted(report, doubted); err != nil {
			return nil, err
		}
		undecided := func(table *verify.Table) bool {
			return table.Inconclusive() && !slices.Contains(lacking, table.Damage.Tables[0])
		}
		if !slices.ContainsFunc(report.Tables, undecided) {
			return lacking, nil
		}
		if err := limit.Sleep(ctx, idGrace); err != nil {
			return nil, err
		}
	}
}

// judgeDoubted returns an error if more rows differ than the task's bad rows explain, unless a reload of the tables that it
// returns will mend them. A bad row explains one source row that the sink lacks and, if it is an update of a table with no key,
// the older version that the sink still has.
func (o *openTask) judgeDoubted(report *verify.Report, doubted doubtedTables) (reloads []record.TableName, _ error) {
	var damaged []string
	var lacking, extra, reloadable int64
	for _, table := range report.Tables {
		different := table.Different()
		if state := doubted.states[table.Damage.Tables[0]]; state != nil && state.Unimported && state.Ownership != connector.Shared {
			different -= table.Missing // the table was not imported, so it never had the older rows
		}
		switch {
		case different == 0:
		case doubted.inherited && o.onlyLacksRows(table, doubted.states):
			reloads, reloadable = append(reloads, table.Damage.Tables...), reloadable+different
		default:
			damaged = append(damaged, table.Name)
			lacking, extra = lacking+different-table.Extra, extra+table.Extra
		}
	}
	badRows, err := o.Connectors.DeadLetterStore(o.Env.Task, o.Dir).Count()
	switch {
	case err != nil || max(lacking+reloadable, extra) <= int64(badRows):
		return nil, err
	case max(lacking, extra) <= int64(badRows):
		return reloads, nil
	}
	what := "something else has replaced or altered %.1000s, as a restore without the task's bookkeeping does, and the rows differ from the source's"
	if doubted.inherited {
		what = "the task goes on from an earlier task's checkpoint, but the rows of %.1000s differ from the source's"
	}
	return nil, fault.New("sink", what, strings.Join(damaged, ", ")).
		WithFix("run `millrace verify --repair`, and then the task; or, if the rows are meant to differ, run once with sink.onNotEmpty: keep")
}
