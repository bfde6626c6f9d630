package source

import (
	"time"

	"millrace/internal/metrics"
)

// largeBytes is the size from which a transaction is reported individually in the metrics.
const largeBytes = 1 << 20

// meter collects what a reader sees, so that the metrics are updated once per batch and not once per event.
type meter struct {
	source       *Source
	bytes        int64
	transactions int64
	filtered     []*mappedTable // the tables with filtered bytes to report

	// latest is when the last transaction was committed, or zero after a heartbeat. known is set after the first
	// transaction or heartbeat.
	latest time.Time
	known  bool
	// floor is a lower bound on the commit time of every transaction that is still to be read.
	floor time.Time
}

func (m *meter) filter(table *mappedTable, bytes int) {
	if table.filteredBytes == 0 {
		m.filtered = append(m.filtered, table)
	}
	table.filteredBytes += int64(bytes)
}

// idle records a heartbeat. It raises floor only if the reader had to wait for the heartbeat, because any other may
// have sat in a buffer.
func (m *meter) idle(waited time.Duration) {
	m.latest, m.known = (time.Time{}), true
	if waited > heartbeatEvery/2 {
		m.floor = time.Now().Add(-heartbeatEvery)
	}
}

// date counts a transaction, and returns when it was committed, on this machine's clock.
func (m *meter) date(logged time.Time) time.Time {
	m.transactions++
	m.latest, m.known = logged.Add(-m.source.clock.Offset()), true
	if logged.Nanosecond() != 0 {
		return m.latest
	}
	// MariaDB logs only the whole second in which the last statement began, and a session can override that time.
	// Taking the end of that second, clamped between floor and now, never overstates the delay.
	now := time.Now()
	switch end := m.latest.Add(time.Second); {
	case end.After(now.Add(2*time.Second)) && !m.floor.IsZero(), end.Before(m.floor):
		m.latest = m.floor
	case end.After(now.Add(2 * time.Second)): // a time in the future must not become the floor, which would hide every later delay
		m.latest = now
	case end.After(now):
		m.latest, m.floor = now, m.latest
	default:
		m.latest, m.floor = end, m.latest
	}
	return m.latest
}

// report adds the collected figures to the metrics. t is the transaction being read or decoded, or nil.
func (m *meter) report(t *transaction) {
	figures := m.source.config.Metrics
	if m.bytes > 0 {
		figures.AddRead(logReader, m.bytes)
	}
	figures.Transactions.Add(m.transactions)
	for _, table := range m.filtered {
		figures.AddFiltered(table.Name.String(), table.filteredBytes)
		table.filteredBytes = 0
	}
	m.bytes, m.transactions, m.filtered = 0, 0, m.filtered[:0]
	if m.known {
		figures.Reached(m.latest)
	}
	if t != nil && t.bytes >= largeBytes {
		figures.SetTransaction(t.start.offset().Txn,
			metrics.Transaction{Position: t.start.String(), Table: t.tables.Leader.String(), Bytes: t.bytes, Rows: t.rows})
	}
}
