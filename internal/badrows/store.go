package badrows

import (
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"

	_ "modernc.org/sqlite" // the driver

	"millrace/internal/fault"
)

const (
	formatVersion = 1
	fileName      = "bad-rows.db"
)

var schema = fmt.Sprintf(`
	PRAGMA auto_vacuum = FULL;
	PRAGMA journal_mode = WAL;
	BEGIN IMMEDIATE;
	CREATE TABLE IF NOT EXISTS book (id INTEGER PRIMARY KEY, book TEXT NOT NULL);
	CREATE TABLE IF NOT EXISTS entries (id INTEGER PRIMARY KEY AUTOINCREMENT, bad INTEGER NOT NULL, entry TEXT NOT NULL);
	CREATE TABLE IF NOT EXISTS contents (id INTEGER PRIMARY KEY, content TEXT NOT NULL);
	CREATE TABLE IF NOT EXISTS requests (id INTEGER PRIMARY KEY AUTOINCREMENT, request TEXT NOT NULL,
		expires INTEGER NOT NULL, taken INTEGER NOT NULL DEFAULT 0, answer TEXT);
	PRAGMA user_version = %d;
	COMMIT`, formatVersion)

// store is a SQLite file in the task's folder. Other processes read it, and write only requests.
type store struct {
	dir string
	db  *sql.DB // nil while there is no file
}

func (s *store) path() string { return filepath.Join(s.dir, fileName) }

// open leaves db nil if there is no store, unless it is to create one.
func (s *store) open(create bool) error {
	if s.db != nil || s.dir == "" {
		return nil
	}
	if _, err := os.Stat(s.path()); errors.Is(err, fs.ErrNotExist) {
		if !create {
			return nil
		}
		if err := s.createFile(); err != nil {
			return err
		}
	}
	absolute, err := filepath.Abs(s.path())
	if err != nil {
		return err
	}
	name := url.URL{Scheme: "file", Path: filepath.ToSlash(absolute),
		RawQuery: "_pragma=busy_timeout(30000)&_pragma=synchronous(FULL)&_txlock=immediate"}
	db, err := sql.Open("sqlite", name.String())
	if err != nil {
		return err
	}
	db.SetMaxOpenConns(1)
	var version int
	switch err = db.QueryRow("PRAGMA user_version").Scan(&version); {
	case err != nil:
	case version > formatVersion:
		err = fault.New(s.path(), "the bad rows have format %d, and this millrace reads up to %d", version, formatVersion).
			WithFix("use the newer millrace that wrote them")
	case version == 0 && !create:
		return db.Close()
	case version == 0:
		_, err = db.Exec(schema)
	}
	if err != nil {
		db.Close()
		return err
	}
	s.db = db
	return nil
}

// createFile keeps the user's rows from other accounts, and makes the file's name durable.
func (s *store) createFile() error {
	if err := errors.Join(os.MkdirAll(s.dir, 0o755), s.remove(), os.WriteFile(s.path(), nil, 0o600)); err != nil {
		return err
	}
	dir, err := os.Open(s.dir)
	if err != nil {
		return err
	}
	defer dir.Close()
	return dir.Sync()
}

func (s *store) close() error {
	db := s.db
	if s.db = nil; db == nil {
		return nil
	}
	return db.Close()
}

func (s *store) remove() error {
	errs := []error{s.close()}
	for _, suffix := range []string{"", "-wal", "-shm"} {
		if err := os.Remove(s.path() + suffix); s.dir != "" && !errors.Is(err, fs.ErrNotExist) {
			errs = append(errs, err)
		}
	}
	return s.explain(errors.Join(errs...))
}

func (s *store) explain(err error) error {
	if _, explained := errors.AsType[*fault.Problem](err); err == nil || explained {
		return err
	}
	return fault.New(s.path(), "cannot use the store of bad rows: %v", err).
		WithFix("make room on the disk, or correct the file's permissions; if it is damaged, start over with `millrace reset`")
}

func (s *store) load() (b book, entries []*entry, err error) {
	if err := s.open(false); s.db == nil {
		return b, nil, s.explain(err)
	}
	if err := s.readJSON(&b, "SELECT book FROM book"); err != nil && !errors.Is(err, sql.ErrNoRows) {
		return b, nil, s.explain(err)
	}
	rows, err := s.db.Query("SELECT id, entry FROM entries ORDER BY id")
	if err != nil {
		return b, nil, s.explain(err)
	}
	defer rows.Close()
	for rows.Next() {
		var id int64
		var text []byte
		e := new(entry)
		if err := errors.Join(rows.Scan(&id, &text), json.Unmarshal(text, e)); err != nil {
			return b, nil, s.explain(err)
		}
		e.ID, entries = id, append(entries, e)
	}
	return b, entries, s.explain(rows.Err())
}

func (s *store) readJSON(into any, query string, args ...any) error {
	var text []byte
	if err := s.db.QueryRow(query, args...).Scan(&text); err != nil {
		return err
	}
	return json.Unmarshal(text, into)
}

func (s *store) content(id int64) (*content, error) {
	c := new(content)
	return c, s.explain(s.readJSON(c, "SELECT content FROM contents WHERE id = ?", id))
}

// put stores an entry with its content, and gives it an id unless it has one.
func (s *store) put(b book, e *entry, c *content) error {
	if err := s.open(true); err != nil {
		return s.explain(err)
	}
	return s.write(b, func(tx *sql.Tx) error {
		if err := saveEntry(tx, e); err != nil {
			return err
		}
		return replaceJSON(tx, "contents", e.ID, c)
	})
}

// save does nothing until a row has been kept.
func (s *store) save(b book, entries []*entry) error {
	if s.db == nil {
		return nil
	}
	return s.write(b, func(tx *sql.Tx) error {
		for _, e := range entries {
			if err := saveEntry(tx, e); err != nil {
				return err
			}
		}
		return nil
	})
}

func (s *store) write(b book, work func(*sql.Tx) error) error {
	tx, err := s.db.Begin()
	if err != nil {
		return s.explain(err)
	}
	if err := errors.Join(replaceJSON(tx, "book", 1, b), work(tx)); err != nil {
		_ = tx.Rollback() // the first error says more
		return s.explain(err)
	}
	return s.explain(tx.Commit())
}

func saveEntry(tx *sql.Tx, e *entry) error {
	if e.pruned {
		_, err := tx.Exec("DELETE FROM entries WHERE id = ?1; DELETE FROM contents WHERE id = ?1", e.ID)
		return err
	}
	text, err := json.Marshal(e)
	if err != nil {
		return err
	}
	return tx.QueryRow("REPLACE INTO entries VALUES (NULLIF(?, 0), ?, ?) RETURNING id", e.ID, e.State.Bad(), string(text)).Scan(&e.ID)
}

func replaceJSON(tx *sql.Tx, table string, id int64, value any) error {
	text, err := json.Marshal(value)
	if err == nil {
		_, err = tx.Exec("REPLACE INTO "+table+" VALUES (?, ?)", id, string(text))
	}
	return err
}

// List returns the rows that a task's folder holds, oldest first. Any process may call it.
func List(dir string, withValues bool) ([]Row, error) {
	s := store{dir: dir}
	defer s.close()
	_, entries, err := s.load()
	rows := make([]Row, 0, len(entries))
	for _, e := range entries {
		if withValues {
			c := new(content)
			err := s.readJSON(c, "SELECT content FROM contents WHERE id = ?", e.ID)
			if errors.Is(err, sql.ErrNoRows) {
				continue // the task has just pruned it
			} else if err != nil {
				return nil, s.explain(err)
			}
			e.Values = c.values()
		}
		rows = append(rows, e.Row)
	}
	return rows, err
}

// Count returns how many of a task's rows need an operator. Any process may call it.
func Count(dir string) (count int, err error) {
	s := store{dir: dir}
	defer s.close()
	if err = s.open(false); s.db != nil {
		err = s.db.QueryRow("SELECT COUNT(*) FROM entries WHERE bad").Scan(&count)
	}
	return count, s.explain(err)
}
