package parquet

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sync/errgroup"

	"millrace/internal/connector"
	"millrace/internal/connector/kit/parquetfile"
	"millrace/internal/connector/kit/warehousesink"
	"millrace/internal/fault"
	"millrace/internal/record"
)

var oddTexts = []string{
	"", ".", "..", "../../up", "/abs", `a\b`, "%", "%2F", "a=b", "a\x00b", " ", "a b ", "a+b", "a\nb", "?", "*", "[a]", "it's", "#",
	"NULL", "null", nullPartition, "é😀\uFFFD", "007", "x.parquet", bookkeeping, strings.Repeat("x", maxName-2),
}

func TestPartitionValuesComeBackAsTheyWentIn(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	// The files lack the value, so only the folders can tell it.
	table := r.table(&warehousesink.Layout{Source: orders, Columns: []record.Column{idColumn}, Partition: []warehousesink.Field{{Name: "p", Column: -1}}})
	tickets := []string{r.stage(table, []warehousesink.Value{{Null: true}}, record.Row{record.Int(-1)})}
	for i, text := range oddTexts {
		tickets = append(tickets, r.stage(table, []warehousesink.Value{{Text: text}}, record.Row{record.Int(int64(i))}))
	}
	r.publish(tickets...)
	rows := r.query("FROM read_parquet(FILES, hive_partitioning = true) ORDER BY id")
	equal(t, "NULL", rows[0]["p"], nil)
	for i, text := range oddTexts {
		equal(t, strconv.Quote(text), rows[i+1]["p"], any(text))
	}
	found, err := filepath.Glob(filepath.Join(r.root, "orders", "p=*", "*.parquet"))
	must(t, err)
	equal(t, "files one level down", len(found), len(tickets))

	for _, text := range []string{strings.Repeat("x", maxName-1), strings.Repeat("/", 100), "\xff"} {
		err := table.Vet(record.Row{record.Int(1)}, []warehousesink.Value{{Text: text}})
		equal(t, "is a bad row", fault.IsBadRow(err), true)
		expectProblem(t, err, "partition p")
	}
}

func TestOddTableNamesStayApartAndInside(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.manyDatabases = true
	var want []string
	for i, text := range oddTexts {
		r.publish(r.stage(r.table(&warehousesink.Layout{Source: record.TableName{DB: text, Name: text}, Columns: plain.Columns}), nil, rowOf(i)))
		want = append(want, strconv.Itoa(i))
	}
	r.expectIDs(strings.Join(want, ","))
	folders := map[string]bool{}
	for _, path := range filesIn(t, filepath.Dir(r.root)) {
		if levels := strings.Split(path, "/"); strings.HasSuffix(path, extension) && len(levels) == 4 && levels[0] == "lake" && levels[1] != bookkeeping {
			folders[levels[1]] = true
		}
	}
	equal(t, "folders", len(folders), len(oddTexts))
}

func TestPublishShowsEachPartOnce(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	table, x := r.table(partitioned), []warehousesink.Value{{Text: "x"}}
	first, second, lost := r.stage(table, x, rowOf(1)), r.stage(table, x, rowOf(2)), r.stage(table, x, rowOf(3))
	r.publish(first)
	r.expectIDs("1")

	next := r.successor()
	must(t, os.Remove(r.staging.path(filepath.Base(lost))))
	equal(t, "expired", errors.Is(next.Publish(t.Context(), []string{lost, first, second}), warehousesink.ErrExpired), true)
	r.publish(first, second)
	r.expectIDs("1,2")
	expectProblem(t, r.Publish(t.Context(), []string{"../out.parquet"}), "damaged")
}

func TestSweepSparesOtherTasksAndLaterOwners(t *testing.T) {
	t.Parallel()
	old := newRig(t)
	other := openRig(t, old.root, "other")
	other.acquire()
	others := other.stage(other.table(plain), nil, rowOf(1))
	old.stage(old.table(plain), nil, rowOf(2))

	next := old.successor()
	must(t, next.Sweep(t.Context()))
	equal(t, "staged files", len(filesIn(t, next.staging.folder)), 0)
	own := next.stage(next.table(plain), nil, rowOf(3))
	must(t, old.Sweep(t.Context()))
	next.publish(own)
	other.publish(others)
	equal(t, "a fenced Clear", old.Clear(t.Context(), orders), connector.ErrFenced)
	next.expectIDs("1,3")
}

func TestContentAndClear(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	expect := func(want connector.Content) {
		t.Helper()
		got, err := r.Content(t.Context(), orders)
		must(t, err)
		equal(t, "content", got, want)
	}
	must(t, r.Clear(t.Context(), orders))
	expect(connector.NoTable)
	table := r.table(partitioned)
	r.publish(r.stage(table, []warehousesink.Value{{Null: true}}))
	expect(connector.NoRows)
	equal(t, "rows of an empty table", len(r.query("SELECT id, p FROM read_parquet(FILES)")), 0)
	r.publish(r.stage(table, []warehousesink.Value{{Text: "x"}}, rowOf(1)))
	expect(connector.HasRows)

	must(t, os.WriteFile(filepath.Join(r.folder(orders), "p=x", "notes.txt"), nil, 0o600))
	must(t, r.Clear(t.Context(), orders))
	expect(connector.NoRows)
	equal(t, "what is left", fmt.Sprint(filesIn(t, r.folder(orders))), "[p=x/notes.txt]")
}

func TestManyPartsAtOnceInEachCompression(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	const parts, rowsEach = 50, 100
	tickets := make([]string, 0, len(parquetfile.Codecs)*parts)
	for name := range parquetfile.Codecs {
		writer, err := newTarget(t.Context(), configFor("parquet:"+r.root+"?compression="+name, name))
		must(t, err)
		table, err := writer.Open(t.Context(), partitioned)
		must(t, err)
		var group errgroup.Group
		group.SetLimit(4)
		first := len(tickets)
		tickets = tickets[:first+parts]
		for i := first; i < len(tickets); i++ {
			group.Go(func() (err error) {
				var rows []record.Row
				for n := range rowsEach {
					rows = append(rows, record.Row{record.Int(int64(i*rowsEach + n)), record.String(strconv.Itoa(i))})
				}
				tickets[i], err = table.Stage(t.Context(), partOf([]warehousesink.Value{{Text: strconv.Itoa(i)}}, rows...))
				return err
			})
		}
		must(t, group.Wait())
		must(t, writer.Publish(t.Context(), tickets[first:]))
	}
	equal(t, "rows", fmt.Sprint(r.query(`SELECT count(*) AS every, count(DISTINCT id) FILTER (p = (id // 100)::VARCHAR) AS exact,
		(SELECT count(DISTINCT compression) FROM parquet_metadata(FILES)) AS codecs FROM read_parquet(FILES, hive_partitioning = false)`)),
		"[map[codecs:4 every:20000 exact:20000]]")
}

func TestLargeRowsKeepRowGroupsAndTheFooterSmall(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	table := r.table(&warehousesink.Layout{Source: orders, Columns: []record.Column{idColumn, textColumn, {Name: "b", Type: record.TypeBinary}}})
	const rows, rowBytes = 100, 40 << 10
	part := partOf(nil)
	part.Rows = func(yield func(record.Row, error) bool) {
		reused := make([]byte, rowBytes)
		for i := range rows {
			rand.Read(reused)
			copy(reused, fmt.Sprintf("%03d", i))
			if !yield(record.Row{record.Int(int64(i)), record.String(strings.Repeat("語", 1000) + strconv.Itoa(i)), record.Borrow(reused)}, nil) {
				return
			}
		}
	}
	ticket, err := table.Stage(t.Context(), part)
	must(t, err)
	r.publish(ticket)
	equal(t, "the file", fmt.Sprint(r.query(fmt.Sprintf(`SELECT
		(SELECT count(*) FROM read_parquet(FILES) WHERE starts_with(hex(b), hex(printf('%%03d', id)))) AS exact,
		(SELECT id FROM read_parquet(FILES) WHERE p = repeat('語', 1000) || '57') AS found,
		max(row_group_num_rows) * %d < %d AS groups, max(strlen(stats_max_value)) <= %d AS short,
		bool_and(stats_min_value <= repeat('語', 1000) AND stats_max_value > repeat('語', 1001)) FILTER (path_in_schema = 'p') AS sound
		FROM parquet_metadata(FILES)`, rowBytes, part.Memory, 4*parquetfile.BoundBytes))),
		"[map[exact:100 found:57 groups:true short:true sound:true]]")
}

// failingFile is a file on a disk that is full, and says so at a write or only at the sync.
type failingFile struct {
	file
	atWrite bool
}

func (f failingFile) Write(data []byte) (int, error) {
	if f.atWrite {
		return 0, &fs.PathError{Op: "write", Err: syscall.ENOSPC}
	}
	return f.file.Write(data)
}

func (failingFile) Sync() error { return &fs.PathError{Op: "sync", Err: syscall.ENOSPC} }

func TestAFullDiskCommitsNothing(t *testing.T) {
	t.Parallel()
	r, atWrite := newRig(t), true
	r.storage.(*disk).create = func(path string) (file, error) {
		f, err := createFile(path)
		return failingFile{f, atWrite}, err
	}
	table := r.table(plain)
	for _, size := range []int{1, 20000} {
		part := partOf(nil)
		part.Rows = func(yield func(record.Row, error) bool) {
			for range size {
				if !yield(record.Row{record.Int(1), record.String(rand.Text() + rand.Text())}, nil) {
					return
				}
			}
		}
		_, err := table.Stage(t.Context(), part)
		expectProblem(t, err, "the disk is full")
	}
	equal(t, "staged files", len(filesIn(t, r.staging.folder)), 0)

	atWrite = false
	r.stage(table, nil, rowOf(1))
	for range 2 {
		expectProblem(t, r.store.Save(t.Context(), headAt(1)), "the disk is full")
	}
	equal(t, "checkpoint", r.load(), nil)
}

func TestAPartsOwnErrorPassesThrough(t *testing.T) {
	t.Parallel()
	r, part, broken := newRig(t), partOf(nil), errors.New("the spool is broken")
	table := r.table(plain)
	part.Rows = func(yield func(record.Row, error) bool) { _ = yield(rowOf(1), nil) && yield(nil, broken) }
	_, err := table.Stage(t.Context(), part)
	equal(t, "error", err, broken)
	r.publish(r.stage(table, nil, rowOf(2)))
	r.expectIDs("2")
}

func TestCheck(t *testing.T) {
	t.Parallel()
	folder := t.TempDir()
	expect := func(r *rig, layout *warehousesink.Layout, words string) {
		t.Helper()
		problems := r.Check(t.Context(), []*warehousesink.Layout{layout})
		if len(problems) != 1 {
			t.Fatalf("got %v, want one problem with %q", problems, words)
		}
		expectProblem(t, problems[0], words)
	}
	r := openRig(t, filepath.Join(folder, "new", "lake"), "task")
	equal(t, "problems", len(r.Check(t.Context(), []*warehousesink.Layout{partitioned})), 0)
	twins := &warehousesink.Layout{Source: orders, Columns: []record.Column{idColumn, {Name: "ID", Type: record.TypeText}}}
	expect(r, twins, `"id" and "ID"`)
	_, err := r.Open(t.Context(), twins)
	expectProblem(t, err, `"id" and "ID"`)
	expect(r, &warehousesink.Layout{Source: orders, Columns: plain.Columns, Partition: []warehousesink.Field{{Name: "P", Column: -1}}}, "would hide")
	expect(r, &warehousesink.Layout{Source: record.TableName{Name: strings.Repeat("/", 100)}}, "too long")
	entries, err := os.ReadDir(folder)
	must(t, err)
	equal(t, "entries made", len(entries), 0)

	must(t, os.WriteFile(filepath.Join(folder, "new"), nil, 0o600))
	expect(r, plain, "cannot write in "+filepath.Join(folder, "new"))
	if os.Geteuid() != 0 {
		must(t, os.Mkdir(filepath.Join(folder, "locked"), 0o500))
		expect(openRig(t, filepath.Join(folder, "locked"), "task"), plain, "permission denied")
	}

	r = newRig(t)
	r.publish(r.stage(r.table(plain), nil, rowOf(1)))
	equal(t, "problems", len(r.Check(t.Context(), []*warehousesink.Layout{plain})), 0)
	expect(r, partitioned, "other partitions")
	_, err = r.Open(t.Context(), partitioned)
	expectProblem(t, err, "other partitions")
}

func TestBadOptionsAreRefused(t *testing.T) {
	t.Parallel()
	for _, option := range []string{"compression=lzma", "level=3"} {
		_, err := Open(t.Context(), configFor("parquet:"+t.TempDir()+"?"+option, "task"))
		expectProblem(t, err, "compression")
	}
}
