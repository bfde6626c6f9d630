package iceberg

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"

	ice "github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/catalog"
	iceio "github.com/apache/iceberg-go/io"
	"github.com/apache/iceberg-go/table"

	"millrace/internal/connector"
	"millrace/internal/fault"
	"millrace/internal/lib/endpoint"
	"millrace/internal/record"
)

// bookkeeping is the namespace of the tables that hold checkpoints.
const bookkeeping = "_millrace"

// tableCatalog is the part of catalog.Catalog that the sink uses. CommitTable must fail with table.ErrCommitFailed if a
// requirement does not hold.
type tableCatalog interface {
	table.CatalogIO
	CreateNamespace(ctx context.Context, namespace table.Identifier, properties ice.Properties) error
	CreateTable(ctx context.Context, id table.Identifier, schema *ice.Schema, options ...catalog.CreateTableOpt) (*table.Table, error)
}

var _ tableCatalog = catalog.Catalog(nil)

// storage holds a table's files. A file must be durable once it is closed, and a missing one must give fs.ErrNotExist.
type storage interface {
	iceio.WriteFileIO
	iceio.ListableIO
}

// lakeCatalog is the sink's only way to its tables and their files.
type lakeCatalog struct {
	tableCatalog
	where string
	// namespace holds the tables, unless each of the source's databases has a namespace of its own below it.
	namespace     table.Identifier
	manyDatabases bool
	// check, if it is set, fails if tables could not be written. It changes nothing.
	check func(ctx context.Context) error

	// lifetime is the context of the storages, which outlive the calls that open them.
	lifetime context.Context
	close    context.CancelFunc
	storages sync.Map
}

// openCatalog opens the catalog that the sink's URL names. It changes nothing.
func openCatalog(ctx context.Context, config connector.SinkConfig) (*lakeCatalog, endpoint.URL, error) {
	url, err := endpoint.File.Parse(config.URL)
	if err != nil {
		return nil, url, err
	}
	c := &lakeCatalog{where: "sink " + url.Path, manyDatabases: config.ManyDatabases}
	if err := url.AllowOptions(c.where, optionNames...); err != nil {
		return nil, url, err
	}
	root, err := filepath.Abs(url.Path)
	if err != nil {
		return nil, url, c.explain("find the folder", err)
	}
	folder := &folderCatalog{where: c.where, root: root}
	c.tableCatalog, c.check = folder, folder.checkWritable
	c.lifetime, c.close = context.WithCancel(context.WithoutCancel(ctx))
	return c, url, nil
}

func (c *lakeCatalog) tableID(source record.TableName) table.Identifier {
	if c.manyDatabases {
		return append(slices.Clone(c.namespace), source.DB, source.Name)
	}
	return append(slices.Clone(c.namespace), source.Name)
}

// checkpointID names a task's checkpoint table with the characters that every catalog takes.
func (c *lakeCatalog) checkpointID(task string) table.Identifier {
	plain := strings.Map(func(r rune) rune {
		if 'a' <= r && r <= 'z' || '0' <= r && r <= '9' {
			return r
		}
		return '_'
	}, strings.ToLower(task))
	return append(slices.Clone(c.namespace), bookkeeping, fmt.Sprintf("checkpoint_%.64s_%s", plain, digest(task)))
}

// load returns nil for a table that does not exist.
func (c *lakeCatalog) load(ctx context.Context, id table.Identifier) (table.Metadata, storage, error) {
	loaded, err := c.LoadTable(ctx, id)
	if isAny(err, catalog.ErrNoSuchTable, catalog.ErrNoSuchNamespace) {
		return nil, nil, nil
	} else if err != nil {
		return nil, nil, err
	}
	meta := loaded.Metadata()
	if files, opened := c.storages.Load(meta.TableUUID()); opened {
		return meta, files.(storage), nil
	}
	opened, err := loaded.FS(c.lifetime)
	if err != nil {
		return nil, nil, err
	}
	files, usable := opened.(storage)
	if !usable {
		return nil, nil, fault.New(c.where, "the storage of %s cannot be written and listed", meta.Location())
	}
	c.storages.Store(meta.TableUUID(), files)
	return meta, files, nil
}

// create makes a table and its namespace. It is no error if another process has just done so.
func (c *lakeCatalog) create(ctx context.Context, id table.Identifier, schema *ice.Schema, spec ice.PartitionSpec, properties ice.Properties) error {
	properties[table.PropertyFormatVersion] = "2"
	properties[table.MetadataDeleteAfterCommitEnabledKey], properties[table.MetadataPreviousVersionsMaxKey] = "true", "20"
	create := func() error {
		_, err := c.CreateTable(ctx, id, schema, catalog.WithPartitionSpec(&spec), catalog.WithProperties(properties))
		return err
	}
	err := create()
	if errors.Is(err, catalog.ErrNoSuchNamespace) {
		if err = c.CreateNamespace(ctx, id[:len(id)-1], nil); err == nil || errors.Is(err, catalog.ErrNamespaceAlreadyExists) {
			err = create()
		}
	}
	if errors.Is(err, catalog.ErrTableAlreadyExists) {
		return nil
	}
	return err
}

func isAny(err error, targets ...error) bool {
	return slices.ContainsFunc(targets, func(target error) bool { return errors.Is(err, target) })
}

// explain says what to do about an operation that failed. It returns nil for nil.
func (c *lakeCatalog) explain(operation string, err error) error {
	if problem, explained := errors.AsType[*fault.Problem](err); explained {
		return problem
	}
	if err == nil || fault.IsTransient(err) || isAny(err, context.Canceled, connector.ErrFenced) {
		return err
	}
	problem := fault.New(c.where, "%s: %v", operation, err)
	switch {
	case isAny(err, syscall.ENOSPC, syscall.EDQUOT):
		return fault.New(c.where, "the disk is full: %s", problem.What).WithFix("free some space, and run the task again; no row is lost")
	case isAny(err, fs.ErrPermission, syscall.EROFS):
		return problem.WithFix("let this user read and write there, or name another place")
	case isAny(err, syscall.ENOTDIR):
		return problem.WithFix("move away the file that stands where a folder belongs, or name another folder")
	case isAny(err, syscall.ENAMETOOLONG):
		return problem.WithFix("rename the table with a transform, or exclude it")
	default:
		return fault.Transient(fmt.Errorf("%s: %s: %w", c.where, operation, err))
	}
}
