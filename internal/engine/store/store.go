// Package store keeps a local copy of a source's log, which outlives the source's retention and serves many readers.
//
//	source -> recorder -> chunks in memory -> cursors of the tasks that are caught up
//	                            \-> segments on disk -> cursors of those that are behind
//
// The Store is a cache. It may have gaps, and whatever it cannot vouch for becomes one: a cursor then gets
// connector.ErrNotStored, and its task reads that stretch from the source. It never serves a log that the source has
// disowned: no cursor opens before the recorder has checked the Store against the source, and every cursor fails when the
// recorder loses the source. Otherwise a task would go on applying a dead primary's last transactions, which its successor
// may lack.
//
// The Store knows only offsets, and a chunk's encoding is the source's. Nothing records which tables a segment covers: a MySQL
// chunk has a stub for the rows that no task selected, and a stream that needs those rows turns to the source.
package store

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gofrs/flock"

	"millrace/internal/connector"
	"millrace/internal/record"
)

// The log has the users' rows, so only the owner may read it.
const (
	folderMode = 0o700
	fileMode   = 0o600
)

// store is one source's log.
type store struct {
	dir        string
	lock       *flock.Flock
	selections atomic.Pointer[[]connector.Selection]
	// stop ends the recorder and the writer, and helpers waits for them.
	stop    context.CancelFunc
	helpers sync.WaitGroup
	// due wakes the writer, and wanted wakes a recorder that is not connected.
	due, wanted chan struct{}

	mu sync.Mutex
	// changed is closed at the next change that somebody may be waiting for. It is nil while nobody waits.
	changed chan struct{}
	members []*Member
	// segments and memory are in the order of the log. The chunks in memory overlap the last segment, except for the newest
	// of them, which are still unwritten.
	segments                    []*segment
	memory                      []connector.Chunk
	unwritten                   int
	memoryBytes, unwrittenBytes int
	// last is the newest chunk, and end is where the next one starts.
	last connector.Chunk
	end  record.Offset
	// emptied counts the times that the Store was emptied.
	emptied int
	room
	recorder
}

func (s *store) locked(do func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	do()
}

// wait releases the lock until something changes, or timeout fires. A nil timeout never does.
func (s *store) wait(ctx context.Context, timeout <-chan time.Time) (timedOut bool, err error) {
	if s.changed == nil {
		s.changed = make(chan struct{})
	}
	changed := s.changed
	s.mu.Unlock()
	defer s.mu.Lock()
	select {
	case <-changed:
		return false, nil
	case <-timeout:
		return true, nil
	case <-ctx.Done():
		return false, context.Cause(ctx)
	}
}

func (s *store) notify() {
	if s.changed != nil {
		close(s.changed)
		s.changed = nil
	}
}

func signal(channel chan struct{}) {
	select {
	case channel <- struct{}{}:
	default:
	}
}

func (s *store) warn(message string, fields ...any) {
	for _, member := range s.members {
		member.env.Log.Warn(message, fields...)
	}
}

// load reads the headers of the segments that an earlier process left.
func (s *store) load() {
	entries, _ := os.ReadDir(s.dir) // a folder that cannot be read is an empty Store
	for _, entry := range entries {
		path := filepath.Join(s.dir, entry.Name())
		if filepath.Ext(path) != segmentSuffix {
			continue
		}
		g, err := loadSegment(path)
		if err != nil || len(s.segments) > 0 && g.From.Before(s.segments[len(s.segments)-1].To) {
			s.warn(damagedSegment, "file", path, "error", err)
			os.Remove(path)
			continue
		}
		s.segments = append(s.segments, g)
	}
	for len(s.segments) > 0 {
		newest := s.segments[len(s.segments)-1]
		if last, found := newest.lastChunk(); found {
			s.last, s.end = last, last.To
			return
		}
		s.remove(newest)
	}
}

const damagedSegment = "a file of the Store cannot be read, so that part of the log will come from the source"

func (s *store) remove(g *segment) {
	os.Remove(g.path)
	s.segments = slices.DeleteFunc(s.segments, func(other *segment) bool { return other == g })
}

func (s *store) empty() {
	for _, g := range s.segments {
		os.Remove(g.path)
	}
	s.segments, s.memory, s.unwritten, s.memoryBytes, s.unwrittenBytes = nil, nil, 0, 0, 0
	s.last, s.end, s.released = connector.Chunk{}, record.Offset{}, record.Offset{}
	s.emptied++
}

// stretches returns the parts of the log that the Store holds, with a gap after each but the last.
func (s *store) stretches() (stretches []record.Span) {
	add := func(from, to record.Offset) {
		if n := len(stretches); n > 0 && !stretches[n-1].To.Before(from) {
			stretches[n-1].To = stretches[n-1].To.Max(to)
		} else {
			stretches = append(stretches, record.Span{From: from, To: to})
		}
	}
	for _, g := range s.segments {
		add(g.From, g.To)
	}
	for _, chunk := range s.memory {
		add(chunk.From, chunk.To)
	}
	if s.connected {
		add(s.end, s.end)
	}
	return stretches
}

func (s *store) reach(from record.Offset) (record.Offset, bool) {
	for _, stretch := range s.stretches() {
		if !from.Before(stretch.From) && !stretch.To.Before(from) {
			return stretch.To, true
		}
	}
	return record.Offset{}, false
}

// neediest returns the member that needs the oldest part of the log, or nil if none has said what it needs.
func (s *store) neediest() (neediest *Member) {
	for _, member := range s.members {
		if member.need != nil && (neediest == nil || member.need.from.Before(neediest.need.from)) {
			neediest = member
		}
	}
	return neediest
}
