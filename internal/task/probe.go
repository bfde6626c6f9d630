package task

import (
	"context"
	"sync"
	"time"

	"millrace/internal/fault"
	"millrace/internal/lib/limit"
	"millrace/internal/metrics"
)

const (
	probeEvery   = 500 * time.Millisecond
	probeTimeout = 5 * time.Second
)

// startProbes polls the source and the sink for diagnostic metrics until stop is called. A failed probe leaves its
// metrics empty and does not affect the task.
func (o *openTask) startProbes(ctx context.Context) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var probes sync.WaitGroup
	repeat := func(probe func(context.Context) error) {
		probes.Go(func() {
			for complained := false; ctx.Err() == nil; _ = limit.Sleep(ctx, probeEvery) {
				bounded, cancel := context.WithTimeout(ctx, probeTimeout)
				err := fault.Guard(func() error { return probe(bounded) })()
				cancel()
				if err != nil && ctx.Err() == nil && !complained {
					complained = true
					o.Env.Log.Warn("a monitoring query failed, so `millrace diagnose` will have less to go on", "error", err.Error())
				}
			}
		})
	}
	figures := o.Env.Metrics
	if source := o.source.Prober; source != nil {
		repeat(func(ctx context.Context) error {
			probe, err := source.ProbeLog(ctx, figures.DurableOffset())
			figures.SetLogProbe(probe)
			return err
		})
	}
	if sink := o.sink.Prober; sink != nil {
		locks := lockLog{log: o.Env.Log}
		repeat(func(ctx context.Context) error {
			tables, worrying := figures.SlowTables()
			probe, err := sink.ProbeSink(ctx, tables, worrying)
			if err != nil && (ctx.Err() != nil || fault.IsTransient(err)) {
				probe.RoundTrip = 0 // the time until a failure would pass for a distant sink
			}
			figures.SetSinkProbe(probe)
			if err == nil {
				locks.observe(&probe, time.Now())
			}
			return err
		})
	}
	return func() {
		cancel()
		probes.Wait()
		figures.SetLogProbe(metrics.LogProbe{})
		figures.SetSinkProbe(metrics.SinkProbe{})
	}
}
