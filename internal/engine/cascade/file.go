package cascade

import (
	"database/sql"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"maps"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"

	"millrace/internal/record"
)

const (
	fileName      = "cascades.db"
	formatVersion = 3
	// heldBytes bounds the writes that wait in memory, and uncommittedBytes those in SQLite's write-ahead log.
	heldBytes, uncommittedBytes = 2 << 20, 64 << 20
	// A page of a scan ends at pageRows entries, or once it has pageBytes.
	pageRows, pageBytes = 256, 1 << 20
	// rowsPerStatement entries are written by one statement, which costs far less than one for each.
	rowsPerStatement = 32
)

const schema = `
	CREATE TABLE IF NOT EXISTS header (id INTEGER PRIMARY KEY, header TEXT NOT NULL);
	CREATE TABLE IF NOT EXISTS entries (link INTEGER, key BLOB, value BLOB NOT NULL, PRIMARY KEY (link, key)) WITHOUT ROWID;
	CREATE TABLE IF NOT EXISTS undo (id INTEGER PRIMARY KEY, txn INTEGER NOT NULL, ordinal INTEGER NOT NULL, records BLOB NOT NULL);
	BEGIN`

var errDamaged = errors.New("the file is damaged")

func isDamage(err error) bool {
	failure, fromSQLite := errors.AsType[*sqlite.Error](err)
	return errors.Is(err, errDamaged) || fromSQLite && slices.Contains([]int{sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB}, failure.Code()&0xff)
}

// header says which checkpoints the file can go back to.
type header struct {
	Version int    `json:"version"`
	ID      string `json:"id"`
	// The file serves the checkpoints that carry a number from Oldest to Newest.
	Oldest int64 `json:"oldest"`
	Newest int64 `json:"newest"`
	// Floor is the offset before which nothing is undone. A lane that rejoins moves the checkpoint back behind it.
	Floor    record.Offset `json:"floor"`
	LastLink int64         `json:"lastLink"`
}

// file is an ordered map in SQLite, with a log by which its writes can be undone. A transaction is always open, and may be
// committed between any two writes. After an error, which err keeps, every method does nothing.
type file struct {
	header
	db         *sql.DB
	statements map[string]*sql.Stmt
	err        error
	// held has the writes that SQLite has yet to get, by link and key. A nil value is a delete.
	held              map[int64]map[string][]byte
	size, uncommitted int
	// undo has the undo records that SQLite has yet to get, and undoEnd is the offset of the newest record of all.
	undo    []byte
	undoEnd record.Offset
	// changed is set if the next checkpoint needs a commit.
	changed bool
}

type entry struct {
	key   string
	value []byte
}

// openFile opens the file in the folder, or creates it.
func openFile(dir string) *file {
	f := &file{statements: map[string]*sql.Stmt{}, held: map[int64]map[string][]byte{}}
	path, err := filepath.Abs(filepath.Join(dir, fileName))
	if !f.ok(err) || !f.ok(os.MkdirAll(dir, 0o700)) {
		return f
	}
	// The file has the source's rows, and SQLite would let everyone read it.
	created, err := os.OpenFile(path, os.O_CREATE|os.O_RDWR, 0o600)
	if !f.ok(err) || !f.ok(created.Close()) {
		return f
	}
	// Without secure_delete, free pages would keep the values of a column that has since been masked.
	name := url.URL{Scheme: "file", Path: filepath.ToSlash(path),
		RawQuery: "_pragma=secure_delete(ON)&_pragma=locking_mode(EXCLUSIVE)&_pragma=journal_mode(WAL)&_pragma=synchronous(FULL)&_pragma=cache_size(-8192)"}
	if f.db, err = sql.Open("sqlite", name.String()); !f.ok(err) {
		return f
	}
	f.db.SetMaxOpenConns(1)
	_, err = f.db.Exec(schema)
	f.ok(err)
	var text []byte
	f.query("SELECT header FROM header", nil, []any{&text}, func() bool {
		return json.Unmarshal(text, &f.header) == nil || f.ok(errDamaged)
	})
	return f
}

// Remove deletes the index in a task's folder, if there is one.
func Remove(dir string) error {
	for _, suffix := range []string{"-wal", ""} {
		if err := os.Remove(filepath.Join(dir, fileName+suffix)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

// close drops whatever has not been committed.
func (f *file) close() {
	if f.db != nil {
		f.db.Close()
	}
}

func (f *file) ok(err error) bool {
	if f.err == nil {
		f.err = err
	}
	return f.err == nil
}

func (f *file) prepared(text string) *sql.Stmt {
	if f.err == nil && f.statements[text] == nil {
		f.statements[text], f.err = f.db.Prepare(text)
	}
	return f.statements[text]
}

func (f *file) exec(text string, args ...any) {
	if statement := f.prepared(text); f.err == nil {
		_, f.err = statement.Exec(args...)
	}
}

// query scans each row into the targets and calls more, until that returns false.
func (f *file) query(text string, args, targets []any, more func() bool) {
	statement := f.prepared(text)
	if f.err != nil {
		return
	}
	rows, err := statement.Query(args...)
	if !f.ok(err) {
		return
	}
	defer rows.Close()
	for rows.Next() {
		if !f.ok(rows.Scan(targets...)) || !more() {
			break
		}
	}
	f.ok(rows.Err())
}

func checksum(key string, value []byte) uint32 {
	return crc32.Update(crc32.ChecksumIEEE([]byte(key)), crc32.IEEETable, value)
}

// seal appends a checksum, since SQLite would not notice a damaged value.
func seal(key string, value []byte) []byte {
	return binary.BigEndian.AppendUint32(slices.Clip(value), checksum(key, value))
}

func (f *file) unseal(key string, sealed []byte) []byte {
	end := len(sealed) - crc32.Size
	if end < 0 || binary.BigEndian.Uint32(sealed[end:]) != checksum(key, sealed[:end]) {
		f.ok(errDamaged)
		return nil
	}
	return sealed[:end]
}

// set stores a value, or deletes the entry if the value is nil. It cannot be undone.
func (f *file) set(link int64, key string, value []byte) {
	if f.held[link] == nil {
		f.held[link] = map[string][]byte{}
	}
	f.held[link][key], f.changed = value, true
	const overhead = 96
	if f.size += len(key) + len(value) + overhead; f.size+len(f.undo) < heldBytes {
		return
	}
	if f.flush(); f.uncommitted > uncommittedBytes {
		f.commit()
	}
}

// replace is a set that a rewind to the offset, or to an earlier one, undoes by putting the old value back.
func (f *file) replace(at record.Offset, link int64, key string, old, value []byte) {
	f.undo, f.undoEnd = undoRecord{at, link, key, old}.append(f.undo), at
	f.set(link, key, value)
}

func (f *file) get(link int64, key string) []byte {
	value, held := f.held[link][key]
	if !held {
		f.query("SELECT value FROM entries WHERE link = ? AND key = ?", []any{link, []byte(key)}, []any{&value}, func() bool {
			value = f.unseal(key, value)
			return false
		})
	}
	return value
}

// page returns the first entries whose keys lie between two others.
func (f *file) page(link int64, after, before string) (entries []entry) {
	f.flushLink(link)
	var key, value []byte
	bytes := 0
	f.query("SELECT key, value FROM entries WHERE link = ? AND key > ? AND key < ? ORDER BY key",
		[]any{link, []byte(after), []byte(before)}, []any{&key, &value}, func() bool {
			entries, bytes = append(entries, entry{string(key), f.unseal(string(key), value)}), bytes+len(value)
			return len(entries) < pageRows && bytes < pageBytes
		})
	return entries
}

func (f *file) flushLink(link int64) {
	held := f.held[link]
	if held == nil {
		return
	}
	delete(f.held, link)
	var puts, deletes []any
	for _, key := range slices.Sorted(maps.Keys(held)) {
		if value := held[key]; value != nil {
			puts = append(puts, link, []byte(key), seal(key, value))
		} else {
			deletes = append(deletes, []byte(key))
		}
	}
	for args := range slices.Chunk(puts, 3*rowsPerStatement) {
		f.exec("INSERT OR REPLACE INTO entries VALUES (?,?,?)"+strings.Repeat(",(?,?,?)", len(args)/3-1), args...)
	}
	for args := range slices.Chunk(deletes, rowsPerStatement) {
		f.exec("DELETE FROM entries WHERE key IN (?"+strings.Repeat(",?", len(args)-1)+") AND link = ?", append(args, link)...)
	}
}

func (f *file) flush() {
	for link := range f.held {
		f.flushLink(link)
	}
	if len(f.undo) > 0 {
		f.exec("INSERT INTO undo (txn, ordinal, records) VALUES (?, ?, ?)", int64(f.undoEnd.Txn), int64(f.undoEnd.Row), seal("", f.undo))
	}
	f.uncommitted += f.size + len(f.undo)
	f.undo, f.size = nil, 0
}

func (f *file) commit() {
	f.flush()
	text, _ := json.Marshal(f.header) // it has only numbers and a string
	f.exec("INSERT OR REPLACE INTO header VALUES (1, ?)", text)
	f.exec("COMMIT")
	f.exec("BEGIN")
	f.uncommitted = 0
}

// stamp makes the file durable, and returns the text by which a checkpoint names its present state.
func (f *file) stamp() string {
	if f.changed {
		f.Newest++
		f.commit()
		f.changed = false
	}
	return fmt.Sprintf("%s %d", f.ID, f.Newest)
}

// adopt reports whether the file can go back to a checkpoint with the stamp. If so, it gives up the older checkpoints.
func (f *file) adopt(stamp string) bool {
	var id string
	var number int64
	_, err := fmt.Sscan(stamp, &id, &number)
	if err != nil || f.Version != formatVersion || id != f.ID || number < f.Oldest || f.Newest < number {
		return false
	}
	f.Oldest = number
	return true
}

// keepOnly deletes the entries of all other links.
func (f *file) keepOnly(links []int64) {
	f.flush()
	slices.Sort(links)
	for i, link := range links {
		next := f.LastLink + 1
		if i+1 < len(links) {
			next = links[i+1]
		}
		if link+1 < next {
			f.exec("DELETE FROM entries WHERE link > ? AND link < ?", link, next)
		}
	}
}
