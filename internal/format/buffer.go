package format

import "millrace/internal/message"

// Buffer collects messages in few allocations. What it has handed out is never written to again.
type Buffer struct {
	Messages []message.Message
	free     []byte
}

const (
	slabBytes = 256 << 10
	// leastRoom is the space below which a slab is given up.
	leastRoom = 8 << 10
)

// Room returns an empty slice to append one key, value or header to. Keep must follow before the next call.
func (b *Buffer) Room() []byte {
	if cap(b.free) < leastRoom {
		// Starting small keeps a write of one row cheap.
		b.free = make([]byte, 0, min(slabBytes, 2*leastRoom*(1+len(b.Messages))))
	}
	return b.free
}

// Keep takes what was appended to Room's slice, and returns it.
func (b *Buffer) Keep(text []byte) []byte {
	if len(text) <= cap(b.free) {
		b.free = b.free[len(text):len(text)]
	}
	return text[:len(text):len(text)]
}

// Add appends a message.
func (b *Buffer) Add(key, value []byte, headers ...message.Header) {
	b.Messages = append(b.Messages, message.Message{Key: key, Value: value, Headers: headers})
}
