package iceberg

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	ice "github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/catalog"
	iceio "github.com/apache/iceberg-go/io"
	"github.com/apache/iceberg-go/table"

	"millrace/internal/fault"
)

// embeddedCatalog has the layout of Iceberg's Hadoop catalog, so that engines can open a table by its folder: the current metadata
// is metadata/vN.metadata.json with the highest N.
type embeddedCatalog struct{ versions }

// versions keeps the numbered metadata files of tables, on a disk or in a bucket.
type versions interface {
	folder(id table.Identifier) string
	// newest returns catalog.ErrNoSuchTable for a folder that has no metadata.
	newest(ctx context.Context, folder string) (*folderVersion, error)
	// add makes meta the table's metadata of the given number. It returns table.ErrCommitFailed if another writer has that number
	// or a later one.
	add(ctx context.Context, folder string, number int, meta table.Metadata) error
	// writeHint stores the current number in version-hint.text, which some engines trust. It is the last step of add.
	writeHint(ctx context.Context, folder string, number int) error
	files(ctx context.Context) storage
}

func parseMetadata(where, path string, text []byte) (table.Metadata, error) {
	meta, err := table.ParseMetadataBytes(text)
	if err != nil {
		return nil, fault.New(where, "%s is damaged: %v", path, err).
			WithFix("restore the folder from a backup; or move it away, and run `millrace resync` for a table or `millrace reset` for a checkpoint")
	}
	return meta, nil
}

// LoadTable implements tableCatalog.
func (c embeddedCatalog) LoadTable(ctx context.Context, id table.Identifier) (*table.Table, error) {
	current, err := c.newest(ctx, c.folder(id))
	if err != nil {
		return nil, err
	}
	open := func(ctx context.Context) (iceio.IO, error) { return c.files(ctx), nil }
	return table.New(id, current.meta, metadataPath(c.folder(id), current.number), open, c), nil
}

// CreateNamespace implements tableCatalog. A namespace is a folder, which its first table makes.
func (c embeddedCatalog) CreateNamespace(context.Context, table.Identifier, ice.Properties) error {
	return nil
}

// CreateTable implements tableCatalog.
func (c embeddedCatalog) CreateTable(ctx context.Context, id table.Identifier, schema *ice.Schema, options ...catalog.CreateTableOpt,
) (*table.Table, error) {
	config, folder := catalog.NewCreateTableCfg(), c.folder(id)
	for _, option := range options {
		option(&config)
	}
	if _, err := c.newest(ctx, folder); !errors.Is(err, catalog.ErrNoSuchTable) {
		return nil, cmp.Or(err, catalog.ErrTableAlreadyExists)
	}
	meta, err := table.NewMetadata(schema, config.PartitionSpec, table.UnsortedSortOrder, folder, config.Properties)
	if err != nil {
		return nil, err
	}
	if err := c.add(ctx, folder, 1, meta); errors.Is(err, table.ErrCommitFailed) {
		return nil, catalog.ErrTableAlreadyExists
	} else if err != nil {
		return nil, err
	}
	return c.LoadTable(ctx, id)
}

// renewHint makes a table's version hint name its newest metadata.
func (c embeddedCatalog) renewHint(ctx context.Context, id table.Identifier) error {
	current, err := c.newest(ctx, c.folder(id))
	if err != nil {
		return err
	}
	return c.writeHint(ctx, c.folder(id), current.number)
}

// CommitTable implements tableCatalog.
func (c embeddedCatalog) CommitTable(ctx context.Context, id table.Identifier, requirements []table.Requirement, updates []table.Update,
) (table.Metadata, string, error) {
	folder := c.folder(id)
	current, err := c.newest(ctx, folder)
	if err != nil {
		return nil, "", err
	}
	for _, requirement := range requirements {
		if err := requirement.Validate(current.meta); err != nil {
			return nil, "", fmt.Errorf("%w: %w", table.ErrCommitFailed, err)
		}
	}
	meta, err := table.UpdateTableMetadata(current.meta, updates, metadataPath(folder, current.number))
	if err != nil {
		return nil, "", err
	}
	return meta, metadataPath(folder, current.number+1), c.add(ctx, folder, current.number+1, meta)
}
