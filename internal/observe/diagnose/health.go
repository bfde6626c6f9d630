package diagnose

import "millrace/internal/metrics"

// showsHealth reports whether the end of a window is evidence that all is well. Having no finding is not enough: the task may
// not be running, or a delay may be too new to judge.
func showsHealth(window []sample) bool {
	switch last := &window[len(window)-1]; {
	case paused(last) || last.Behind != nil || storeLags(last) || storeIsFull(last):
		return false
	case last.State == metrics.Importing:
		_, well := importState(window, past)
		return well && !capped(last)
	default:
		return last.State == metrics.Idle || last.State == metrics.Streaming && lag(last) < episodePeak
	}
}
