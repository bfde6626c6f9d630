package parquet

import (
	"context"
	"errors"
	"io"
	"iter"
	"slices"
)

// storage is where the tables and the bookkeeping are: a folder on a disk, or a prefix in an object store. A missing file is
// fs.ErrNotExist in both.
type storage interface {
	files
	folders
	mover
	inspector
	io.Closer
}

type files interface {
	// list finds nothing in a folder that does not exist.
	list(ctx context.Context, folder string) iter.Seq2[entry, error]
	readAll(ctx context.Context, path string) ([]byte, error)
	open(ctx context.Context, path string) (f readable, size int64, err error)
	// createOnce stores a whole file durably, or returns fs.ErrExist if the name is taken. It calls proceed just before it
	// takes the name, and gives up with any error of that call.
	createOnce(ctx context.Context, path string, content []byte, proceed func() error) error
	// remove deletes a file. It is no error if another process has already done so.
	remove(ctx context.Context, path string) error
}

type folders interface {
	hasFolder(ctx context.Context, path string) (bool, error)
	// makeFolder creates a folder and its parents durably.
	makeFolder(ctx context.Context, path string) error
	// removeIfEmpty leaves a folder that holds anything.
	removeIfEmpty(path string)
	// syncFolders makes the changes to the folders' entries durable.
	syncFolders(paths map[string]bool) error
}

// mover writes data files where no reader looks, and later moves them to their tables.
type mover interface {
	// add writes a file, or else leaves nothing of it.
	add(ctx context.Context, path string, write func(io.Writer) error) error
	// settle returns once all that was added is durable.
	settle() error
	// move shows a file whole under its new name. It may be repeated, and returns warehousesink.ErrExpired if the file has
	// neither name.
	move(ctx context.Context, from, to string) error
}

// inspector says what a storage can take.
type inspector interface {
	// check reports why the task could not write in the folders.
	check(ctx context.Context, folders []string) []error
	// unfit returns a part of a path that the storage cannot spell, or "".
	unfit(path string) string
	// maxPath is in bytes.
	maxPath() int
	// parallelism is how many operations on different files are worth running at once.
	parallelism() int
}

type entry struct {
	name     string
	isFolder bool
}

type readable interface {
	io.ReaderAt
	io.Closer
}

func isAny(err error, targets ...error) bool {
	return slices.ContainsFunc(targets, func(target error) bool { return errors.Is(err, target) })
}
