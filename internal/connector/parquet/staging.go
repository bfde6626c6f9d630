package parquet

import (
	"cmp"
	"context"
	"path/filepath"
	"strings"

	"golang.org/x/sync/errgroup"
)

// staging holds one task's files until they are published.
type staging struct {
	storage storage
	folder  string
}

// path returns where a data file of the given name waits.
func (s staging) path(name string) string {
	return filepath.Join(s.folder, strings.TrimSuffix(name, extension)+".staged")
}

// sweep removes staged files, except those of later epochs: an owner that has been fenced, and does not know it yet, must not
// remove what its successor has committed.
func (s staging) sweep(ctx context.Context, epoch int64) error {
	return removeWhere(ctx, s.storage, s.folder, func(e entry) bool { return epochOf(e.name) <= epoch })
}

// removeWhere removes the entries of a folder that match.
func removeWhere(ctx context.Context, from storage, folder string, matches func(entry) bool) error {
	group := newGroup(from)
	for e, err := range from.list(ctx, folder) {
		if err = cmp.Or(err, ctx.Err()); err != nil {
			return cmp.Or(group.Wait(), err)
		}
		if matches(e) {
			group.Go(func() error { return from.remove(ctx, filepath.Join(folder, e.name)) })
		}
	}
	return group.Wait()
}

func newGroup(on storage) *errgroup.Group {
	group := new(errgroup.Group)
	group.SetLimit(on.parallelism())
	return group
}
