package iceberg

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"strconv"
	"strings"
	"sync"

	"github.com/apache/iceberg-go/catalog"
	"github.com/apache/iceberg-go/table"

	"millrace/internal/connector/iceberg/fileio"
	"millrace/internal/connector/kit/objectstore"
	"millrace/internal/fault"
)

// bucketVersions keeps the embedded catalog in an object store, where a conditional write gives each number to only one writer.
type bucketVersions struct {
	where string
	// root is a location, such as s3://bucket/prefix.
	root   string
	stores *fileio.Stores
	// parsed has the newest bucketVersion of each table's folder.
	parsed sync.Map
}

type bucketVersion struct {
	*folderVersion
	object objectstore.Object
}

func (b *bucketVersions) folder(id table.Identifier) string {
	location := b.root
	for _, name := range id {
		location += "/" + folderName(name)
	}
	return location
}

func (b *bucketVersions) files(ctx context.Context) storage { return b.stores.IO(ctx, nil) }

// list returns the highest number of a table's metadata, or 0, and its object.
func (b *bucketVersions) list(ctx context.Context, folder string) (newest int, found objectstore.Object, _ error) {
	bucket, prefix, err := b.stores.IO(ctx, nil).Resolve(folder + "/metadata/v")
	if err != nil {
		return 0, found, err
	}
	for object, err := range bucket.Beginning(ctx, prefix) {
		if err != nil {
			return 0, found, err
		}
		digits, isMetadata := strings.CutSuffix(strings.TrimPrefix(object.Key, prefix), metadataSuffix)
		if number, _ := strconv.Atoi(digits); isMetadata && number > newest {
			newest, found = number, object
		}
	}
	return newest, found, nil
}

func (b *bucketVersions) newest(ctx context.Context, folder string) (*folderVersion, error) {
	number, object, err := b.list(ctx, folder)
	if err != nil || number == 0 {
		return nil, cmp.Or(err, catalog.ErrNoSuchTable)
	}
	if cached, found := b.parsed.Load(folder); found {
		if last := cached.(bucketVersion); last.number == number && last.object.Size == object.Size && last.object.Modified.Equal(object.Modified) {
			return last.folderVersion, nil
		}
	}
	location := metadataPath(folder, number)
	text, err := b.stores.IO(ctx, nil).ReadFile(location)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fault.Transient(err) // another writer has moved far ahead since the listing
	} else if err != nil {
		return nil, err
	}
	meta, err := parseMetadata(b.where, location, text)
	if err != nil {
		return nil, err
	}
	// Iceberg's paths are absolute, so a task that wrote to a copy of a table would change the original's files.
	if meta.Location() != folder {
		return nil, fault.New(b.where, "the table in %s was made in %s, and Iceberg tables cannot be moved or copied", folder, meta.Location()).
			WithFix("write to the original, or to an empty prefix")
	}
	current := &folderVersion{number: number, meta: meta}
	b.parsed.Store(folder, bucketVersion{current, object})
	return current, nil
}

func (b *bucketVersions) add(ctx context.Context, folder string, number int, meta table.Metadata) error {
	text, err := json.Marshal(meta)
	if err != nil {
		return err
	}
	bucket, key, err := b.stores.IO(ctx, nil).Resolve(metadataPath(folder, number))
	if err != nil {
		return err
	}
	if err := bucket.Create(ctx, key, text); errors.Is(err, fs.ErrExist) {
		return table.ErrCommitFailed
	} else if err != nil {
		return err
	}
	// As on a disk, a writer that has stalled finds its number free again once old metadata has been removed.
	newest, object, err := b.list(ctx, folder)
	if err != nil || newest != number {
		return cmp.Or(err, table.ErrCommitFailed)
	}
	b.parsed.Store(folder, bucketVersion{&folderVersion{number: number, meta: meta}, object})
	return b.writeHint(ctx, folder, number)
}

func (b *bucketVersions) writeHint(ctx context.Context, folder string, number int) error {
	return b.files(ctx).WriteFile(folder+"/metadata/version-hint.text", []byte(strconv.Itoa(number)))
}

func (b *bucketVersions) check(ctx context.Context) error {
	bucket, folder, err := b.stores.IO(ctx, nil).Resolve(b.root + "/" + bookkeeping)
	if err != nil {
		return err
	}
	return bucket.Check(ctx, folder)
}
