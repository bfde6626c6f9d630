package connector

import "context"

// Transactional is a Buffered sink that is a message queue, and whose Save is one of the queue's transactions. Such a flush is
// cheap and its readers are waiting, so the engine flushes as soon as it can.
type Transactional interface {
	Buffered
	// Transactional only marks the interface.
	Transactional()
}

// IsTransactional reports whether the sink's write buffers are those of a Transactional queue.
func (s Sink) IsTransactional() bool {
	_, is := s.Buffered.(Transactional)
	return is
}

// IsWarehouse reports whether the sink stores its write buffers in tables.
func (s Sink) IsWarehouse() bool { return s.Buffered != nil && !s.IsTransactional() }

type bufferKey struct{}

// WithBuffer returns a context under which a Transactional sink's Schemas add their messages to the buffer. One DDL may reach
// the sink as several calls, from several stages, and all their messages must commit with the checkpoint that passes it.
func WithBuffer(ctx context.Context, buffer WriteBuffer) context.Context {
	return context.WithValue(ctx, bufferKey{}, buffer)
}

// BufferOf returns the buffer that WithBuffer was given, or nil.
func BufferOf(ctx context.Context) WriteBuffer {
	buffer, _ := ctx.Value(bufferKey{}).(WriteBuffer)
	return buffer
}
