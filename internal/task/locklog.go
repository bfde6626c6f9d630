package task

import (
	"cmp"
	"log/slog"
	"time"

	"millrace/internal/metrics"
)

// longLock is how long a wait for a lock must last to be logged. It is below blockedAfter, which ends the attempt.
const longLock = 2 * time.Second

// lockLog writes one line when the task has waited long for another program's lock in the sink, and one when that wait ends.
type lockLog struct {
	log *slog.Logger
	// holder identifies who is in the way, and is empty if nobody is.
	holder, table string
	since         time.Time
	logged        bool
}

func (l *lockLog) observe(probe *metrics.SinkProbe, now time.Time) {
	lock := probe.Lock
	if ddl := probe.DDL; lock == (metrics.Lock{}) && !ddl.Own && ddl.Table != "" && len(probe.Locked) > 0 {
		lock = metrics.Lock{Table: ddl.Table, Process: "connection " + ddl.Connection + " (" + ddl.Statement + ")"}
	}
	holder := ""
	if lock != (metrics.Lock{}) {
		holder = cmp.Or(lock.Connection, lock.Holder())
	}
	if holder != l.holder {
		if l.logged {
			l.log.Info("writes no longer wait for that lock in the sink", "table", l.table, "waited", now.Sub(l.since).Round(time.Second).String())
		}
		*l = lockLog{log: l.log, holder: holder, since: now.Add(-time.Duration(lock.Seconds * float64(time.Second)))}
	}
	if holder != "" && !l.logged && now.Sub(l.since) >= longLock {
		l.logged, l.table = true, cmp.Or(probe.Label(lock.Table), "unknown")
		l.log.Warn("writes wait for a lock in the sink; `millrace diagnose` says how to end it", "table", l.table, "holder", lock.Holder())
	}
}
