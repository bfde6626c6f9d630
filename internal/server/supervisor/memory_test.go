package supervisor

import (
	"log/slog"
	"runtime/debug"
	"slices"
	"testing"

	"millrace/internal/settings"
)

func TestPinsFitTheLimitAndStarveNoTask(t *testing.T) {
	defer debug.SetMemoryLimit(debug.SetMemoryLimit(-1))
	defer debug.SetGCPercent(debug.SetGCPercent(100))
	const limit, bound = "coordinator.memoryLimit", "coordinator.throttleMemoryBound"
	for name, test := range map[string]struct {
		pins [4]settings.Pins
		want []int64 // MiB
	}{
		"no pin":            {want: []int64{512, 512, 512, 512}},
		"a pin that fits":   {[4]settings.Pins{{limit: 128 << 20}}, []int64{128, 640, 640, 640}},
		"a pin above all":   {[4]settings.Pins{{limit: 4500 << 20}}, []int64{1280, 256, 256, 256}},
		"a pinned budget":   {[4]settings.Pins{{bound: 500 << 20}}, []int64{1280, 256, 256, 256}},
		"pins that compete": {[4]settings.Pins{{limit: 4 << 30}, {limit: 1 << 30}, {limit: 192 << 20}}, []int64{800, 800, 192, 256}},
	} {
		m := memory{limit: 2 << 30, log: slog.New(slog.DiscardHandler), tasks: map[string]*settings.Control{}}
		for i, pins := range test.pins {
			m.set("abcd"[i:i+1], settings.NewControl(pins))
		}
		var got []int64
		for i := range test.pins {
			values := m.tasks["abcd"[i:i+1]].Get()
			got = append(got, values.MemoryLimit>>20)
			if values.MemoryBound != values.MemoryLimit/4 || values.MostMemory < values.MemoryLimit {
				t.Errorf("%s: task %d has %+v", name, i, values)
			}
		}
		if !slices.Equal(got, test.want) {
			t.Errorf("%s: got %v MiB, want %v", name, got, test.want)
		}
	}
}
