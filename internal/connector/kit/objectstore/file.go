package objectstore

import (
	"context"
	"io"
	"os"
	"sync"
)

// readAhead is the least that a request fetches, so that many small reads share one.
const readAhead = 256 << 10

// Reader reads an object by ranges. ReadAt is safe for concurrent use.
type Reader struct {
	*io.SectionReader
	Object Object
}

// NewReader opens an object for as long as the context lasts. If there is none, the error is fs.ErrNotExist.
func (b *Bucket) NewReader(ctx context.Context, key string) (*Reader, error) {
	object, err := b.Stat(ctx, key)
	if err != nil {
		return nil, err
	}
	return &Reader{io.NewSectionReader(&ranges{ctx: ctx, bucket: b, object: object}, 0, object.Size), object}, nil
}

// Close does nothing, since no request stays open between reads.
func (*Reader) Close() error { return nil }

// ranges reads an object. Its caller never reads past the end.
type ranges struct {
	ctx    context.Context
	bucket *Bucket
	object Object

	mu sync.Mutex
	// window holds the object's bytes from start on.
	window []byte
	start  int64
}

func (r *ranges) ReadAt(into []byte, offset int64) (int, error) {
	if len(into) >= readAhead {
		return r.fetch(into, offset)
	} else if len(into) == 0 {
		return 0, nil
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if offset < r.start || offset+int64(len(into)) > r.start+int64(len(r.window)) {
		if r.window == nil {
			r.window = make([]byte, min(readAhead, r.object.Size))
		}
		// A window never passes the end, so the one that has a Parquet file's last bytes has its footer too.
		r.start = min(offset, r.object.Size-int64(len(r.window)))
		if _, err := r.fetch(r.window, r.start); err != nil {
			r.window = nil
			return 0, err
		}
	}
	return copy(into, r.window[offset-r.start:]), nil
}

func (r *ranges) fetch(into []byte, offset int64) (int, error) {
	err := r.bucket.try(r.ctx, "read", r.object.Key, int64(len(into)), func(ctx context.Context) error {
		body, err := r.bucket.blobs.NewRangeReader(ctx, r.object.Key, offset, int64(len(into)), nil)
		if err != nil {
			return err
		}
		defer body.Close()
		_, err = io.ReadFull(body, into)
		return err
	})
	if err != nil {
		return 0, err
	}
	return len(into), nil
}

// Writer collects an object in a file with no name. So the upload needs no memory, and can be repeated.
type Writer struct {
	ctx    context.Context
	bucket *Bucket
	key    string
	spool  *os.File
	size   int64
	// failure keeps an object that lacks a part from being stored.
	failure error
	closed  bool
}

// NewWriter begins an object, which appears whole at Close. The caller must call Close or Discard.
func (b *Bucket) NewWriter(ctx context.Context, key string) (*Writer, error) {
	if b.spoolDir != "" {
		if err := os.MkdirAll(b.spoolDir, 0o700); err != nil {
			return nil, err
		}
	}
	spool, err := os.CreateTemp(b.spoolDir, "upload-")
	if err != nil {
		return nil, err
	}
	if err := os.Remove(spool.Name()); err != nil {
		spool.Close()
		return nil, err
	}
	return &Writer{ctx: ctx, bucket: b, key: key, spool: spool}, nil
}

func (w *Writer) Write(data []byte) (int, error) {
	n, err := w.spool.Write(data)
	w.size += int64(n)
	if err != nil {
		w.failure = err
	}
	return n, err
}

// ReadFrom implements io.ReaderFrom.
func (w *Writer) ReadFrom(source io.Reader) (int64, error) {
	return io.Copy(struct{ io.Writer }{w}, source)
}

// Close uploads the object. A later call returns the same result.
func (w *Writer) Close() error {
	if !w.closed && w.failure == nil {
		w.failure = w.bucket.upload(w.ctx, w.key, w.spool, w.size, "")
	}
	w.Discard()
	return w.failure
}

// Discard gives the object up, unless Close has been called.
func (w *Writer) Discard() {
	if !w.closed {
		w.closed = true
		w.spool.Close()
	}
}
