package maxcompute

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"millrace/internal/connector"
	"millrace/internal/connector/kit/warehousesink"
	"millrace/internal/connector/maxcompute/client"
	"millrace/internal/fault"
	"millrace/internal/record"
)

type target struct {
	connector.Env
	client        *client.Client
	manyDatabases bool
	// blockBytes and packBytes are how much of a part goes into one request of each tunnel.
	blockBytes, packBytes int64
	// warned holds the columns whose losses have been logged.
	warned sync.Map
	// alive holds, by id, the function that stops keeping an upsert session alive. keepers are the goroutines that do it.
	alive          sync.Map
	keepers        sync.WaitGroup
	keepAliveEvery time.Duration
}

func connect(ctx context.Context, config connector.SinkConfig, way client.Config) (*target, error) {
	c, err := client.Connect(ctx, way)
	if err != nil {
		return nil, err
	}
	return &target{
		Env: config.Env, client: c, manyDatabases: config.ManyDatabases, blockBytes: blockBytes, packBytes: packBytes, keepAliveEvery: keepAliveEvery,
	}, nil
}

func (t *target) Name(source record.TableName) string {
	if t.manyDatabases && source.DB != "" {
		return tableName(source.DB + "_" + source.Name)
	}
	return tableName(source.Name)
}

// describe returns nil for a table that does not exist.
func (t *target) describe(ctx context.Context, name string) (*client.Table, error) {
	if len(name) > maxName {
		return nil, nil
	}
	held, err := t.client.Describe(ctx, name)
	return held, t.client.Explain("describe table "+name, err)
}

func (t *target) Content(ctx context.Context, source record.TableName) (connector.Content, error) {
	held, err := t.describe(ctx, t.Name(source))
	if held == nil {
		return connector.NoTable, err
	} else if held.Unwritable != "" {
		return connector.NoRows, nil // Check refuses it, and the tunnel could not count it
	}
	hasRows, err := t.client.HasRows(ctx, held)
	if hasRows {
		return connector.HasRows, nil
	}
	return connector.NoRows, t.client.Explain("count the rows of "+held.Name, err)
}

func (t *target) Check(ctx context.Context, layouts []*warehousesink.Layout) (problems []*fault.Problem) {
	for _, layout := range layouts {
		wanted := newShape(t.Name(layout.Source), layout)
		held, err := t.describe(ctx, wanted.name)
		if err != nil {
			return append(problems, fault.From(t.client.Where, err))
		}
		found := wanted.check(t.client.Where, held)
		if wanted.outdates(held) {
			// A reload may be about to empty the table. If none does, Open refuses it.
			for _, problem := range found {
				problem.Warning = true
			}
			found = append(found, wanted.check(t.client.Where, nil)...)
		}
		problems = append(problems, found...)
	}
	return problems
}

func (t *target) Open(ctx context.Context, layout *warehousesink.Layout) (warehousesink.Table, error) {
	wanted := newShape(t.Name(layout.Source), layout)
	// Describing the table again shows the result of the statement, or of another task's concurrent change.
	for looks := 0; looks < 4; looks++ {
		held, err := t.describe(ctx, wanted.name)
		if err != nil {
			return nil, err
		}
		if dropped, err := t.dropIfOutdated(ctx, wanted, held); err != nil {
			return nil, err
		} else if dropped {
			continue
		}
		problems := wanted.check(t.client.Where, held)
		if i := slices.IndexFunc(problems, func(p *fault.Problem) bool { return !p.Warning }); i >= 0 {
			return nil, problems[i]
		}
		if held == nil {
			err = t.client.Explain("create table "+wanted.name, t.client.CreateTable(ctx, wanted.name, wanted.columns, wanted.keys, wanted.primaryKey()))
		} else if missing := wanted.missing(held); len(missing) > 0 {
			err = t.client.Explain("add columns to "+wanted.name, t.client.AddColumns(ctx, wanted.name, missing))
		} else {
			return newTable(t, wanted, held), nil
		}
		if err != nil {
			return nil, err
		}
	}
	return nil, fault.Transient(fmt.Errorf("%s: table %s does not show the columns that it was given", t.client.Where, wanted.name))
}

func (t *target) Clear(ctx context.Context, source record.TableName) error {
	held, err := t.describe(ctx, t.Name(source))
	if held == nil {
		return err
	}
	return t.client.Explain("empty table "+held.Name, t.client.Clear(ctx, held))
}

// Sweep waits for the removals that the checkpoint does not name, such as those of another task that had the table before. The
// sessions of earlier runs need no care, since the service drops one that is not committed within a day.
func (t *target) Sweep(ctx context.Context) error {
	return t.client.Explain("wait for the statements of earlier runs", t.client.AwaitRemovals(ctx))
}

func (t *target) Close() error {
	for id := range t.alive.Range {
		t.letExpire(id.(string))
	}
	t.keepers.Wait()
	t.client.Close()
	return nil
}
