package diagnose

import (
	"strings"
	"testing"

	"millrace/internal/metrics"
)

func TestATaskThatDoesNotRunIsNotCalledWell(t *testing.T) {
	for words, end := range map[string]func(*sample){
		"has failed": func(x *sample) { x.State, x.Settings.Paused = metrics.Failed, true },
		"stopped":    func(x *sample) { x.State = metrics.Stopped },
		"paused":     func(x *sample) { x.Settings.Paused = true },
	} {
		verdict := expect(t, windowOf(during(9), during(1, end)), "", words).Verdict
		if strings.Contains(verdict, "idle") || strings.Contains(verdict, "Nothing is wrong") {
			t.Error(verdict)
		}
	}
}
