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
// stopped.
func (o *openTask) streamWatched(ctx context.Context, checkpoint *connector.Checkpoint, until *record.Offset) error {
	if o.ids == nil {
		return o.stream(ctx, checkpoint, until)
	}
	watch, replaced := o.awaitChangedID, replacedTables(checkpoint)
	if len(replaced) > 0 {
		watch = func(ctx context.Context) error { return o.compareReplaced(ctx, replaced) }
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
	if len(replaced) == 0 {
		_, err := o.recordRestored(ctx, checkpoint, spotcheck.NoScans)
		return cmp.Or(err, errAgain)
	}
	var update connector.Update
	for name, state := range replacedTables(checkpoint) {
		if replaced[name] != nil {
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

// compareReplaced returns nil if the replaced tables match their sources, or if sink.onNotEmpty is keep.
func (o *openTask) compareReplaced(ctx context.Context, replaced map[record.TableName]*connector.TableState) error {
	if o.Spec.Sink.OnNotEmpty == taskfile.Keep {
		return nil
	}
	o.Env.Log.Info("comparing sink tables with their sources, since something else has replaced or rebuilt them", "tables", len(replaced))
	for {
		if err := limit.AwaitResume(ctx, o.Env.Settings); err != nil {
			return err
		}
		report, err := o.Verify(ctx, verify.Options{
			Wanted:   func(name record.TableName) bool { return replaced[name] != nil },
			Activity: func() verify.Activity { return verify.Running },
			RowsOnly: true,
		})
		if err != nil {
			return err
		}
		if err := o.judgeReplaced(report, replaced); err != nil {
			return err
		}
		if !slices.ContainsFunc(report.Tables, (*verify.Table).Inconclusive) {
			return nil
		}
		if err := limit.Sleep(ctx, idGrace); err != nil {
			return err
		}
	}
}

// judgeReplaced returns an error if more rows differ than the task's bad rows explain. A bad row explains one source
// row that the sink lacks and, if it is an update of a table with no key, the older version that the sink still has.
func (o *openTask) judgeReplaced(report *verify.Report, replaced map[record.TableName]*connector.TableState) error {
	var damaged []string
	var lacking, extra int64
	for _, table := range report.Tables {
		different := table.Different()
		if state := replaced[table.Damage.Tables[0]]; state != nil && state.Unimported && state.Ownership != connector.Shared {
			different -= table.Missing // the table was not imported, so it never had the older rows
		}
		if different > 0 {
			damaged = append(damaged, table.Name)
			lacking, extra = lacking+different-table.Extra, extra+table.Extra
		}
	}
	badRows, err := o.Connectors.DeadLetterStore(o.Env.Task, o.Dir).Count()
	if err != nil || max(lacking, extra) <= int64(badRows) {
		return err
	}
	return fault.New("sink", "something else has replaced or altered %.1000s, as a restore without the task's bookkeeping does, "+
		"and the rows differ from the source's", strings.Join(damaged, ", ")).
		WithFix("run `millrace verify --repair`, and then the task; or, if the rows are meant to differ, run once with sink.onNotEmpty: keep")
}
