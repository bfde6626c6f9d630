package pipeline

import (
	"context"
	"time"

	"millrace/internal/engine/dispatch"
	"millrace/internal/fault"
	"millrace/internal/record"
	"millrace/internal/settings"
)

const (
	// backlogAge is the age from which changes count as a backlog. In a backlog, large writes matter more than low
	// latency.
	backlogAge = 2 * time.Second // MySQL logs whole seconds
	// gatherGap is how long the reader may go without delivering old changes before the backlog counts as over.
	gatherGap = 25 * time.Millisecond
	// A write takes about bytesPerRow for each row that the batch size allows, or leastWriteBytes if that is more.
	bytesPerRow, leastWriteBytes = 2 << 10, 8 << 20
)

// launch starts a write on each free worker, and returns how soon it wants to be called again.
func (c *coordinator) launch(ctx context.Context, values *settings.Values) time.Duration {
	workers := min(values.SinkWorkers, values.BucketSize*values.BucketMaxInFlight)
	if c.shuffler != nil {
		c.shuffler.Allow(values.BucketMaxInFlight)
	}
	defer func() {
		c.Metrics.Starved.Run(c.writes < workers && c.writes > 0 && c.dispatcher.Held() > c.writing && c.dispatcher.Ready(1) == 0)
	}()
	for c.writes < workers && !values.Paused {
		free := workers - c.writes
		ready := c.dispatcher.Ready(free * values.MaxBatchSize)
		if ready == 0 {
			break
		}
		if c.gathering(values) {
			return gatherGap
		}
		if patience := c.patience(ready, values); patience > 0 {
			if c.underMin.IsZero() {
				c.underMin = time.Now()
			}
			if left := patience - time.Since(c.underMin); left > 0 {
				return min(left, tick)
			}
		}
		size := c.fullWrite(values)
		// Smaller writes help only if the other workers could take the remaining rows.
		if ready > values.MinBatchSize && c.shuffler == nil && !c.inBacklog() {
			size = min(size, max(values.MinBatchSize, (ready+free-1)/free))
		}
		c.start(ctx, c.dispatcher.Next(size))
	}
	return tick
}

// fullWrite returns how many rows make a full write. Large rows need fewer: waiting for more would leave the sink idle, and
// the last write of a backlog would run alone for long.
func (c *coordinator) fullWrite(values *settings.Values) int {
	if c.shuffler != nil || c.changeBytes == 0 {
		return values.MaxBatchSize
	}
	fitting := max(leastWriteBytes, bytesPerRow*values.MaxBatchSize) / c.changeBytes
	return min(values.MaxBatchSize, max(values.MinBatchSize, fitting))
}

// inBacklog reports whether old changes are arriving, and the dispatcher can take more of them.
func (c *coordinator) inBacklog() bool {
	_, blocked := c.front.budget.Load()
	return time.Since(c.backlogAt) < gatherGap && !blocked && c.batch == nil && !c.ended
}

// gathering reports whether writes should wait until their batches are full. In a backlog, a sink that outruns the
// reader would otherwise make many small commits, and take CPU time from the reader.
func (c *coordinator) gathering(values *settings.Values) bool {
	return c.writeBuffer == nil && c.dispatcher.Held()-c.writing < c.fullWrite(values) && c.inBacklog() && time.Since(c.startedAt) < 10*gatherGap
}

// patience returns how long the ready rows should wait for more rows. They wait only if they are fewer than the minimum
// batch size and the sink has other work, or if a queue sink is set to linger.
func (c *coordinator) patience(ready int, values *settings.Values) (patience time.Duration) {
	if ready < values.MinBatchSize && c.writes > 0 {
		patience = values.FlushInterval
	}
	if _, blocked := c.front.budget.Load(); c.shuffler != nil && c.writeBuffer == nil && ready < values.MaxBatchSize && !blocked &&
		c.batch == nil && !c.ended {
		patience = max(patience, values.Linger)
	}
	return patience
}

func (c *coordinator) start(ctx context.Context, job *dispatch.Job) {
	c.writes, c.writing, c.underMin, c.startedAt = c.writes+1, c.writing+job.Rows, time.Time{}, time.Now()
	write := c.Metrics.BeginWrite(job.Routes())
	job.Buffer, job.Refused = c.writeBuffer.buffer(), map[record.TableName]int64{}
	go func() {
		err := fault.Guard(func() error { return c.Sink.Write(ctx, &job.Write) })()
		write.End(err)
		// Report this error first, before the ErrOutOfTurn of the writes that were waiting for it.
		c.results <- result{job: job, err: err}
		job.Turn.Pass(err)
	}()
}
