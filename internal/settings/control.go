package settings

import (
	"cmp"
	"fmt"
	"maps"
	"sync"
)

// Origin is where a setting's value comes from.
type Origin string

// The origins of a value. The tuner never changes a setting that is FromSet or FromFile.
const (
	FromSet     Origin = "set"
	FromFile    Origin = "pinned"
	FromTuner   Origin = "tuned"
	FromDefault Origin = "default"
)

// Current is one setting's value, as Format writes it, and its origin.
type Current struct {
	Key    string `json:"setting"`
	Value  string `json:"value"`
	Origin Origin `json:"origin"`
}

// Control owns a task's live settings. Runtime overrides take precedence over the task file, and the tuner may change
// the settings that neither has pinned. It is safe for concurrent use.
type Control struct {
	live *Live
	file Pins

	mu        sync.Mutex
	overrides RuntimeOverrides
	pins      Pins
	tuned     Pins
	// share is zero if the task is alone in its process.
	share Share
	// batchSize is the sink's own default for the largest write, or 0.
	batchSize int
	// capacity is the sink's own default for the records in the dispatcher, or 0.
	capacity int
}

// NewControl returns a Control that starts with the task file's pins, which must be free of conflicts.
func NewControl(file Pins) *Control {
	values, _ := file.Resolve()
	return &Control{live: NewLive(values), file: file, pins: file, tuned: Pins{}}
}

// RaiseBatchSize raises the default of the largest write to what the sink asks for.
func (c *Control) RaiseBatchSize(rows int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.batchSize = rows
	c.publish(c.tuned)
}

// SetCapacity sets the default of the records in the dispatcher to what the sink asks for, unless that is 0.
func (c *Control) SetCapacity(records int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.capacity = records
	c.publish(c.tuned)
}

// Live returns the values for the stages to read.
func (c *Control) Live() *Live { return c.live }

// Get returns the present values, which the caller must not change.
func (c *Control) Get() *Values { return c.live.Get() }

// Pinned reports whether the task file or the operator has fixed a setting.
func (c *Control) Pinned(key string) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.pins.Has(key)
}

// Override replaces the runtime overrides. After an error nothing has changed.
func (c *Control) Override(overrides RuntimeOverrides) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	pins := overrides.Over(c.file)
	if _, conflicts := pins.Resolve(); len(conflicts) > 0 {
		return conflicts[0]
	}
	c.overrides, c.pins = RuntimeOverrides{Paused: overrides.Paused, Set: maps.Clone(overrides.Set)}, pins
	maps.DeleteFunc(c.tuned, func(key string, _ int64) bool { return pins.Has(key) })
	for _, conflict := range c.publish(c.tuned) {
		delete(c.tuned, conflict.Key)
		delete(c.tuned, conflict.With)
	}
	c.publish(c.tuned)
	return nil
}

// Share is a task's part of a server's memory, in bytes.
type Share struct {
	// Usual is the task's limit if it pins none, and Most bounds one that it pins.
	Usual, Most int64
	// Server is the limit of all tasks together.
	Server int64
}

// Share sets the task's part of a server's memory.
func (c *Control) Share(share Share) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.share != share {
		c.share = share
		delete(c.tuned, keyMemoryBound)
		c.publish(c.tuned)
	}
}

// PinnedMemory returns the memory that the task's pins ask for, or 0 if it pins none.
func (c *Control) PinnedMemory() int64 {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.pins.Memory()
}

// Tune changes a setting that is not pinned. After an error nothing has changed.
func (c *Control) Tune(key string, value int64) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	setting, known := Lookup(key)
	switch {
	case !known:
		return fmt.Errorf("%s is not a setting", key)
	case c.pins.Has(setting.Key):
		return fmt.Errorf("%s is pinned", key)
	case value < setting.Min || value > setting.Max:
		return fmt.Errorf("%s must be %s", key, setting.Accepts())
	}
	tuned := maps.Clone(c.tuned)
	delete(tuned, setting.Key)
	if untuned, _ := c.resolve(tuned); setting.Get(&untuned) != value {
		tuned[setting.Key] = value
	}
	if conflicts := c.publish(tuned); len(conflicts) > 0 {
		return conflicts[0]
	}
	c.tuned = tuned
	return nil
}

// List returns every setting, in the order of the manual.
func (c *Control) List() []Current {
	c.mu.Lock()
	defer c.mu.Unlock()
	list := make([]Current, len(table))
	for i, s := range table {
		list[i] = Current{Key: s.Key, Value: s.Format(s.Get(c.live.Get())), Origin: FromDefault}
		switch _, set := c.overrides.Set[s.Key]; {
		case c.pins.Has(s.Key) && set:
			list[i].Origin = FromSet
		case c.pins.Has(s.Key):
			list[i].Origin = FromFile
		case c.tuned.Has(s.Key):
			list[i].Origin = FromTuner
		}
	}
	return list
}

func (c *Control) resolve(tuned Pins) (Values, []Conflict) {
	all := maps.Clone(tuned)
	maps.Copy(all, c.pins)
	machine := detectMemory()
	machine.usual = cmp.Or(c.share.Usual, machine.usual)
	values, conflicts := all.resolve(machine)
	values.MostMemory, values.ServerMemory = cmp.Or(c.share.Most, machine.most), c.share.Server
	if c.share.Most > 0 && values.MemoryLimit > c.share.Most {
		cut := float64(c.share.Most) / float64(values.MemoryLimit)
		values.MemoryLimit, values.MemoryBound = c.share.Most, min(values.MemoryBound, max(c.share.Most/limitPerBound, int64(cut*float64(values.MemoryBound))))
	}
	if !all.Has(keyMaxBatch) {
		values.MaxBatchSize = max(values.MaxBatchSize, c.batchSize)
	}
	if !all.Has(keyCapacity) {
		values.MaxRecordCapacity = cmp.Or(c.capacity, values.MaxRecordCapacity)
	}
	values.Paused = c.overrides.Paused
	return values, conflicts
}

// publish makes the resolved values live, unless they conflict.
func (c *Control) publish(tuned Pins) []Conflict {
	values, conflicts := c.resolve(tuned)
	if len(conflicts) == 0 {
		c.live.Set(values)
	}
	return conflicts
}
