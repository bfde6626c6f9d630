package iceberg

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"millrace/internal/connector"
	"millrace/internal/fault"
)

const (
	upkeepTick = time.Second
	// A table is quiet once it has had no flush for quietTime, and for two flush intervals.
	quietTime = 5 * time.Second
	// afterFailure is how long a table's upkeep rests after an error.
	afterFailure = 30 * time.Second
	// closingUpkeep is how long a sink that is being closed goes on compacting.
	closingUpkeep = 5 * time.Second
)

// upkeep compacts tables, expires their snapshots and removes orphans, on one goroutine beside the stream. Nothing depends on it
// but the readers' speed and the room that the tables take, so its errors never stop the task.
type upkeep struct {
	lake    *lake
	epoch   int64
	started time.Time
	wake    chan struct{}
	closing atomic.Bool
	cancel  context.CancelFunc
	done    chan struct{}
	tables  map[*lakeTable]*tableUpkeep
}

type tableUpkeep struct {
	loaded, swept bool
	restsUntil    time.Time
	// compact is the last version in which a plan found nothing to do. It was made for a quiet table if quiet is set.
	compact *version
	quiet   bool
}

func startUpkeep(l *lake) *upkeep {
	ctx, cancel := context.WithCancel(l.catalog.lifetime)
	u := &upkeep{
		lake: l, epoch: l.store.owned().epoch, started: time.Now(), wake: make(chan struct{}, 1), cancel: cancel, done: make(chan struct{}),
		tables: map[*lakeTable]*tableUpkeep{},
	}
	go u.run(ctx)
	return u
}

func (u *upkeep) nudge() {
	select {
	case u.wake <- struct{}{}:
	default:
	}
}

func (l *lake) wakeUpkeep() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.upkeep != nil {
		l.upkeep.nudge()
	}
}

// stopUpkeep lets the upkeep finish what is due, for up to the given time.
func (l *lake) stopUpkeep(grace time.Duration) {
	l.mu.Lock()
	u := l.upkeep
	l.upkeep = nil
	l.mu.Unlock()
	if u == nil {
		return
	}
	defer time.AfterFunc(grace, u.cancel).Stop()
	u.closing.Store(true)
	u.nudge()
	<-u.done
}

func (u *upkeep) run(ctx context.Context) {
	defer close(u.done)
	defer u.cancel()
	ticks := time.NewTicker(upkeepTick)
	defer ticks.Stop()
	for worked := false; ; {
		if !worked {
			select {
			case <-ctx.Done():
			case <-u.wake:
			case <-ticks.C:
			}
		}
		closing := u.closing.Load()
		if worked = u.round(ctx, closing); ctx.Err() != nil || closing && !worked {
			return
		}
	}
}

// round does one step for each table that needs one, and reports whether any did.
func (u *upkeep) round(ctx context.Context, closing bool) (worked bool) {
	l := u.lake
	l.mu.Lock()
	tables := slices.Collect(maps.Values(l.tables))
	l.mu.Unlock()
	for _, t := range tables {
		if u.tables[t] == nil {
			u.tables[t] = new(tableUpkeep)
		}
		state := u.tables[t]
		if ctx.Err() != nil || time.Now().Before(state.restsUntil) {
			continue
		}
		err := fault.Guard(func() error {
			did, err := u.tend(ctx, t, state, closing)
			worked = worked || did
			return err
		})()
		if errors.Is(err, connector.ErrFenced) {
			u.cancel()
		} else if err != nil && ctx.Err() == nil {
			state.restsUntil = time.Now().Add(afterFailure)
			l.Metrics.Upkeep.Failures.Add(1)
			l.Log.Warn("a table's upkeep failed, and will be tried again", "table", t.name, "error", err.Error())
		}
	}
	return worked
}

func (u *upkeep) tend(ctx context.Context, t *lakeTable, state *tableUpkeep, closing bool) (worked bool, err error) {
	l, v := u.lake, t.current.Load()
	if v == nil && !state.loaded && !closing {
		if v, err = t.load(ctx); err != nil {
			return false, t.explain("look at", err)
		}
	}
	if state.loaded = true; v == nil {
		return false, nil
	}
	// Each sweep reads every manifest, so it waits until a period's worth of snapshots can expire.
	now, period := time.Now(), min(l.retention, queryTime)
	if expirable(v.meta, l.retention, now.Add(-period)) != nil || !state.swept && now.Sub(u.started) > period {
		state.swept = true
		if err := t.sweep(ctx, v, u.epoch, now); err != nil {
			return false, t.explain("expire the snapshots of", err)
		}
	}
	quiet := closing || time.Since(*t.publishedAt.Load()) > max(quietTime, 2*l.Settings.Get().WarehouseInterval)
	if state.compact == v && state.quiet == quiet {
		return false, nil
	}
	if v.planCompaction(l.tolerance(quiet)) == nil {
		state.compact, state.quiet = v, quiet
		return false, nil
	}
	return true, t.compact(ctx, l.tolerance(quiet))
}

func (l *lake) tolerance(quiet bool) tolerance {
	switch {
	case l.copyOnWrite:
		return noDeletes
	case quiet:
		return whenQuiet
	default:
		return whileBusy
	}
}

// compact runs one compaction of the table as it is now.
func (t *lakeTable) compact(ctx context.Context, tolerates tolerance) error {
	v, err := t.load(ctx)
	if err != nil || v == nil {
		return t.explain("compact", err)
	}
	work, err := t.rewriteGroups(ctx, v, v.planCompaction(tolerates))
	if err != nil {
		return err
	}
	return work.commit(ctx)
}
