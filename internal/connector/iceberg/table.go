package iceberg

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	ice "github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"millrace/internal/fault"
	"millrace/internal/record"
)

// The table properties that the sink sets.
const (
	// makerProperty names the task that made the table. The sink writes to no table without it.
	makerProperty = "millrace.task"
	// guestProperty, followed by a task's digest, is set for each other task that has been allowed to write to the table.
	guestProperty = "millrace.guest."
	// logProperty is "true" for a table that keeps the change log.
	logProperty = "millrace.change-log"
	// flushProperty, followed by a task's digest, identifies the task's last flush into the table. A summary would be lost when
	// its snapshot expires.
	flushProperty = "millrace.flush."
	// reloadProperty is the life of the task whose reload is in reloadBranch.
	reloadProperty = "millrace.reload"
	// stateProperty is set while a table waits to take a new shape.
	stateProperty = "millrace.state"

	stateDropped = "dropped"
	stateEmptied = "emptied"
)

// lakeTable is a task's handle on one table.
type lakeTable struct {
	lake   *lake
	source record.TableName
	id     table.Identifier
	name   string
	// errGone is the error of a change to the table when it does not exist.
	errGone error

	// current is the version that was last seen, or nil.
	current atomic.Pointer[version]
	// publishedAt is when the last flush was published, or the handle made. committedIn is the epoch of the last commit.
	publishedAt atomic.Pointer[time.Time]
	committedIn atomic.Int64
	// fingerprinted is the schema that Fingerprint saw last.
	fingerprinted atomic.Pointer[ice.Schema]
	// held has the paths of the files that this process has written and may yet commit.
	held sync.Map

	// mu is held from the load of a version to the commit that replaces it. It also guards index.
	mu    sync.Mutex
	index *keyIndex
}

func newLakeTable(l *lake, source record.TableName) *lakeTable {
	t := &lakeTable{lake: l, source: source, id: l.catalog.tableID(source)}
	t.name = strings.Join(t.id, ".")
	t.errGone = fault.New(l.catalog.where, "table %s is gone", t.name).WithFix("restore it, or run `millrace resync` for it")
	t.publishedAt.Store(new(time.Now()))
	return t
}

func (t *lakeTable) explain(verb string, err error) error {
	return t.lake.catalog.explain(verb+" table "+t.name, err)
}

// load returns the table as it is now, or nil if it does not exist.
func (t *lakeTable) load(ctx context.Context) (*version, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.refresh(ctx)
}

func (t *lakeTable) refresh(ctx context.Context) (*version, error) {
	meta, files, err := t.lake.catalog.load(ctx, t.id)
	if err != nil {
		return nil, err
	}
	if meta == nil {
		t.current.Store(nil)
		return nil, nil
	}
	return t.adopt(ctx, meta, files, nil)
}

// checkWritable refuses a table that is someone else's, or that has been given something that the sink cannot keep.
func (t *lakeTable) checkWritable(meta table.Metadata) error {
	refuse := func(reason string) *fault.Problem {
		return fault.New(t.lake.catalog.where, "table %s %s", t.name, reason).
			WithFix("drop or rename it, or give the source's table another name with a transform")
	}
	switch isLog := meta.Properties().GetBool(logProperty, false); {
	case meta.Properties()[makerProperty] == "":
		return refuse("was not made by millrace, which would change its schema, rewrite its files and expire its snapshots")
	case !t.isKnownTo(meta) && !t.lake.Truncate && !t.lake.Keep:
		return refuse("belongs to the task " + meta.Properties()[makerProperty]).WithFix("give each task a folder or namespace of its own, " +
			"or rename the table with a transform; to share it set sink.onNotEmpty to keep, and to take it over, to truncate")
	case meta.Version() != formatVersion:
		return refuse(fmt.Sprintf("has Iceberg's format version %d, and millrace writes version %d", meta.Version(), formatVersion))
	case isLog && !t.lake.keepsLog():
		return refuse("holds a change log, and sink.changeLog is not true")
	case !isLog && t.lake.keepsLog():
		return refuse("holds no change log, and sink.changeLog is true")
	}
	for _, field := range meta.CurrentSchema().Fields() {
		if nodeOf(field.Type) == nil || field.Required {
			return refuse("has the column " + field.String() + ", which millrace cannot write").
				WithFix("drop the column, or make it optional and of a type that millrace creates")
		}
	}
	return nil
}

// isKnownTo reports whether this task has made the table, or has written to it.
func (t *lakeTable) isKnownTo(meta table.Metadata) bool {
	return meta.Properties()[makerProperty] == t.lake.Task || meta.Properties()[guestProperty+digest(t.lake.Task)] != ""
}

// errUnchanged is returned by a change's builder that finds nothing to do.
var errUnchanged = errors.New("the table needs no change")

// update commits the change that build makes, and returns the table after it. build is called again after each conflict.
//
// A process that has lost the task must not commit over its successor's work. So it loads the table, then confirms that it has the
// task, and commits only if the table is still as it was loaded.
func (t *lakeTable) update(ctx context.Context, verb string, build func(*change) error) (v *version, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	err = retryConflicts(ctx, func() (err error) {
		if v, err = t.refresh(ctx); err != nil {
			return err
		} else if v == nil {
			return t.errGone
		}
		c := newChange(t, v)
		defer c.draft.release()
		if err := build(c); errors.Is(err, errUnchanged) {
			return nil
		} else if err != nil {
			return err
		}
		v, err = c.commit(ctx)
		return err
	})
	return v, t.explain(verb, err)
}
