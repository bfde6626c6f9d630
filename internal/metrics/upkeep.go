package metrics

import (
	"cmp"
	"sync/atomic"
)

// UpkeepCounters count what a sink does to keep its tables fast to read.
type UpkeepCounters struct {
	CompactedFiles, CompactedBytes, ExpiredSnapshots, RemovedFiles, IndexedRows, Failures atomic.Int64

	reported atomic.Bool
}

// Upkeep is a reading of UpkeepCounters.
type Upkeep struct {
	// CompactedFiles counts the data files that compactions replaced, and CompactedBytes what they wrote.
	CompactedFiles   int64 `json:"compactedFiles"`
	CompactedBytes   int64 `json:"compactedBytes"`
	ExpiredSnapshots int64 `json:"expiredSnapshots"`
	RemovedFiles     int64 `json:"removedFiles"`
	// IndexedRows counts the rows whose keys were read back from data files.
	IndexedRows int64 `json:"indexedRows"`
	Failures    int64 `json:"failures"`
}

// SetUpkeep records that the sink looks after its tables.
func (t *Task) SetUpkeep() { t.Upkeep.reported.Store(true) }

func (c *UpkeepCounters) totals() *Upkeep {
	if !c.reported.Load() {
		return nil
	}
	return &Upkeep{
		CompactedFiles: c.CompactedFiles.Load(), CompactedBytes: c.CompactedBytes.Load(), ExpiredSnapshots: c.ExpiredSnapshots.Load(),
		RemovedFiles: c.RemovedFiles.Load(), IndexedRows: c.IndexedRows.Load(), Failures: c.Failures.Load(),
	}
}

// plus adds two readings, of which either may be nil.
func (u *Upkeep) plus(o *Upkeep) *Upkeep {
	if u == nil || o == nil {
		return cmp.Or(u, o)
	}
	return &Upkeep{
		u.CompactedFiles + o.CompactedFiles, u.CompactedBytes + o.CompactedBytes, u.ExpiredSnapshots + o.ExpiredSnapshots,
		u.RemovedFiles + o.RemovedFiles, u.IndexedRows + o.IndexedRows, u.Failures + o.Failures,
	}
}
