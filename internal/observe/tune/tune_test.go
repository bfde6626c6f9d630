package tune_test

import (
	"bytes"
	"log/slog"
	"strings"
	"testing"
	"time"

	"millrace/internal/metrics"
	"millrace/internal/observe/tune"
	"millrace/internal/settings"
)

// plant is a task whose sink has a round trip, a cost per row, and a number of writes that it can run at once.
type plant struct {
	pins, tuned       settings.Pins
	roundTrip, perRow float64
	parallel          int
	latency           float64
	moves             int
	serverMemory      int64
	now               time.Time
	log               bytes.Buffer
	tuner             *tune.Tuner
}

func newPlant(pins settings.Pins) *plant {
	p := &plant{pins: pins, tuned: settings.Pins{}, roundTrip: 0.02, perRow: 10e-6, parallel: 16, latency: 60, now: time.Unix(0, 0)}
	p.tuner = tune.New(p, slog.New(slog.NewTextHandler(&p.log, nil)))
	return p
}

func (p *plant) Get() *settings.Values {
	all := settings.Pins{}
	for _, pins := range []settings.Pins{p.tuned, p.pins} {
		for key, value := range pins {
			all[key] = value
		}
	}
	values, _ := all.Resolve()
	values.ServerMemory = p.serverMemory
	return &values
}

func (p *plant) Pinned(key string) bool { return p.pins.Has(key) }

func (p *plant) Tune(key string, value int64) error {
	p.tuned[key] = value
	p.moves++
	return nil
}

func (p *plant) rate() float64 {
	v := p.Get()
	return float64(min(v.SinkWorkers, p.parallel)*v.MaxBatchSize) / (2*p.roundTrip + p.perRow*float64(v.MaxBatchSize))
}

func (p *plant) run(seconds int, adjust func(*metrics.Sample)) {
	for range seconds {
		v, rows := p.Get(), p.rate()
		writes := rows / float64(v.MaxBatchSize)
		p.now = p.now.Add(time.Second)
		sample := metrics.Sample{
			Time: p.now, Seconds: 1, State: metrics.Streaming, Settings: *v, Latency: metrics.Latency{Total: p.latency},
			Sink: metrics.SinkSample{
				Applied: int64(rows), Rows: int64(rows), Writes: int64(writes), Busy: float64(v.SinkWorkers),
				Commit: writes * p.roundTrip, Probe: metrics.SinkProbe{RoundTrip: p.roundTrip},
			},
		}
		if adjust != nil {
			adjust(&sample)
		}
		p.tuner.Observe(sample)
	}
}

func TestKeepsWhatHelpsAndTakesBackTheRest(t *testing.T) {
	p := newPlant(settings.Pins{"coordinator.shuffleMaxBatchSize": 8})
	p.run(25, nil)
	if v := p.Get(); v.SinkWorkers != p.parallel || v.MaxBatchSize != 8 {
		t.Errorf("%d workers and batches of %d, want %d and the pinned 8", v.SinkWorkers, v.MaxBatchSize, p.parallel)
	}
	for _, want := range []string{"all workers are busy", "the rate rose", "took a move back"} {
		if !strings.Contains(p.log.String(), want) {
			t.Errorf("no %q in the log:\n%s", want, &p.log)
		}
	}
	before := p.moves
	if p.run(3600, nil); p.moves-before > 20 {
		t.Errorf("%d moves in an hour with nothing to gain", p.moves-before)
	}
}

func TestAddsOnlyTheWorkersThatAServerHasMemoryFor(t *testing.T) {
	p := newPlant(settings.Pins{"coordinator.shuffleMaxBatchSize": 8})
	p.tuned["sink.workerNum"], p.serverMemory = 2, 512<<20
	if p.run(25, func(s *metrics.Sample) { s.Process.ResidentBytes = 400 << 20 }); p.Get().SinkWorkers != 4 {
		t.Errorf("%d workers, want 4", p.Get().SinkWorkers)
	}
}

func TestGrowsBatchesWhenWorkersArePinned(t *testing.T) {
	p := newPlant(settings.Pins{"sink.workerNum": 2})
	before := p.rate()
	if p.run(20, nil); p.rate() < 2*before || p.Get().SinkWorkers != 2 {
		t.Errorf("rate %.0f from %.0f, with %d workers", p.rate(), before, p.Get().SinkWorkers)
	}
}

func TestTunesAWarehouseThatIsPastItsInterval(t *testing.T) {
	p := newPlant(settings.Pins{})
	if p.run(5, func(s *metrics.Sample) { s.Sink.Partitioning.Interval, s.Sink.Applied = s.Latency.Total-2, 0 }); p.moves == 0 {
		t.Error("no move was tried")
	}
}

func TestLeavesAloneWhatNoSettingHoldsBack(t *testing.T) {
	for name, adjust := range map[string]func(*metrics.Sample){
		"caught up":           func(s *metrics.Sample) { s.Latency.Total = 0.2 },
		"waiting for a flush": func(s *metrics.Sample) { s.Sink.Partitioning.Interval = s.Latency.Total - 1 },
		"throttled":           func(s *metrics.Sample) { s.Source.ThrottleWait = 0.9 },
		"paused":              func(s *metrics.Sample) { s.State = metrics.Paused },
		"locked":              func(s *metrics.Sample) { s.Sink.Probe.Lock.Waiters = 1 },
	} {
		p := newPlant(settings.Pins{})
		if p.run(30, adjust); p.moves > 0 {
			t.Errorf("%s: %d moves", name, p.moves)
		}
	}
	p := newPlant(settings.Pins{"coordinator.autoTune": 0})
	if p.run(30, nil); p.moves > 0 {
		t.Errorf("switched off: %d moves", p.moves)
	}
}

func TestTakesBackAMoveThatItCouldNotMeasure(t *testing.T) {
	p := newPlant(settings.Pins{})
	before := *p.Get()
	if p.run(2, nil); *p.Get() == before {
		t.Fatal("no move was tried")
	}
	if p.run(1, func(s *metrics.Sample) { s.State = metrics.Disconnected }); *p.Get() != before {
		t.Errorf("settings are %+v, want %+v", *p.Get(), before)
	}
}
