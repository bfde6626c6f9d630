package parquet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"os"
	"path/filepath"
	"sync"
	"syscall"

	"golang.org/x/sync/errgroup"

	"millrace/internal/fault"
)

// parallelSyncs is how many fsyncs wait at once, so that the file system can serve them with one commit.
const parallelSyncs = 64

// The umask decides who may read and write, since tasks of several users may share a folder.
const (
	folderMode = 0o777
	fileMode   = 0o666
)

// disk is storage in a file system. It syncs added files in the background, so that the many small files of a flush wait for
// the disk together.
type disk struct {
	where  string
	create func(path string) (file, error)
	// making keeps a writer from using a folder before it is durable.
	making sync.Mutex

	mu      sync.Mutex
	synced  *sync.Cond
	syncing int
	// added holds the folders with entries that may not be durable.
	added map[string]bool
	// failure is never cleared: after a failed fsync, another one may succeed although the data is lost.
	failure error
}

func newDisk(where string) *disk {
	d := &disk{where: where, create: createFile, added: map[string]bool{}}
	d.synced = sync.NewCond(&d.mu)
	return d
}

// file is a file that is being written.
type file interface {
	io.WriteCloser
	Sync() error
}

func createFile(path string) (file, error) {
	return os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, fileMode)
}

func syncAndClose(f file) error { return cmp.Or(f.Sync(), f.Close()) }

func syncFolder(path string) error {
	folder, err := os.Open(path)
	if err != nil {
		return err
	}
	// Some network file systems have no fsync for folders, and need none.
	if err := syncAndClose(folder); !isAny(err, syscall.EINVAL, errors.ErrUnsupported) {
		return err
	}
	return nil
}

func (*disk) syncFolders(paths map[string]bool) error {
	var group errgroup.Group
	group.SetLimit(parallelSyncs)
	for path := range paths {
		group.Go(func() error { return syncFolder(path) })
	}
	return group.Wait()
}

// makeFolder is os.MkdirAll with a result that outlasts a power cut.
func (d *disk) makeFolder(_ context.Context, path string) error {
	existing, _, err := nearestExisting(path)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(path, folderMode); err != nil {
		return err
	}
	parents := map[string]bool{}
	for ; path != existing; path = filepath.Dir(path) {
		parents[filepath.Dir(path)] = true
	}
	return d.syncFolders(parents)
}

// nearestExisting returns an absolute path, or else the deepest of its ancestors that exists.
func nearestExisting(path string) (string, fs.FileInfo, error) {
	for {
		info, err := os.Stat(path)
		if !isAny(err, fs.ErrNotExist, syscall.ENOTDIR) || path == filepath.Dir(path) {
			return path, info, err
		}
		path = filepath.Dir(path)
	}
}

func (*disk) hasFolder(_ context.Context, path string) (bool, error) {
	_, err := os.Stat(path) // listing the folder reports any other error
	return !isAny(err, fs.ErrNotExist, syscall.ENOTDIR, syscall.ENAMETOOLONG), nil
}

func (*disk) removeIfEmpty(path string) { os.Remove(path) }

func (*disk) list(_ context.Context, folder string) iter.Seq2[entry, error] {
	return func(yield func(entry, error) bool) {
		entries, err := os.ReadDir(folder)
		if err != nil && !isAny(err, fs.ErrNotExist, syscall.ENOTDIR) {
			yield(entry{}, err)
			return
		}
		for _, e := range entries {
			if !yield(entry{e.Name(), e.IsDir()}, nil) {
				return
			}
		}
	}
}

func (*disk) readAll(_ context.Context, path string) ([]byte, error) { return os.ReadFile(path) }

func (*disk) open(_ context.Context, path string) (readable, int64, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, 0, err
	}
	f, err := os.Open(path)
	return f, info.Size(), err
}

// createOnce writes a draft, and links it to the name, which link(2) gives to only one writer.
func (d *disk) createOnce(_ context.Context, path string, content []byte, proceed func() error) error {
	draft := path + "." + randomText()
	f, err := createFile(draft)
	if err != nil {
		return err
	}
	defer os.Remove(draft)
	_, err = f.Write(content)
	if err := cmp.Or(err, syncAndClose(f), proceed()); err != nil {
		return err
	}
	switch err := os.Link(draft, path); {
	case err == nil, sameFile(draft, path): // NFS may report a failure when it has repeated the call
		return syncFolder(filepath.Dir(path))
	case isAny(err, fs.ErrExist, fs.ErrNotExist): // a successor may have pruned the draft
		return fs.ErrExist
	case isAny(err, syscall.EPERM, errors.ErrUnsupported):
		return fault.New(d.where, "the checkpoint needs hard links: %v", err).WithFix("use a folder on a file system that has them, such as ext4, XFS or NFS")
	default:
		return err
	}
}

func sameFile(a, b string) bool {
	first, errA := os.Stat(a)
	second, errB := os.Stat(b)
	return errA == nil && errB == nil && os.SameFile(first, second)
}

func (d *disk) check(_ context.Context, folders []string) (errs []error) {
	seen := map[string]bool{}
	for _, folder := range folders {
		if existing, err := checkWritable(folder); err != nil && !seen[existing] {
			seen[existing] = true
			errs = append(errs, diskError(d.where, "cannot write in "+existing, err))
		}
	}
	return errs
}

// checkWritable checks that a folder can be written. If it does not exist, its nearest existing ancestor is checked.
func checkWritable(folder string) (existing string, err error) {
	existing, info, err := nearestExisting(folder)
	if err != nil {
		return existing, err
	}
	if !info.IsDir() {
		return existing, syscall.ENOTDIR
	}
	const readWriteSearch = 7
	return existing, syscall.Access(existing, readWriteSearch)
}

func (*disk) unfit(string) string { return "" }

func (*disk) maxPath() int { return maxPath }

func (*disk) parallelism() int { return 1 }

func (*disk) remove(_ context.Context, path string) error {
	if err := os.Remove(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// diskError says what to do about a file operation that failed. It returns nil for nil.
func diskError(where, operation string, err error) error {
	if _, explained := errors.AsType[*fault.Problem](err); err == nil || explained || isAny(err, context.Canceled, context.DeadlineExceeded) {
		return err
	}
	problem := fault.New(where, "%s: %v", operation, err)
	switch {
	case isAny(err, syscall.ENOSPC, syscall.EDQUOT):
		return fault.New(where, "the disk is full: %s", problem.What).WithFix("free some space, and run the task again; no row is lost")
	case isAny(err, syscall.EMFILE, syscall.ENFILE, syscall.ESTALE, syscall.ETIMEDOUT):
		return fault.Transient(fmt.Errorf("%s: %s: %w", where, operation, err))
	case isAny(err, fs.ErrPermission, syscall.EROFS):
		return problem.WithFix("let this user read and write the folder, or name another")
	case isAny(err, syscall.EXDEV):
		return problem.WithFix("keep the tables' folders and %s on one file system", bookkeeping)
	case isAny(err, syscall.ENOTDIR):
		return problem.WithFix("move away the file that stands where a folder belongs, or name another folder")
	default:
		return problem.WithFix("check the folder and its disk, and run the task again")
	}
}
