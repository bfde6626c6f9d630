package iceberg

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	ice "github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/catalog"
	"github.com/apache/iceberg-go/catalog/rest"
	iceio "github.com/apache/iceberg-go/io"
	"github.com/apache/iceberg-go/table"

	"millrace/internal/connector"
	"millrace/internal/connector/iceberg/fileio"
	"millrace/internal/connector/iceberg/remote"
	"millrace/internal/connector/kit/objectstore"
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
	// namespace is the URL's, and is nil in the embedded catalog. The sink nests none below it, since many services cannot.
	namespace     table.Identifier
	manyDatabases bool
	// foldsCase is set if the catalog keeps names in lower case.
	foldsCase bool
	// check, if it is set, fails if tables could not be written. It changes nothing.
	check func(ctx context.Context) error

	// lifetime is the context of the storages, which outlive the calls that open them.
	lifetime context.Context
	close    context.CancelFunc
}

// openCatalog opens the catalog that the sink's URL names. It changes nothing.
func openCatalog(ctx context.Context, config connector.SinkConfig) (*lakeCatalog, endpoint.URL, error) {
	url, err := endpoint.Lake.Parse(config.URL)
	if err != nil {
		return nil, url, err
	}
	c := &lakeCatalog{manyDatabases: config.ManyDatabases}
	var opened io.Closer
	switch {
	case url.Catalog:
		opened, err = c.useService(ctx, url, config)
	case url.Store != "":
		opened, err = c.useBucket(url, config.SpoolDir)
	default:
		err = c.useFolder(url)
	}
	if err != nil {
		return nil, url, err
	}
	lifetime, end := context.WithCancel(context.WithoutCancel(ctx))
	c.lifetime, c.close = lifetime, func() {
		end()
		if opened != nil {
			opened.Close()
		}
	}
	return c, url, nil
}

func (c *lakeCatalog) useFolder(url endpoint.URL) error {
	c.where = "sink " + url.Path
	if err := url.AllowOptions(c.where, optionNames...); err != nil {
		return err
	}
	root, err := filepath.Abs(url.Path)
	folder := &folderVersions{where: c.where, root: root}
	c.tableCatalog, c.check = embeddedCatalog{folder}, folder.checkWritable
	return c.explain("find the folder", err)
}

func (c *lakeCatalog) useBucket(url endpoint.URL, spoolDir string) (io.Closer, error) {
	c.where = "sink " + objectstore.Location(url)
	address, err := objectstore.Parse(c.where, url, optionNames...)
	if err != nil {
		return nil, err
	}
	root, err := fileio.Location(c.where, address, url.Path)
	if err != nil {
		return nil, err
	}
	bucket := &bucketVersions{where: c.where, root: root, stores: fileio.New(c.where, address, spoolDir)}
	c.tableCatalog, c.check = embeddedCatalog{bucket}, bucket.check
	return bucket.stores, nil
}

func (c *lakeCatalog) useService(ctx context.Context, url endpoint.URL, config connector.SinkConfig) (io.Closer, error) {
	service, err := remote.Open(ctx, url, config.SpoolDir, optionNames...)
	if err != nil {
		return nil, err
	}
	c.where, c.tableCatalog = remote.Where(url), service
	c.namespace, c.foldsCase = service.Namespace, service.CatalogType() == catalog.Glue
	c.check = func(ctx context.Context) error {
		if err := service.Check(ctx); err != nil {
			return err
		}
		meta, files, err := c.load(ctx, c.checkpointID(config.Key()))
		if err != nil || meta == nil {
			return err
		}
		return c.checkStore(meta, files)
	}
	return service, nil
}

// checkStore tries the store in which a service has placed a table. The embedded catalog has a check of its own.
func (c *lakeCatalog) checkStore(meta table.Metadata, files storage) error {
	if objects, ok := files.(fileio.IO); ok && c.namespace != nil {
		return objects.Check(pathIn(meta, dataName.generate("", 0)))
	}
	return nil
}

func (c *lakeCatalog) tableID(source record.TableName) table.Identifier {
	id := slices.Clone(c.namespace)
	if c.manyDatabases && id == nil {
		id = append(id, source.DB)
	} else if c.manyDatabases {
		id[len(id)-1] += "_" + source.DB
	}
	id = append(id, source.Name)
	if c.foldsCase {
		for i := range id {
			id[i] = strings.ToLower(id[i])
		}
	}
	return id
}

// checkpointID names a task's checkpoint table with the characters that every catalog takes.
func (c *lakeCatalog) checkpointID(task string) table.Identifier {
	plain := strings.Map(func(r rune) rune {
		if 'a' <= r && r <= 'z' || '0' <= r && r <= '9' {
			return r
		}
		return '_'
	}, strings.ToLower(task))
	name := fmt.Sprintf("checkpoint_%.64s_%s", plain, digest(task))
	if c.namespace == nil {
		return table.Identifier{bookkeeping, name}
	}
	return append(slices.Clone(c.namespace), "millrace_"+name)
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
	// The storage is not kept, since the credentials that a catalog vends with a table expire.
	opened, err := loaded.FS(c.lifetime)
	if err != nil {
		return nil, nil, err
	}
	files, usable := opened.(storage)
	if !usable {
		return nil, nil, fault.New(c.where, "the storage of %s cannot be written and listed", meta.Location())
	}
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
	if problem, explained := errors.AsType[*fault.Problem](err); explained && fault.IsTransient(err) {
		return fault.Transient(problem)
	} else if explained {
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
	case isAny(err, rest.ErrBadRequest):
		return problem.WithFix("if the catalog refuses the name, rename the table with a transform; else see the catalog's log")
	case isAny(err, fs.ErrNotExist): // another engine may just have replaced the file
		return fault.Transient(problem.WithFix("if a file of the table has been removed, run `millrace resync` for the table"))
	default:
		return fault.Transient(fmt.Errorf("%s: %s: %w", c.where, operation, err))
	}
}
