package supervisor

import (
	"cmp"
	"log/slog"
	"maps"
	"slices"
	"sync"

	"github.com/dustin/go-humanize"

	"millrace/internal/settings"
	"millrace/internal/task/runner"
)

// leastShare is the least memory that a task gets, however many tasks there are.
const leastShare = 16 << 20

// memory divides the process's limit among the running tasks.
type memory struct {
	limit int64
	log   *slog.Logger

	mu    sync.Mutex
	tasks map[string]*settings.Control
}

// set adds or updates a task, or removes it if control is nil, and then divides the memory again.
func (m *memory) set(name string, control *settings.Control) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.tasks[name] = control
	if control == nil {
		delete(m.tasks, name)
	}
	pinned := map[string]int64{}
	for name, control := range m.tasks {
		pinned[name] = control.PinnedMemory()
	}
	for name, share := range divide(m.limit, pinned) {
		if pinned[name] > share.Most && m.tasks[name].Get().MostMemory != share.Most {
			m.log.Warn("a task pins more memory than the server has room for, and gets less; raise --memory-limit", "task", name,
				"pinned", humanize.IBytes(uint64(pinned[name])), "gets", humanize.IBytes(uint64(share.Most)))
		}
		m.tasks[name].Share(share)
	}
	runner.LimitMemory(m.limit)
}

// divide returns each task's share of limit. pinned has the bytes that each task pins, or 0.
//
// Pins are granted first, from the smallest up, but they must leave every other task half of an equal share. Pins that do not
// fit split what is left for them. The tasks that pin nothing then share the rest equally.
func divide(limit int64, pinned map[string]int64) map[string]settings.Share {
	reserved := max(leastShare, limit/2/int64(max(1, len(pinned))))
	names := slices.SortedFunc(maps.Keys(pinned), func(a, b string) int { return cmp.Or(cmp.Compare(pinned[a], pinned[b]), cmp.Compare(a, b)) })
	spare, granted, unpinned := limit, map[string]int64{}, int64(0)
	for i, name := range names {
		if pinned[name] == 0 {
			granted[name] = reserved
			unpinned++
		} else {
			granted[name] = max(leastShare, min(pinned[name], spare/int64(len(names)-i)))
		}
		spare -= granted[name]
	}
	spare = max(0, spare)
	shares := map[string]settings.Share{}
	for name, bytes := range granted {
		share := settings.Share{Usual: bytes, Most: bytes + spare, Server: limit}
		if pinned[name] == 0 {
			share.Usual += spare / unpinned
		}
		shares[name] = share
	}
	return shares
}
