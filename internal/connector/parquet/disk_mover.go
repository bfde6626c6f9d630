package parquet

import (
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"millrace/internal/connector/kit/warehousesink"
)

func (d *disk) add(ctx context.Context, path string, write func(io.Writer) error) error {
	d.making.Lock()
	err := d.makeFolder(ctx, filepath.Dir(path))
	d.making.Unlock()
	if err != nil {
		return err
	}
	f, err := d.create(path)
	if err != nil {
		return err
	}
	if err := write(f); err != nil {
		f.Close()
		os.Remove(path)
		return err
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	for d.syncing >= parallelSyncs {
		d.synced.Wait()
	}
	d.syncing++
	d.added[filepath.Dir(path)] = true
	go func() {
		err := syncAndClose(f)
		d.mu.Lock()
		defer d.mu.Unlock()
		d.syncing, d.failure = d.syncing-1, cmp.Or(d.failure, err)
		d.synced.Broadcast()
	}()
	return nil
}

func (d *disk) settle() error {
	d.mu.Lock()
	defer d.mu.Unlock()
	for d.syncing > 0 {
		d.synced.Wait()
	}
	if d.failure == nil {
		d.failure = d.syncFolders(d.added)
		clear(d.added)
	}
	return d.failure
}

func (*disk) move(_ context.Context, staged, final string) error {
	err := os.Rename(staged, final)
	if !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if _, err = os.Stat(staged); err == nil {
		if err = os.MkdirAll(filepath.Dir(final), folderMode); err == nil {
			err = os.Rename(staged, final)
		}
	}
	if !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if _, stays := os.Stat(staged); stays == nil {
		return err
	}
	if _, err = os.Stat(final); errors.Is(err, fs.ErrNotExist) {
		return warehousesink.ErrExpired
	}
	return err
}

// Close waits for the background syncs. No checkpoint lists a file whose sync failed, so that is no error here.
func (d *disk) Close() error {
	_ = d.settle()
	return nil
}
