package fileio

import (
	"context"
	"errors"
	"io/fs"
	"path"
	"strings"
	"time"

	iceio "github.com/apache/iceberg-go/io"

	"millrace/internal/connector/kit/objectstore"
)

// IO reads and writes the files at locations such as s3://bucket/key.
type IO struct {
	ctx        context.Context
	stores     *Stores
	properties map[string]string
}

var (
	_ iceio.WriteFileIO = IO{}
	_ iceio.ReadFileIO  = IO{}
	_ iceio.ListableIO  = IO{}
)

// Resolve returns the bucket and the key of a location.
func (i IO) Resolve(location string) (*objectstore.Bucket, string, error) {
	return i.stores.resolve(i.ctx, location, i.properties)
}

// Open implements iceio.IO.
func (i IO) Open(location string) (iceio.File, error) {
	bucket, key, err := i.Resolve(location)
	if err != nil {
		return nil, err
	}
	reader, err := bucket.NewReader(i.ctx, key)
	if err != nil {
		return nil, err
	}
	return file{reader}, nil
}

// ReadFile implements iceio.ReadFileIO.
func (i IO) ReadFile(location string) ([]byte, error) {
	bucket, key, err := i.Resolve(location)
	if err != nil {
		return nil, err
	}
	return bucket.ReadAll(i.ctx, key)
}

// Create implements iceio.WriteFileIO. The file appears when it is closed.
func (i IO) Create(location string) (iceio.FileWriter, error) {
	bucket, key, err := i.Resolve(location)
	if err != nil {
		return nil, err
	}
	writer, err := bucket.NewWriter(i.ctx, key)
	if err != nil {
		return nil, err
	}
	return writer, nil
}

// WriteFile implements iceio.WriteFileIO.
func (i IO) WriteFile(location string, content []byte) error {
	bucket, key, err := i.Resolve(location)
	if err != nil {
		return err
	}
	return bucket.Put(i.ctx, key, content)
}

// Remove implements iceio.IO.
func (i IO) Remove(location string) error {
	bucket, key, err := i.Resolve(location)
	if err != nil {
		return err
	}
	return bucket.Remove(i.ctx, key)
}

// WalkDir implements iceio.ListableIO. It visits files only.
func (i IO) WalkDir(root string, visit fs.WalkDirFunc) error {
	root = strings.TrimSuffix(root, "/")
	bucket, folder, err := i.Resolve(root)
	if err != nil {
		return err
	}
	for object, err := range bucket.Walk(i.ctx, folder) {
		if err == nil && !object.IsFolder {
			err = visit(root+"/"+strings.TrimPrefix(object.Key, folder+"/"), fs.FileInfoToDirEntry(info{object}), nil)
		}
		if errors.Is(err, fs.SkipAll) {
			return nil
		} else if err != nil {
			return err
		}
	}
	return nil
}

type file struct{ *objectstore.Reader }

func (f file) Stat() (fs.FileInfo, error) { return info{f.Object}, nil }

type info struct{ object objectstore.Object }

func (i info) Name() string       { return path.Base(i.object.Key) }
func (i info) Size() int64        { return i.object.Size }
func (i info) ModTime() time.Time { return i.object.Modified }
func (info) Mode() fs.FileMode    { return 0 }
func (info) IsDir() bool          { return false }
func (info) Sys() any             { return nil }
