package parquet

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"millrace/internal/connector"
	"millrace/internal/fault"
	"millrace/internal/record"
)

// journalVersion is the version of a commit file. It must rise with connector.FormatVersion too.
const journalVersion = 1

// journal is a folder of numbered commits. Any process may try to add the next one.
//
// An exclusive create gives a number to only one writer, but that is not enough. A writer that stalls after commit 7 finds the name of
// commit 8 free again once its successor has reached 200 and pruned the old commits. So a commit counts only if it is the
// newest once it is stored, and the newest is never pruned. The stray 8 lies before the last snapshot, so nobody reads it.
type journal struct {
	storage       storage
	where, folder string
}

// commit is a full snapshot if its Base equals its Number. Otherwise it is a change to the commit before it.
type commit struct {
	Number int64                   `json:"number"`
	Base   int64                   `json:"base"`
	Epoch  int64                   `json:"epoch"`
	Head   *connector.Head         `json:"head,omitempty"`
	Put    []*connector.TableState `json:"put,omitempty"`
	Remove []record.TableName      `json:"remove,omitempty"`
}

type envelope struct {
	Version int             `json:"version"`
	CRC32   uint32          `json:"crc32"`
	Commit  json.RawMessage `json:"commit"`
}

// errOvertaken says that another writer has a commit with the same number, or a later one.
var errOvertaken = errors.New("another process has committed")

// damage is the error for a commit that is missing, or not as it was written.
type damage struct{ *fault.Problem }

func (d damage) Unwrap() error { return d.Problem }

func (j journal) damaged(cause error) error {
	return damage{fault.New(j.where, "the task's checkpoint in %s is damaged: %v", j.folder, cause).
		WithFix(connector.StartOver)}
}

func commitName(number int64) string { return fmt.Sprintf("%012d.json", number) }

// numberOf returns the number of a commit or of a draft for one, or 0 for any other file.
func numberOf(name string) int64 {
	digits, _, _ := strings.Cut(name, ".")
	number, _ := strconv.ParseInt(digits, 10, 64)
	return number
}

// newest returns the highest number of a commit, or 0.
func (j journal) newest(ctx context.Context) (newest int64, _ error) {
	for e, err := range j.storage.list(ctx, j.folder) {
		if err != nil {
			return 0, err
		}
		if number := numberOf(e.name); e.name == commitName(number) {
			newest = max(newest, number)
		}
	}
	return newest, nil
}

func (j journal) read(ctx context.Context, number int64) (*commit, error) {
	name := commitName(number)
	text, err := j.storage.readAll(ctx, filepath.Join(j.folder, name))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, j.damaged(fmt.Errorf("%s is missing", name))
	} else if err != nil {
		return nil, err
	}
	var outer envelope
	c := new(commit)
	switch err = json.Unmarshal(text, &outer); {
	case outer.Version > journalVersion:
		return nil, fault.New(j.where, "the task's checkpoint has format version %d, and this millrace reads version %d",
			outer.Version, journalVersion).WithFix("use the newer millrace that wrote it")
	case err != nil:
	case outer.Version != journalVersion || outer.CRC32 != crc32.ChecksumIEEE(outer.Commit):
		err = errors.New("its version or its checksum is wrong")
	default:
		err = json.Unmarshal(outer.Commit, c)
		if err == nil && (c.Number != number || c.Base < 1 || c.Base > number || slices.Contains(c.Put, nil)) {
			err = errors.New("it is not the commit of that number")
		}
	}
	if err != nil {
		return nil, j.damaged(fmt.Errorf("%s: %w", name, err))
	}
	return c, nil
}

// fold returns the snapshot that stands for a commit and all before it.
func (j journal) fold(ctx context.Context, last *commit) (*commit, error) {
	whole := &commit{Number: last.Number, Base: last.Number, Epoch: last.Epoch}
	checkpoint := connector.Checkpoint{Tables: map[record.TableName]*connector.TableState{}}
	apply := func(c *commit) {
		whole.Head = cmp.Or(c.Head, whole.Head)
		checkpoint.Commit(connector.Update{Put: c.Put, Remove: c.Remove})
	}
	for number := last.Base; number < last.Number; number++ {
		c, err := j.read(ctx, number)
		if err != nil {
			return nil, err
		}
		apply(c)
	}
	apply(last)
	whole.Put = checkpoint.States()
	return whole, nil
}

// append adds a commit durably. After an error, errOvertaken included, it may be in the journal or not.
func (j journal) append(ctx context.Context, c *commit) error {
	body, err := json.Marshal(c)
	if err != nil {
		return err
	}
	text := fmt.Appendf(nil, `{"version":%d,"crc32":%d,"commit":%s}`+"\n", journalVersion, crc32.ChecksumIEEE(body), body)
	err = j.storage.createOnce(ctx, filepath.Join(j.folder, commitName(c.Number)), text, func() error { return j.expectNewest(ctx, c.Number-1) })
	if errors.Is(err, fs.ErrExist) {
		return errOvertaken
	} else if err != nil {
		return err
	}
	if err := j.expectNewest(ctx, c.Number); err != nil {
		return err
	}
	if c.Base == c.Number {
		j.prune(ctx, c.Base)
	}
	return nil
}

func (j journal) expectNewest(ctx context.Context, number int64) error {
	newest, err := j.newest(ctx)
	if err == nil && newest != number {
		return errOvertaken
	}
	return err
}

// prune removes the commits and drafts before a snapshot. What it cannot remove does no harm.
func (j journal) prune(ctx context.Context, base int64) {
	_ = removeWhere(ctx, j.storage, j.folder, func(e entry) bool { return 0 < numberOf(e.name) && numberOf(e.name) < base })
}
