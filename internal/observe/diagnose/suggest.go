package diagnose

import (
	"cmp"
	"fmt"
	"math/bits"

	"millrace/internal/settings"
)

const (
	keyWorkers        = "sink.workerNum"
	keyOpenPartitions = "sink.maxOpenPartitions"
	keyMerge          = "coordinator.hotKeyMerge"
	keyCapacity       = "coordinator.maxRecordCapacity"
	keyMinBatch       = "coordinator.shuffleMinBatchSize"
	keyMaxBatch       = "coordinator.shuffleMaxBatchSize"
	keyFlushInterval  = "coordinator.shuffleFlushIntervalMs"
	keyBuckets        = "coordinator.shuffleBucketSize"
	keyMemoryBound    = "coordinator.throttleMemoryBound"
	keyMemoryLimit    = "coordinator.memoryLimit"

	mebibyte = 1 << 20
	gibibyte = 1 << 30

	// Suggesting more than manyWorkers adds a warning, and mostWorkers is the maximum for one node.
	manyWorkers, mostWorkers = 20, 32
	// limitPerBound is the ratio of the memory limit to the byte budget.
	limitPerBound = 4
)

const changedSince = "the settings have been changed since; no other setting will help"

// Suggestion is a change of one setting. Values are int64, with sizes in bytes, or bool for a switch.
type Suggestion struct {
	Setting string `json:"setting"`
	From    any    `json:"from"`
	To      any    `json:"to"`
}

// plan collects suggested changes to the present settings. It omits changes that have already been made, and settings
// that this build lacks.
type plan struct {
	// then is the settings under which the trouble arose.
	then, now *settings.Values
	changes   []Suggestion
	// overruled is set if a setting has since been moved the other way. That may have been the fix for something else, and the
	// plan's changes depend on each other, so it makes none.
	overruled bool
}

func (s *stretch) plan() plan { return plan{then: s.then, now: s.now} }

func (p *plan) raise(key string, to int64) { p.move(key, to, 1) }

func (p *plan) lower(key string, to int64) { p.move(key, to, -1) }

func (p *plan) move(key string, to, direction int64) {
	setting, known := settings.Lookup(key)
	if !known {
		return
	}
	from := setting.Get(p.now)
	if setting.Kind != settings.Switch {
		to = min(max(to, setting.Min), setting.Max)
	}
	switch {
	case p.overruled || (to-from)*direction <= 0:
	case (from-setting.Get(p.then))*direction < 0:
		p.changes, p.overruled = nil, true
	case setting.Kind == settings.Switch:
		p.changes = append(p.changes, Suggestion{key, from != 0, to != 0})
	default:
		p.changes = append(p.changes, Suggestion{key, from, to})
	}
}

// raiseLimit raises the memory limit as far as there is room, and returns the limit that results.
func (p *plan) raiseLimit(limit int64) int64 {
	limit = min(limit, cmp.Or(p.now.MostMemory, limit)/mebibyte*mebibyte)
	p.raise(keyMemoryLimit, limit)
	return max(limit, p.now.MemoryLimit)
}

// enlargeBuffers makes the byte budget four times as large, as far as there is room, and returns the action.
func (p *plan) enlargeBuffers() string {
	limit := max(p.then.MemoryLimit, 4*limitPerBound*p.then.MemoryBound)
	p.raise(keyMemoryBound, p.raiseLimit(limit)/limitPerBound)
	return p.memoryAction(limit, "give buffers a quarter of memory")
}

// memoryAction is action for a plan that wanted a memory limit. If there is no room for that, it says where to get it.
func (p *plan) memoryAction(wanted int64, advice string) string {
	switch {
	case len(p.changes) > 0 || p.now.MostMemory == 0 || wanted <= p.now.MostMemory:
		return p.action("%s", advice)
	case p.now.ServerMemory > 0:
		return p.largerServer()
	default:
		return "give the machine or the container more memory than its " + size(p.now.MostMemory) + ", then raise coordinator.memoryLimit to match"
	}
}

// largerServer is the advice when a server's memory is short. A task's own limit only divides that memory.
func (p *plan) largerServer() string {
	if p.now.ServerMemory > p.then.ServerMemory {
		return changedSince
	}
	return "restart the server with a --memory-limit above the " + size(p.now.ServerMemory) + " that its tasks share, or move tasks off it" + noSetting
}

// raiseBatches makes writes larger, and the dispatcher large enough to fill them.
func (p *plan) raiseBatches(batch, workers int) {
	p.raise(keyMaxBatch, int64(batch))
	p.raise(keyMinBatch, min(defaultOf(keyMinBatch), int64(batch)))
	p.feed(batch, workers)
}

// feed makes the dispatcher large enough to prepare each worker's next batch during its present write.
func (p *plan) feed(batch, workers int) {
	if needed := int64(2 * batch * workers); int64(p.now.MaxRecordCapacity) < needed {
		p.raise(keyCapacity, max(defaultOf(keyCapacity), powerOfTwo(needed)))
	}
	if p.now.BucketSize*p.now.BucketMaxInFlight < workers {
		p.raise(keyBuckets, max(defaultOf(keyBuckets), int64(workers)))
	}
}

// action returns the formatted advice, or says that the settings have already been changed.
func (p *plan) action(format string, args ...any) string {
	if len(p.changes) == 0 {
		return changedSince
	}
	return fmt.Sprintf(format, args...)
}

func defaultOf(key string) int64 {
	setting, _ := settings.Lookup(key)
	return setting.Default
}

// powerOfTwo rounds up.
func powerOfTwo(n int64) int64 { return 1 << bits.Len64(uint64(max(n, 1)-1)) }

// spell formats a setting's value as a user would type it.
func spell(key string, value any) string {
	if setting, known := settings.Lookup(key); known {
		if number, ok := value.(int64); ok {
			return setting.Format(number)
		}
	}
	return fmt.Sprint(value)
}
