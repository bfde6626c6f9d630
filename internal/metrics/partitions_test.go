package metrics

import (
	"strconv"
	"testing"
	"time"

	"millrace/internal/settings"
)

func TestAThrottleIsSpreadOverItsSamples(t *testing.T) {
	p, start := partitions{listed: []Partition{{Name: "a", Limit: 4}}}, time.Now()
	p.throttle("a", start, 2*time.Second)
	p.throttle("a", start.Add(500*time.Millisecond), 2*time.Second)
	for i, want := range []float64{1, 1, 0.5, 0} {
		if got := p.sample(start.Add(time.Duration(i+1)*time.Second), 0)[0]; got.Throttled != want || got.Limit != 4 {
			t.Errorf("second %d has %+v, want %v throttled", i, got, want)
		}
	}
}

func TestEveryPartitionKeepsItsReader(t *testing.T) {
	var task Task
	sampler := NewSampler(&task, settings.NewLive(settings.Values{}))
	listed := make([]Partition, 3*keptReaders)
	for i := range listed {
		listed[i].Name = strconv.Itoa(i)
		task.AddRead(listed[i].Name, 1)
	}
	task.SetPartitions(listed)
	if got := len(sampler.Sample().Source.Readers); got != len(listed) {
		t.Errorf("got %d readers", got)
	}
}
