package task

import (
	"millrace/internal/fault"
	"millrace/internal/settings"
	"millrace/internal/task/taskfile"
)

// CheckSettings returns the reasons why the task cannot start with its settings. It connects to nothing, so `millrace set` can
// refuse a value even while a server is down. Each problem's Where is the setting's key.
func (t *Task) CheckSettings() (problems []*fault.Problem) {
	values := t.Env.Settings.Get()
	if values.Distributed {
		problems = t.indivisible()
	}
	if sink := t.sinkDriver(); sink.NeedsMerge && !values.HotKeyMerge {
		problems = append(problems, fault.New(settings.KeyHotKeyMerge, "a %s sink cannot apply a source transaction whole", sink.Schemes[0]).WithFix("leave it true"))
	}
	return problems
}

// indivisible lists the reasons why the task's partitions cannot be spread over several nodes.
func (t *Task) indivisible() (problems []*fault.Problem) {
	refuse := func(why, fix string) {
		problems = append(problems, fault.New(settings.KeyDistributed, "%s", why).WithFix("%s", fix))
	}
	const unset = "leave it false; in a cluster the task still fails over"
	if !t.sourceDriver().Divisible {
		refuse("only a Kafka topic can be split: a database has one ordered log, and other services have no consumer groups", unset)
	}
	if t.sinkDriver().SingleWriter {
		refuse("a SQLite file takes one writer at a time, on one machine", unset)
	}
	if t.Spec.Sink.Queue.ExactlyOnce {
		refuse("with sink.exactlyOnce, a task has one transactional producer, on one node", unset)
	}
	if t.Spec.Mode == taskfile.Full {
		refuse("a task in mode full ends when all partitions are read, and no single node can tell when that is", "leave it false, or change the mode")
	}
	if t.Spec.BadRows.Keep {
		refuse("with badRows: keep, every write is checked against the kept rows, which only one node can do", "leave it false, or replay or drop the kept rows and set badRows: fail")
	}
	return problems
}
