package iceberg

import (
	"context"
	"fmt"
	"strconv"

	"github.com/apache/iceberg-go/table"
	"golang.org/x/sync/errgroup"

	"millrace/internal/record"
)

// Another engine may roll a table back to an older snapshot. That is a restore without the checkpoint, so it gives the table a new id.
const (
	// sequenceProperty is the sequence number of the sink's last snapshot of the main branch.
	sequenceProperty = "millrace.sequence-number"
	// rollbacksProperty counts the rollbacks that came before that snapshot.
	rollbacksProperty = "millrace.rollbacks"
)

// rollbacks returns how often the table has been rolled back over a snapshot of the sink.
func rollbacks(meta table.Metadata) int {
	count, last := meta.Properties().GetInt(rollbacksProperty, 0), int64(meta.Properties().GetInt(sequenceProperty, 0))
	snapshot := meta.CurrentSnapshot()
	for snapshot != nil && snapshot.SequenceNumber > last && snapshot.ParentSnapshotID != nil {
		snapshot = meta.SnapshotByID(*snapshot.ParentSnapshotID)
	}
	if snapshot != nil && snapshot.SequenceNumber < last {
		count++
	}
	return count
}

func (c *change) noteHistory(next *table.Snapshot) {
	c.properties[sequenceProperty] = strconv.FormatInt(next.SequenceNumber, 10)
	c.properties[rollbacksProperty] = strconv.Itoa(rollbacks(c.base.meta))
}

// TableIDs implements connector.TableIdentifier.
func (l *lake) TableIDs(ctx context.Context, names []record.TableName) ([]string, error) {
	ids := make([]string, len(names))
	var group errgroup.Group
	group.SetLimit(parallelRequests)
	for i, name := range names {
		group.Go(func() error {
			t := l.table(name)
			meta, _, err := l.catalog.load(ctx, t.id)
			if meta != nil {
				ids[i] = fmt.Sprint(meta.TableUUID(), "/", rollbacks(meta))
			}
			return t.explain("look at", err)
		})
	}
	return ids, group.Wait()
}
