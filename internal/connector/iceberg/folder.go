package iceberg

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"unicode"

	"github.com/apache/iceberg-go/catalog"
	"github.com/apache/iceberg-go/table"

	"millrace/internal/fault"
)

const (
	metadataSuffix = ".metadata.json"
	draftSuffix    = ".draft"
)

// folderVersions keeps the embedded catalog on a disk, where link(2) gives each number to only one writer.
// iceberg-go's own Hadoop catalog does not sync its files, so a power cut could undo a commit.
type folderVersions struct {
	where, root string
	// parsed has the newest *folderVersion of each table's folder.
	parsed sync.Map
}

type folderVersion struct {
	number int
	info   fs.FileInfo
	meta   table.Metadata
}

func (c *folderVersions) folder(id table.Identifier) string {
	path := c.root
	for _, name := range id {
		path = filepath.Join(path, folderName(name))
	}
	return path
}

func (*folderVersions) files(context.Context) storage { return disk{} }

// folderName percent-encodes whatever has a meaning in a path, a URI or a glob. Different names give different results.
func folderName(name string) string {
	var out strings.Builder
	for i, r := range name {
		if unicode.IsLetter(r) || unicode.IsNumber(r) || unicode.IsMark(r) || strings.ContainsRune("_-$", r) || r == '.' && i > 0 {
			out.WriteRune(r)
			continue
		}
		for _, b := range []byte(string(r)) {
			fmt.Fprintf(&out, "%%%02X", b)
		}
	}
	return cmp.Or(out.String(), "%")
}

func metadataPath(folder string, number int) string {
	return folder + "/metadata/v" + strconv.Itoa(number) + metadataSuffix
}

// listVersions returns the highest number of a table's metadata, or 0, and the drafts that have lost their turn.
func listVersions(folder string) (newest int, stale []string, err error) {
	dir, err := os.Open(filepath.Join(folder, "metadata"))
	if isAny(err, fs.ErrNotExist, syscall.ENOTDIR) {
		return 0, nil, nil
	} else if err != nil {
		return 0, nil, err
	}
	defer dir.Close()
	names, err := dir.Readdirnames(0)
	drafts := map[string]int{}
	for _, name := range names {
		digits, _, _ := strings.Cut(name, ".")
		if digits, numbered := strings.CutPrefix(digits, "v"); numbered {
			if number, _ := strconv.Atoi(digits); strings.HasSuffix(name, metadataSuffix) {
				newest = max(newest, number)
			} else if strings.HasSuffix(name, draftSuffix) {
				drafts[name] = number
			}
		}
	}
	for name, number := range drafts {
		if number < newest {
			stale = append(stale, filepath.Join(dir.Name(), name))
		}
	}
	return newest, stale, err
}

func (c *folderVersions) newest(_ context.Context, folder string) (*folderVersion, error) {
	number, _, err := listVersions(folder)
	if err != nil || number == 0 {
		return nil, cmp.Or(err, catalog.ErrNoSuchTable)
	}
	path := metadataPath(folder, number)
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	if cached, found := c.parsed.Load(folder); found {
		if last := cached.(*folderVersion); last.number == number && os.SameFile(last.info, info) && last.info.ModTime().Equal(info.ModTime()) {
			return last, nil
		}
	}
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	meta, err := parseMetadata(c.where, path, text)
	if err != nil {
		return nil, err
	}
	// Iceberg's paths are absolute, so a task that wrote to a copy of a table would change the original's files.
	if !sameFile(strings.TrimPrefix(meta.Location(), "file:"), folder) {
		return nil, fault.New(c.where, "the table in %s was made in %s, and Iceberg tables cannot be moved or copied", folder, meta.Location()).
			WithFix("move it back, or make the old path a symbolic link to it")
	}
	current := &folderVersion{number, info, meta}
	c.parsed.Store(folder, current)
	return current, nil
}

func sameFile(a, b string) bool {
	first, errA := os.Stat(a)
	second, errB := os.Stat(b)
	return errA == nil && errB == nil && os.SameFile(first, second)
}

func (c *folderVersions) add(ctx context.Context, folder string, number int, meta table.Metadata) error {
	text, err := json.Marshal(meta)
	if err != nil {
		return err
	}
	final := metadataPath(folder, number)
	draft := final + "." + randomText() + draftSuffix
	defer os.Remove(draft)
	if err := (disk{}).WriteFile(draft, text); err != nil {
		return err
	}
	switch err := os.Link(draft, final); {
	case err == nil, sameFile(draft, final): // NFS may report a failure when it has repeated the call
	case isAny(err, fs.ErrExist, fs.ErrNotExist):
		return table.ErrCommitFailed
	case isAny(err, syscall.EPERM, errors.ErrUnsupported):
		return fault.New(c.where, "the catalog needs hard links: %v", err).WithFix("use a folder on a file system that has them, such as ext4, XFS or NFS")
	default:
		return err
	}
	if err := syncFolder(filepath.Dir(final)); err != nil {
		return err
	}
	// A writer that has stalled finds its number free again once old metadata has been removed. If this commit is not the
	// newest, the caller must look in the table to see whether it counts.
	newest, stale, err := listVersions(folder)
	if err != nil || newest != number {
		return cmp.Or(err, table.ErrCommitFailed)
	}
	for _, path := range stale {
		os.Remove(path)
	}
	if info, err := os.Stat(final); err == nil {
		c.parsed.Store(folder, &folderVersion{number, info, meta})
	}
	return c.writeHint(ctx, folder, number)
}

func (c *folderVersions) writeHint(_ context.Context, folder string, number int) error {
	hint := metadataPath(folder, number) + "." + randomText() + draftSuffix
	if err := (disk{}).WriteFile(hint, []byte(strconv.Itoa(number))); err != nil {
		return err
	}
	return os.Rename(hint, filepath.Join(folder, "metadata", "version-hint.text"))
}

// checkWritable checks the catalog's folder or, if that does not exist, its nearest ancestor that does.
func (c *folderVersions) checkWritable(context.Context) error {
	const readWriteSearch = 7
	for path := c.root; ; path = filepath.Dir(path) {
		if err := syscall.Access(path+"/.", readWriteSearch); err == nil {
			return nil
		} else if !errors.Is(err, fs.ErrNotExist) {
			return &fs.PathError{Op: "write in", Path: path, Err: err}
		}
	}
}
