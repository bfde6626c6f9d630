package schemainfer

import (
	"context"
	"errors"
	"fmt"

	"millrace/internal/format/avro"
)

// fetchSchemas parses a message again if Parse, which does no I/O, lacked its schemas. An error is the registry's, so the message
// must not be set aside for it.
func (in *Intake) fetchSchemas(ctx context.Context, p *Parsed) error {
	if !errors.Is(p.err, avro.ErrNotFetched) {
		return nil
	}
	m := p.received
	if err := in.avro.Fetch(ctx, &m); err != nil {
		return fmt.Errorf("%s: %w", p.origin, err)
	}
	in.Parse(p, &m, p.origin)
	return nil
}

// Expanded counts the bytes of the JSON that an Avro message was turned into, which its rows keep in memory.
func (p *Parsed) Expanded() int { return max(0, p.message.Size()-p.received.Size()) }
