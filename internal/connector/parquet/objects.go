package parquet

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"iter"
	"path"
	"strings"

	"millrace/internal/connector/kit/objectstore"
	"millrace/internal/connector/kit/warehousesink"
)

// folderMarker is an empty object that stands for a folder, so that a table exists even when it has no file. Query engines skip
// names that begin with an underscore.
const folderMarker = "_FOLDER"

// objects is storage in an object store. Each request is durable once it is answered, so there is nothing to sync.
type objects struct {
	*objectstore.Bucket
	// root is the URL's prefix.
	root string
}

// respell percent-encodes two sequences that a folder's name may have and a key may not. Readers decode them as they do any other.
var respell = strings.NewReplacer("../", ".%2E/", "__0x", "__%30x")

func (o objects) list(ctx context.Context, folder string) iter.Seq2[entry, error] {
	return func(yield func(entry, error) bool) {
		for object, err := range o.List(ctx, strings.TrimSuffix(respell.Replace(folder+"/"), "/")) {
			if !yield(entry{path.Base(object.Key), object.IsFolder}, err) {
				return
			}
		}
	}
}

func (o objects) readAll(ctx context.Context, path string) ([]byte, error) {
	return o.ReadAll(ctx, respell.Replace(path))
}

func (o objects) open(ctx context.Context, path string) (readable, int64, error) {
	reader, err := o.NewReader(ctx, respell.Replace(path))
	if err != nil {
		return nil, 0, err
	}
	return reader, reader.Size(), nil
}

func (o objects) createOnce(ctx context.Context, path string, content []byte, proceed func() error) error {
	if err := proceed(); err != nil {
		return err
	}
	return o.Create(ctx, respell.Replace(path), content)
}

func (o objects) remove(ctx context.Context, path string) error {
	return o.Remove(ctx, respell.Replace(path))
}

func (o objects) hasFolder(ctx context.Context, path string) (bool, error) {
	for _, err := range o.list(ctx, path) {
		return err == nil, err
	}
	return false, nil
}

func (o objects) makeFolder(ctx context.Context, path string) error {
	return o.Put(ctx, respell.Replace(path+"/"+folderMarker), nil)
}

func (objects) removeIfEmpty(string) {}

func (objects) syncFolders(map[string]bool) error { return nil }

func (o objects) add(ctx context.Context, path string, write func(io.Writer) error) error {
	writer, err := o.NewWriter(ctx, respell.Replace(path))
	if err != nil {
		return err
	}
	defer writer.Discard()
	if err := write(writer); err != nil {
		return err
	}
	return writer.Close()
}

func (objects) settle() error { return nil }

// move copies and then removes. After a crash between the two, the next copy replaces the object with the same bytes.
func (o objects) move(ctx context.Context, from, to string) error {
	from, to = respell.Replace(from), respell.Replace(to)
	if err := o.Copy(ctx, from, to); err == nil {
		return o.Remove(ctx, from)
	} else if !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	_, err := o.Stat(ctx, to)
	if errors.Is(err, fs.ErrNotExist) {
		return warehousesink.ErrExpired
	}
	return err
}

// check tries the bookkeeping folder only, since an object that it left in a table's folder could disturb readers.
func (o objects) check(ctx context.Context, _ []string) []error {
	if err := o.Check(ctx, path.Join(o.root, bookkeeping)); err != nil {
		return []error{err}
	}
	return nil
}

func (o objects) unfit(path string) string { return o.Unfit(respell.Replace(path)) }

func (objects) maxPath() int { return objectstore.MaxKey }

func (objects) parallelism() int { return 16 }
