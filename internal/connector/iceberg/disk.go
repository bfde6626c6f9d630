package iceberg

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	iceio "github.com/apache/iceberg-go/io"
)

// disk is the storage of the embedded catalog. Unlike iceio.LocalFS it makes files durable, and leaves their modes to the umask.
type disk struct{ iceio.LocalFS }

// Create implements storage.
func (disk) Create(name string) (iceio.FileWriter, error) {
	path := strings.TrimPrefix(name, "file:")
	if err := makeFolder(filepath.Dir(path)); err != nil {
		return nil, err
	}
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return nil, err
	}
	return durableFile{f}, nil
}

// WriteFile implements storage.
func (d disk) WriteFile(name string, content []byte) error {
	f, err := d.Create(name)
	if err != nil {
		return err
	}
	_, err = f.Write(content)
	return cmp.Or(err, f.Close())
}

type durableFile struct{ *os.File }

func (f durableFile) Close() error {
	return cmp.Or(f.Sync(), f.File.Close(), syncFolder(filepath.Dir(f.Name())))
}

// makeFolder is os.MkdirAll with a result that outlasts a power cut.
func makeFolder(path string) error {
	if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := makeFolder(filepath.Dir(path)); err != nil {
		return err
	}
	if err := os.Mkdir(path, 0o777); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return syncFolder(filepath.Dir(path))
}

func syncFolder(path string) error {
	folder, err := os.Open(path)
	if err != nil {
		return err
	}
	defer folder.Close()
	// Some network file systems have no fsync for folders, and need none.
	if err := folder.Sync(); !isAny(err, syscall.EINVAL, errors.ErrUnsupported) {
		return err
	}
	return nil
}
