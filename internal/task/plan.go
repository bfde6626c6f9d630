package task

import (
	"context"

	"millrace/internal/fault"
	"millrace/internal/record"
	"millrace/internal/task/planner"
)

// Plan reads the source's schema and data, and returns the draft of a task that moves its application. It changes nothing.
func (t *Task) Plan(ctx context.Context) (*planner.Draft, error) {
	o, err := t.inspect(ctx)
	defer o.close()
	if err != nil {
		return nil, err
	}
	if o.source.CutoverSource == nil || t.sinkDriver().TypeWords == nil {
		return nil, fault.New("plan", "it needs MySQL, MariaDB or PostgreSQL as both the source and the sink").WithFix("for any other route, start from `millrace init`").AsRefusal()
	}
	survey := planner.Survey{Spec: t.Spec, Source: t.sourceDriver(), Sink: t.sinkDriver(), Selection: o.source.Selection()}
	names, err := o.source.Tables(ctx)
	if err != nil {
		return nil, err
	}
	for _, name := range names {
		table, err := o.source.Describe(ctx, name)
		if err != nil {
			return nil, err
		} else if table == nil {
			continue
		}
		surveyed, err := o.surveySink(ctx, table)
		if err == nil && o.source.Profiler != nil && survey.ChangesFamily() {
			o.Env.Log.Info("reading", "table", name.String())
			if surveyed.Profile, err = o.source.Profiler.Profile(ctx, table); err == nil {
				surveyed.WriterRules, err = o.source.CutoverSource.WriterRules(ctx, name)
			}
		}
		if err != nil {
			return nil, err
		}
		survey.Tables = append(survey.Tables, surveyed)
	}
	if survey.Objects, err = o.source.CutoverSource.Objects(ctx); err != nil {
		return nil, err
	}
	survey.Problems = o.source.Check(ctx, o.plan(ctx, nil, nil, func(string, error) {})) // the loop above has met any error
	return survey.Plan(), nil
}

// surveySink returns a table with the types that its columns have in the sink, if that has the table.
func (o *openTask) surveySink(ctx context.Context, table *record.Table) (planner.Table, error) {
	surveyed := planner.Table{Table: table, InSink: map[string]string{}, NullableInSink: map[string]bool{}}
	definition, err := o.sink.Auditor.Definition(ctx, table)
	if definition != nil {
		for _, column := range definition.Columns {
			surveyed.InSink[column.Name], surveyed.NullableInSink[column.Name] = column.Type, !column.NotNull
		}
	}
	return surveyed, err
}
