package avro

import (
	"context"
	"encoding/binary"
	"strconv"

	"millrace/internal/fault"
	"millrace/internal/format/message"
	"millrace/internal/format/registry"
)

// A binary key may begin with a zero byte, as a frame does. The Java Long 25,198,593 has the same eight bytes as the Avro number
// 8,192 under the schema id 1. If both readings fit, the message's row decides between them.

// The values of source.keyEncoding.
const (
	FramedKeys = "avro"
	PlainKeys  = "plain"
)

// longBytes is the size of a key from Kafka's LongSerializer.
const longBytes = 8

// SpellsFrame reports whether the bytes of a Java Long begin as a frame does.
func SpellsFrame(long int64) bool {
	id, _ := unframe(binary.BigEndian.AppendUint64(nil, uint64(long)))
	return id != 0
}

// settledKey reports whether a message's key is a frame, if that is known without the registry.
func (r *Reader) settledKey(m *message.Message) (framed, settled bool) {
	switch id, _ := unframe(m.Key); {
	case id == 0 || r.keyEncoding == PlainKeys:
		return false, true
	case r.keyEncoding == FramedKeys || m.Header(message.HeaderRun) != nil:
		return true, true
	default:
		// With no registry, only a tombstone is refused here. Whoever uses a Long must ask SpellsFrame.
		return len(m.Value) == 0 && len(m.Key) != longBytes, r.registry == nil
	}
}

func (r *Reader) fetchKey(ctx context.Context, m *message.Message) error {
	id, _ := unframe(m.Key)
	if framed, settled := r.settledKey(m); settled && framed {
		return r.fetch(ctx, id)
	} else if _, known := r.keyUses.Load(id); settled || known {
		return nil
	}
	use, err := r.registry.KeyUse(ctx, r.topic, id)
	if err == nil && use.Exists {
		err = r.fetch(ctx, id)
	}
	if err == nil {
		r.keyUses.Store(id, use)
	}
	return err
}

// hasFramedKey distinguishes a frame from a binary key that begins with a zero byte. value is the message's value in JSON.
func (r *Reader) hasFramedKey(m *message.Message, value []byte) (bool, error) {
	if framed, settled := r.settledKey(m); settled {
		return framed, nil
	}
	id, _ := unframe(m.Key)
	stored, known := r.keyUses.Load(id)
	if !known {
		return false, ErrNotFetched
	}
	use, fits := stored.(registry.KeyUse), false
	var key []byte
	if use.Exists {
		var err error
		key, err = r.read("key", m.Key)
		fits = err == nil
	}
	if len(m.Key) != longBytes {
		return fits || use.ForTopic, nil // other bytes name no row, so they cannot name a wrong one
	}
	var digits [20]byte
	long := strconv.AppendInt(digits[:0], int64(binary.BigEndian.Uint64(m.Key)), 10)
	valueID, _ := unframe(m.Value)
	if fits && use.ForTopic {
		if framed, settled := weighKey(key, long, value, valueID != 0); settled {
			return framed, nil
		}
	}
	switch {
	case use.Exists && !fits && !use.ForTopic:
		return false, nil
	case !use.Exists && (use.KnowsTopic || valueID != 0): // this is the producer's registry, and it never gave out the id
		return false, nil
	default:
		return false, fault.New("", "its key may be the Java Long %s, or Avro with the schema id %d", string(long), id).
			WithFix("set source.keyEncoding to %s if the producer's key serializer uses the registry, and otherwise to %s", FramedKeys, PlainKeys)
	}
}
