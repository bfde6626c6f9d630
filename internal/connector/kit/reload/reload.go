// Package reload imports a table again in place, for every SQL sink.
//
// Each batch of imported rows is looked up in the sink's table, and only the rows that differ are written. Their keys go to a
// staging table among the bookkeeping. At the end the sink deletes the rows whose keys are not there, so it does all the
// collation work. Readers see each row in its old version or its new one, and the stream's replay then makes the table exact,
// as after any import.
//
// If old and new rows have no key in common, whole rows go to the staging table, and replace the old ones in one transaction.
package reload

import (
	"context"
	"crypto/sha256"
	"fmt"
	"sync"

	"millrace/internal/connector"
	"millrace/internal/connector/kit/sqlsink"
	"millrace/internal/record"
)

// Alterer changes the shape of a table whose rows are about to be replaced. Every method is idempotent, and leaves alone
// whatever the plan's Earlier schemas do not explain, since that is the user's.
type Alterer interface {
	// Survey is that of connector.Reloader.
	Survey(ctx context.Context, earlier []*record.Table, renames map[string]string) (userTyped []string, err error)
	// Loosen makes the table take the new rows while it has the old ones. It changes nothing if it fails.
	Loosen(ctx context.Context, plan connector.ReloadPlan) error
	// Tighten gives the table, which has only new rows by now, its final types, constraints and keys.
	Tighten(ctx context.Context, plan connector.ReloadPlan) error
}

// Stager keeps staging tables, whose names have connector.StagingDB. The sink's Import, Content and Drop take those too.
type Stager interface {
	// CreateStaging creates a table with no constraints, whose columns have the types of their namesakes in the sink's table like.
	CreateStaging(ctx context.Context, staging *record.Table, like record.TableName) error
	// StagingTables lists the names of the staging tables that begin with a prefix.
	StagingTables(ctx context.Context, prefix string) ([]string, error)
	// Sweep deletes the plan's rows that match no row of the staging table in its columns.
	Sweep(ctx context.Context, plan connector.ReloadPlan, staging *record.Table) (deleted int64, err error)
	// Pairing describes the sink's table for a replacement.
	Pairing(ctx context.Context, table *record.Table) (sqlsink.Pairing, error)
	// Replace carries out a replacement in one transaction.
	Replace(ctx context.Context, replacement *sqlsink.Replacement) error
}

// Tables is what a sink must offer, beside an Auditor and a Namer.
type Tables interface {
	Alterer
	Stager
}

type reloader struct {
	connector.Sink
	Tables
	env connector.Env
	// prefix starts the name of each of the task's staging tables.
	prefix string
	// active holds the *comparison of each sink table that is being reloaded, by its Target.
	active sync.Map
}

// Add gives a sink a Reloader. key identifies the task in the sink's bookkeeping.
func Add(sink connector.Sink, tables Tables, env connector.Env, key string) connector.Sink {
	r := &reloader{Sink: sink, Tables: tables, env: env, prefix: "reload_" + digest(key) + "_"}
	sink.Reloader, sink.Writer, sink.Schemas, sink.Store = r, r, r, r
	return sink
}

func digest(text string) string { return fmt.Sprintf("%.6x", sha256.Sum256([]byte(text))) }

// Target implements connector.Reloader.
func (r *reloader) Target(name record.TableName) string { return r.Namer.SinkName(name) }

// stagingFor returns the schema of the plan's staging table.
func (r *reloader) stagingFor(plan connector.ReloadPlan) *record.Table {
	table := plan.Table
	staging := &record.Table{
		TableName: record.TableName{DB: connector.StagingDB, Name: r.prefix + digest(r.Target(table.TableName))},
		Flavor:    table.Flavor, UserTypes: table.UserTypes,
	}
	for _, c := range stagedColumns(plan) {
		staging.Columns = append(staging.Columns, table.Columns[c])
	}
	return staging
}

// stagedColumns returns the places of the columns that go to the staging table.
func stagedColumns(plan connector.ReloadPlan) (columns []int) {
	if !plan.Whole {
		return plan.Table.Key()
	}
	for c := range plan.Table.Columns {
		columns = append(columns, c)
	}
	return columns
}

// BeginReload implements connector.Reloader.
func (r *reloader) BeginReload(ctx context.Context, plan connector.ReloadPlan, resume bool) error {
	r.active.Delete(r.Target(plan.Table.TableName))
	staging := r.stagingFor(plan)
	if resume && plan.Filled {
		if content, err := r.Content(ctx, staging.TableName); err != nil {
			return err
		} else if content == connector.NoTable {
			return connector.ErrStagingLost
		}
	}
	if plan.Within == nil {
		if err := r.Loosen(ctx, plan); err != nil || !plan.Filled {
			return err
		}
	}
	if !resume {
		if err := r.Sink.Drop(ctx, staging.TableName); err != nil {
			return err
		}
		if err := r.CreateStaging(ctx, staging, plan.Table.TableName); err != nil {
			return err
		}
	}
	r.active.Store(r.Target(plan.Table.TableName), &comparison{sink: r.Sink, staging: staging, whole: plan.Whole})
	return nil
}

// Import implements connector.Writer.
func (r *reloader) Import(ctx context.Context, rows connector.Rows) error {
	c, reloading := r.active.Load(r.Target(rows.Table.TableName))
	switch {
	case rows.SetAside && (!reloading || c.(*comparison).whole):
		return nil
	case rows.Encoded.Rows > 0 && reloading:
		return connector.ErrNeedsRows
	case rows.SetAside:
		return c.(*comparison).record(ctx, rows)
	case reloading:
		return c.(*comparison).take(ctx, rows)
	default:
		return r.Sink.Import(ctx, rows)
	}
}

// EndReload implements connector.Reloader.
func (r *reloader) EndReload(ctx context.Context, plan connector.ReloadPlan) error {
	active, reloading := r.active.Load(r.Target(plan.Table.TableName))
	if !reloading {
		return r.Tighten(ctx, plan)
	}
	c := active.(*comparison)
	if plan.Within != nil {
		plan.Portions = []connector.Portion{connector.PortionWhere(plan.Table, *plan.Within)}
	}
	var deleted int64
	var err error
	if plan.Whole {
		err = r.replace(ctx, plan, c.staging)
	} else {
		deleted, err = r.Sweep(ctx, plan, c.staging)
	}
	if err == nil && plan.Within == nil {
		err = r.Tighten(ctx, plan)
	}
	if err != nil {
		return err
	}
	done := "table reloaded"
	if plan.Within != nil {
		done = "partition read"
	}
	r.env.Log.Info(done, "table", plan.Table.String(), "written", c.written.Load(), "deleted", deleted)
	r.active.Delete(r.Target(plan.Table.TableName))
	return r.Sink.Drop(ctx, c.staging.TableName)
}

func (r *reloader) replace(ctx context.Context, plan connector.ReloadPlan, staging *record.Table) error {
	pairing, err := r.Pairing(ctx, plan.Table)
	if err != nil {
		return err
	}
	replacement := sqlsink.NewReplacement(plan, staging, pairing)
	old := replacement.Old
	if old == nil {
		return r.Replace(ctx, replacement)
	}
	if err := r.Sink.Drop(ctx, old.TableName); err != nil {
		return err
	}
	if err := r.CreateStaging(ctx, old, plan.Table.TableName); err != nil {
		return err
	}
	if err := r.Replace(ctx, replacement); err != nil {
		return err
	}
	return r.Sink.Drop(ctx, old.TableName)
}

// Drop implements connector.Schemas.
func (r *reloader) Drop(ctx context.Context, name record.TableName) error {
	r.active.Delete(r.Target(name))
	return r.Sink.Drop(ctx, name)
}

// DropStaging implements connector.Reloader.
func (r *reloader) DropStaging(ctx context.Context) error {
	r.active.Clear()
	names, err := r.StagingTables(ctx, r.prefix)
	for _, name := range names {
		if err == nil {
			err = r.Sink.Drop(ctx, record.TableName{DB: connector.StagingDB, Name: name})
		}
	}
	return err
}

// Forget implements connector.Store. Dropping a table takes the fence, which only a task that has run can raise.
func (r *reloader) Forget(ctx context.Context) error {
	names, err := r.StagingTables(ctx, r.prefix)
	if len(names) > 0 {
		if _, err = r.Acquire(ctx, 0); err == nil {
			err = r.DropStaging(ctx)
		}
	}
	if err != nil {
		return err
	}
	return r.Sink.Forget(ctx)
}
