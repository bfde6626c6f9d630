package verify

import (
	"maps"
	"slices"
	"sync"
)

// Progress is how far a comparison has come.
type Progress struct {
	// Tables is 0 until the tables have been listed.
	Tables     int `json:"tables"`
	TablesDone int `json:"tablesDone"`
	// Rows counts the source's rows that have been read.
	Rows int64 `json:"rows"`
	// Current names the tables that are being compared now.
	Current []string `json:"current,omitempty"`
}

// Meter lets another goroutine watch a comparison. Its zero value is ready to use, and each comparison starts it anew.
type Meter struct {
	mu   sync.Mutex
	done Progress
	// reading has the rows that have been read of each current table.
	reading map[string]int64
}

// Progress returns the present figures.
func (m *Meter) Progress() Progress {
	m.mu.Lock()
	defer m.mu.Unlock()
	progress := m.done
	progress.Current = slices.Sorted(maps.Keys(m.reading))
	for _, rows := range m.reading {
		progress.Rows += rows
	}
	return progress
}

func (m *Meter) begin(tables int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.done, m.reading = Progress{Tables: tables}, map[string]int64{}
}

// read replaces a table's count, so that a table that is compared again is counted once.
func (m *Meter) read(table string, rows int64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.reading[table] = rows
}

func (m *Meter) finish(table *Table) {
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.reading, table.Name)
	m.done.TablesDone++
	m.done.Rows += table.Rows
}
