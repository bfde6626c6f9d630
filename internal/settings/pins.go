package settings

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"sync"

	"github.com/KimMachineGun/automemlimit/memlimit"
)

const (
	// unboundedMemoryCap keeps a task on a large machine with no cgroup from taking all of it.
	unboundedMemoryCap = 2 * gibibyte
	// limitPerBound is the ratio of a process's memory limit to its byte budget.
	limitPerBound = 4
)

// Pins holds the values that the user gave, by key. Every other setting is automatic.
type Pins map[string]int64

// Set pins the setting with the given key or alias. After an error nothing has changed.
func (p Pins) Set(key, text string) error {
	setting, ok := Lookup(key)
	if !ok {
		return errors.New("is not a setting")
	}
	if alias, _ := findAlias(key); alias.translate != nil {
		var err error
		if text, err = alias.translate(text); err != nil {
			return err
		}
	}
	value, err := setting.Parse(text)
	if err != nil {
		return err
	}
	p[setting.Key] = value
	return nil
}

// Has reports whether the key is pinned.
func (p Pins) Has(key string) bool {
	_, ok := p[key]
	return ok
}

// Memory returns the pinned memory limit, or else the limit that a pinned byte budget implies, or else 0.
func (p Pins) Memory() int64 { return cmp.Or(p[keyMemoryLimit], limitPerBound*p[keyMemoryBound]) }

// Conflict is a pinned value that is larger than another setting allows.
type Conflict struct {
	Key, With string
	What      string
}

func (c Conflict) Error() string { return c.Key + " of " + c.What }

// Resolve returns the pinned values, with the automatic ones fitted to them.
// The values must not be used if there is a conflict.
func (p Pins) Resolve() (Values, []Conflict) { return p.resolve(detectMemory()) }

// Defaults returns the values of a task that pins nothing.
func Defaults() Values {
	values, _ := Pins{}.Resolve()
	return values
}

func (p Pins) resolve(machine memory) (Values, []Conflict) {
	var values Values
	for _, setting := range table {
		value, pinned := p[setting.Key]
		if !pinned {
			value = setting.Default
		}
		setting.put(&values, value)
	}
	if !p.Has(keyMinBatch) {
		values.MinBatchSize = min(values.MinBatchSize, values.MaxBatchSize)
	}
	if !p.Has(keyMaxBatch) {
		values.MaxBatchSize = max(values.MinBatchSize, values.MaxBatchSize)
	}
	if !p.Has(keyMemoryLimit) {
		values.MemoryLimit = min(max(machine.usual, limitPerBound*p[keyMemoryBound]), machine.most)
	}
	if !p.Has(keyMemoryBound) {
		values.MemoryBound = values.MemoryLimit / limitPerBound
	}

	var conflicts []Conflict
	for _, pair := range [][2]string{{keyMinBatch, keyMaxBatch}, {keyMemoryBound, keyMemoryLimit}} {
		lower, _ := Lookup(pair[0])
		upper, _ := Lookup(pair[1])
		if low, high := lower.Get(&values), upper.Get(&values); low > high {
			conflicts = append(conflicts, Conflict{
				Key: lower.Key, With: upper.Key,
				What: fmt.Sprintf("%s is above %s, which is %s", lower.Format(low), upper.Key, upper.Format(high)),
			})
		}
	}
	return values, conflicts
}

// memory is the process's default memory limit, and the most memory that is available to it.
type memory struct{ usual, most int64 }

var detectMemory = sync.OnceValue(func() memory {
	most := int64(unboundedMemoryCap)
	if total, err := memlimit.FromSystem(); err == nil {
		most = int64(min(total, math.MaxInt64))
	}
	if limit, err := memlimit.FromCgroup(); err == nil {
		most = min(most, int64(min(limit, math.MaxInt64)))
		return memory{usual: most, most: most}
	}
	return memory{usual: min(most, unboundedMemoryCap), most: most}
})
