package parquet

import (
	"context"
	"errors"
	"fmt"
	"path"
	"path/filepath"
	"strings"
	"sync"

	pq "github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/compress"
	"golang.org/x/sync/errgroup"

	"millrace/internal/connector"
	"millrace/internal/connector/kit/warehousesink"
	"millrace/internal/record"
)

// target is one folder or prefix of tables, as one task sees it. A ticket is a file's published path below the root.
type target struct {
	connector.Env
	where, root   string
	manyDatabases bool
	codec         compress.Codec
	storage       storage
	staging       staging
	store         *store
}

// Name implements warehousesink.Target.
func (t *target) Name(source record.TableName) string {
	if t.manyDatabases {
		return folderName(source.DB) + "/" + folderName(source.Name)
	}
	return folderName(source.Name)
}

func (t *target) folder(source record.TableName) string { return filepath.Join(t.root, t.Name(source)) }

// Content implements warehousesink.Target.
func (t *target) Content(ctx context.Context, source record.TableName) (connector.Content, error) {
	operation := "look at table " + source.String()
	if exists, err := t.storage.hasFolder(ctx, t.folder(source)); !exists {
		return connector.NoTable, diskError(t.where, operation, err)
	}
	found, err := t.findFile(ctx, t.folder(source), func(path string) bool { return t.mayHaveRows(ctx, path) })
	if found != "" {
		return connector.HasRows, nil
	}
	return connector.NoRows, diskError(t.where, operation, err)
}

func isData(e entry) bool { return !e.isFolder && strings.HasSuffix(e.name, extension) }

func isPartition(e entry) bool { return e.isFolder && strings.Contains(e.name, "=") }

// findFile returns the first data file of a table that matches, or "".
func (t *target) findFile(ctx context.Context, folder string, matches func(path string) bool) (string, error) {
	for e, err := range t.storage.list(ctx, folder) {
		if err != nil {
			return "", err
		}
		inner := filepath.Join(folder, e.name)
		if isData(e) && matches(inner) {
			return inner, nil
		} else if isPartition(e) {
			if found, err := t.findFile(ctx, inner, matches); found != "" || err != nil {
				return found, err
			}
		}
	}
	return "", nil
}

// mayHaveRows reports whether a file has rows. It assumes that an unreadable file does.
func (t *target) mayHaveRows(ctx context.Context, path string) bool {
	f, size, err := t.storage.open(ctx, path)
	if err != nil {
		return true
	}
	defer f.Close()
	data, err := pq.OpenFile(f, size, pq.SkipPageIndex(true), pq.SkipBloomFilters(true))
	return err != nil || data.NumRows() > 0
}

// Open implements warehousesink.Target.
func (t *target) Open(ctx context.Context, layout *warehousesink.Layout) (warehousesink.Table, error) {
	if problems := t.checkNames(layout); len(problems) > 0 {
		return nil, problems[0]
	}
	if err := t.checkLevels(ctx, layout); err != nil {
		return nil, err
	}
	if err := t.storage.makeFolder(ctx, t.folder(layout.Source)); err != nil {
		return nil, diskError(t.where, "create table "+layout.Source.String(), err)
	}
	return newTable(t, layout), nil
}

// Clear implements warehousesink.Target. It leaves what is neither a data file nor a partition's folder.
func (t *target) Clear(ctx context.Context, source record.TableName) error {
	if err := t.store.confirm(ctx); err != nil {
		return err
	}
	return diskError(t.where, "empty table "+source.String(), t.clearFolder(ctx, t.folder(source)))
}

func (t *target) clearFolder(ctx context.Context, folder string) error {
	var partitions []string
	empty := true
	err := removeWhere(ctx, t.storage, folder, func(e entry) bool {
		empty = false
		if isPartition(e) {
			partitions = append(partitions, filepath.Join(folder, e.name))
		}
		return isData(e)
	})
	if err != nil || empty {
		return err
	}
	for _, partition := range partitions {
		if err := t.clearFolder(ctx, partition); err != nil {
			return err
		}
		t.storage.removeIfEmpty(partition)
	}
	return t.storage.syncFolders(map[string]bool{folder: true})
}

// Publish implements warehousesink.Target.
func (t *target) Publish(ctx context.Context, tickets []string) error {
	const operation = "publish files"
	if err := t.storage.settle(); err != nil {
		return diskError(t.where, operation, err)
	}
	for _, ticket := range tickets {
		if !filepath.IsLocal(ticket) || !strings.HasSuffix(ticket, extension) {
			return t.store.damaged(fmt.Errorf("it lists %q, which is no data file of this folder", ticket))
		}
	}
	var mu sync.Mutex
	var expired []string
	changed := map[string]bool{}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(t.storage.parallelism())
	for _, ticket := range tickets {
		group.Go(func() error {
			if err := ctx.Err(); err != nil {
				return err
			}
			err := t.storage.move(ctx, t.staging.path(path.Base(ticket)), filepath.Join(t.root, ticket))
			mu.Lock()
			defer mu.Unlock()
			if errors.Is(err, warehousesink.ErrExpired) {
				expired = append(expired, ticket)
				return nil
			}
			// Sync the folders even if the file was already in place: the process that moved it there may have died before
			// syncing.
			for folder := ticket; folder != "."; {
				folder = path.Dir(folder)
				changed[filepath.Join(t.root, folder)] = true
			}
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return diskError(t.where, operation, err)
	}
	if err := t.storage.syncFolders(changed); err != nil {
		return diskError(t.where, operation, err)
	}
	if len(expired) > 0 {
		return fmt.Errorf("%w: %d of %d files, such as %s, are neither in their tables nor in %s",
			warehousesink.ErrExpired, len(expired), len(tickets), expired[0], t.staging.folder)
	}
	return nil
}

// Sweep implements warehousesink.Target.
func (t *target) Sweep(ctx context.Context) error {
	return diskError(t.where, "remove uncommitted files", t.staging.sweep(ctx, t.store.epoch.Load()))
}

// Close implements warehousesink.Target.
func (t *target) Close() error { return t.storage.Close() }
