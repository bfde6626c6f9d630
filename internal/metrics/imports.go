package metrics

import (
	"cmp"
	"slices"
)

// Unsplit says why one reader must read a whole table. It is empty for a table that is read in parallel chunks.
type Unsplit string

// The reasons for not splitting a table.
const (
	UnsplitNoKey Unsplit = "no-key"
	// UnsplitSnapshot means that the table needs a consistent snapshot, which the source gives to one connection only.
	UnsplitSnapshot Unsplit = "snapshot"
)

// ImportSample is the import's share of a sample. It is measured apart from the stream, which may run beside it.
type ImportSample struct {
	ImportWork
	// Finished counts the tables whose import ended in the interval.
	Finished int64 `json:"finished"`
	// Done counts the tables that this process has imported, and Left those that it has still to finish.
	Done int64 `json:"done"`
	Left int64 `json:"left"`
	// Tables are those that took the most time.
	Tables []TableImport `json:"tables,omitempty"`
}

// ImportWork is what an import has written, and where its time went.
type ImportWork struct {
	Rows  int64 `json:"rows"`
	Bytes int64 `json:"bytes"`
	// Reading is the time spent waiting for the source and decoding. Held is the time that readers then waited for a rate cap,
	// the byte budget or a writer.
	Reading float64 `json:"reading"`
	Held    float64 `json:"held"`
	Writing float64 `json:"writing"`
	// Finishing is the time spent building indexes, and removing the rows that a reload did not find.
	Finishing float64 `json:"finishing"`
}

// Add adds other work to w.
func (w *ImportWork) Add(other ImportWork) {
	w.Rows += other.Rows
	w.Bytes += other.Bytes
	w.Reading += other.Reading
	w.Held += other.Held
	w.Writing += other.Writing
	w.Finishing += other.Finishing
}

// Seconds returns the sum of the times.
func (w ImportWork) Seconds() float64 { return w.Reading + w.Held + w.Writing + w.Finishing }

// TableImport is one table's share of an ImportSample.
type TableImport struct {
	Table string `json:"table"`
	ImportWork
	// Copied counts all the rows that the table's import has written, of about Estimate.
	Copied   int64   `json:"copied"`
	Estimate int64   `json:"estimate"`
	Unsplit  Unsplit `json:"unsplit,omitempty"`
}

// ImportMeter measures one table's import. Its timers are those of ImportWork.
type ImportMeter struct {
	Reading, Writing, Finishing Timer

	held Timer
	task *Task
	// The task's lock guards the rest. recent has what was written since the last sample.
	recent TableImport
	ended  bool
}

// BeginImport returns the meter of a table whose copy starts now. The caller must call End.
func (t *Task) BeginImport(table string) *ImportMeter {
	m := &ImportMeter{task: t, recent: TableImport{Table: table}}
	t.locked(func() { t.meters = append(t.meters, m) })
	return m
}

// End records that the copy has ended, or has been given up.
func (m *ImportMeter) End() { m.task.locked(func() { m.ended = true }) }

// Hold records that a reader has stopped reading to hand its rows on, until it calls resume.
func (m *ImportMeter) Hold() (resume func()) {
	m.Reading.Stop()
	m.held.Start()
	return func() {
		m.held.Stop()
		m.Reading.Start()
	}
}

// Wrote counts a write of so many rows.
func (m *ImportMeter) Wrote(rows int64, write *Write) {
	m.task.locked(func() { m.recent.Add(ImportWork{Rows: rows, Bytes: write.bytes}) })
}

// SetUnsplit records why the table has only one reader.
func (m *ImportMeter) SetUnsplit(reason Unsplit) { m.task.locked(func() { m.recent.Unsplit = reason }) }

// sampleImport returns the import's work since the last call, or nil if no table was being copied.
func (t *Task) sampleImport() *ImportSample {
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(t.meters) == 0 {
		return nil
	}
	sample := new(ImportSample)
	for _, m := range t.meters {
		table, progress := m.recent, t.imports[m.recent.Table]
		m.recent.ImportWork = ImportWork{}
		table.Reading, table.Held, table.Writing, table.Finishing = m.Reading.take(), m.held.take(), m.Writing.take(), m.Finishing.take()
		table.Copied, table.Estimate = progress.Rows, progress.Estimate
		sample.Add(table.ImportWork)
		sample.Tables = append(sample.Tables, table)
		if m.ended && progress.Done {
			sample.Finished++
		}
	}
	t.meters = slices.DeleteFunc(t.meters, func(m *ImportMeter) bool { return m.ended })
	for _, progress := range t.imports {
		if progress.Done {
			sample.Done++
		} else {
			sample.Left++
		}
	}
	sample.Tables = top(sample.Tables, keptNames, func(a, b TableImport) int { return cmp.Compare(b.Seconds(), a.Seconds()) })
	return sample
}
