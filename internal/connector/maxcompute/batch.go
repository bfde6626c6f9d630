package maxcompute

import (
	"context"
	"encoding/json"
	"fmt"
	"iter"

	"millrace/internal/connector/kit/warehousesink"
	"millrace/internal/connector/maxcompute/client"
)

// blockBytes is far below the 100 GB that a block may have, and bounds what a broken connection repeats.
const blockBytes = 256 << 20

// upload writes a part to a session of its own, and returns its ticket.
func (t *table) upload(ctx context.Context, place client.Place, part *warehousesink.Part) (string, error) {
	session, err := t.client.BeginUpload(ctx, place)
	if err != nil {
		return "", err
	}
	records, err := t.records(part, session.Columns)
	if err != nil {
		return "", err
	}
	rows := cursor{records: records}
	defer rows.close()
	for written := 0; written < part.Count; written = rows.at {
		err := t.client.WriteBlock(ctx, session, func(block *client.Encoder) error {
			last := session.Blocks == client.MaxBlocks-1
			for at := written; at < part.Count && (last || block.Size() < t.blockBytes); at++ {
				values, err := rows.read(at)
				if err != nil {
					return err
				} else if err := block.Write(values); err != nil {
					return err
				}
			}
			return nil
		})
		if err != nil {
			return "", err
		}
	}
	text, err := json.Marshal(ticket{uploadTicket, *session})
	return string(text), err
}

// cursor reads records in order, and starts over when a block must be sent again.
type cursor struct {
	records iter.Seq2[[]client.Value, error]
	next    func() ([]client.Value, error, bool)
	stop    func()
	// at is the number of the next record.
	at int
}

func (c *cursor) read(wanted int) ([]client.Value, error) {
	if c.next == nil || wanted < c.at {
		c.close()
		c.next, c.stop = iter.Pull2(c.records)
		c.at = 0
	}
	for {
		values, err, more := c.next()
		if !more {
			return nil, fmt.Errorf("a part ends after %d rows, short of its count", c.at)
		}
		c.at++
		if err != nil || c.at > wanted {
			return values, err
		}
	}
}

func (c *cursor) close() {
	if c.stop != nil {
		c.stop()
	}
}
