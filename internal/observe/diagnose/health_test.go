package diagnose

import (
	"strings"
	"testing"

	"millrace/internal/metrics"
)

func TestATaskThatDoesNotRunIsNotCalledWell(t *testing.T) {
	for words, end := range map[string]func(*sample){
		"has failed": func(x *sample) { x.State, x.Settings.Paused = metrics.Failed, true },
		"starting":   func(x *sample) { x.State = metrics.Disconnected },
		"stopped":    func(x *sample) { x.State = metrics.Stopped },
		"paused":     func(x *sample) { x.Settings.Paused = true },
	} {
		verdict := expect(t, windowOf(during(9), during(1, end)), "", words).Verdict
		if strings.Contains(verdict, "idle") || strings.Contains(verdict, "Nothing is wrong") {
			t.Error(verdict)
		}
	}
}

func TestBadRowsAreNotHealth(t *testing.T) {
	window := windowOf(during(9))
	verdict := InHindsight(window, Present{Time: window.End, BadRows: 2}).Verdict
	if !strings.Contains(verdict, "lacks 2 bad rows") || strings.Contains(verdict, "Nothing is wrong") {
		t.Error(verdict)
	}
}

func TestAReaderThatIsStuckIsNotShortOfCPU(t *testing.T) {
	stuck := func(x *sample) { x.Source.Wait, x.Source.Busy, x.Source.Bytes, x.Process.SystemCPU = 0, 1, 0, 1 }
	if got := expect(t, windowOf(during(9, sourceBound, stuck)), "source-slow", "catalog"); len(got.Findings) != 1 || !got.Pref.SourceBlock {
		t.Errorf("got %+v", got)
	}
	expect(t, windowOf(during(9, sourceBound, stuck, fullMachine)), "cpu-bound")
}
