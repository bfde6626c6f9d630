package metrics

import (
	"cmp"
	"time"
)

// partitions is what a source that is read by partition has reported.
type partitions struct {
	listed []Partition
	// others and pauses are by name. A sample takes its share of a pause, and leaves the rest.
	others map[string]int64
	pauses map[string]pause
}

// pause is the time for which a partition has been or will be throttled, and when that ends.
type pause struct {
	length time.Duration
	until  time.Time
}

// SetPartitions records the source's partitions, each with its name and with any limit that its service documents.
func (t *Task) SetPartitions(listed []Partition) { t.locked(func() { t.partitions.listed = listed }) }

// AddOthersRead counts bytes that other consumers have read from the named partition.
func (t *Task) AddOthersRead(partition string, bytes int64) {
	t.locked(func() { add(&t.partitions.others, partition, bytes) })
}

// ThrottlePartition records that the source will not serve the named partition for a time from now.
func (t *Task) ThrottlePartition(partition string, length time.Duration) {
	t.locked(func() { t.partitions.throttle(partition, time.Now(), length) })
}

func (p *partitions) throttle(name string, now time.Time, length time.Duration) {
	if p.pauses == nil {
		p.pauses = map[string]pause{}
	}
	known := p.pauses[name]
	if gained := length - max(0, known.until.Sub(now)); gained > 0 {
		p.pauses[name] = pause{length: known.length + gained, until: now.Add(length)}
	}
}

// sample returns the stretch that ends now. A limit other than 0 overrides the service's.
func (p *partitions) sample(now time.Time, limit int64) (sampled []Partition) {
	for _, partition := range p.listed {
		partition.Limit, partition.OtherBytes = cmp.Or(limit, partition.Limit), p.others[partition.Name]
		if known, throttled := p.pauses[partition.Name]; throttled {
			left := max(0, known.until.Sub(now))
			partition.Throttled = (known.length - left).Seconds()
			p.pauses[partition.Name] = pause{length: left, until: known.until}
		}
		sampled = append(sampled, partition)
	}
	clear(p.others)
	return sampled
}
