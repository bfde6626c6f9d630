package sqlite

import (
	"context"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"millrace/internal/metrics"
)

const (
	// lockPatience is how long BEGIN IMMEDIATE must have taken to count as a wait for another program.
	lockPatience = 300 * time.Millisecond
	// writeLockByte is the byte of the -shm file that a writer in WAL mode locks.
	writeLockByte = "120"
)

// ProbeSink implements connector.SinkProber. A lock covers the whole file, so it is reported for the table that has waited longest.
func (s *Sink) ProbeSink(_ context.Context, tables []string, deep bool) (probe metrics.SinkProbe, _ error) {
	if table := s.file.writing.Load(); deep && table != nil && *table != "" {
		probe.Running = []string{*table}
	}
	if since := s.file.locking.Load(); deep && since != nil && time.Since(*since) > lockPatience {
		probe.Lock = metrics.Lock{
			Waiters: 1, Seconds: time.Since(*since).Seconds(), Process: s.file.lockHolder(),
			Find: "see which program has " + s.file.path + " open",
		}
		if len(tables) > 0 {
			probe.Lock.Table = tables[0]
		}
	}
	return probe, nil
}

// lockHolder names the process that has the file's write lock, or returns "" if that cannot be seen, as outside Linux. It does not
// ask with fcntl, because closing the file afterwards would release this process's own locks.
func (f *file) lockHolder() string {
	path, _ := filepath.EvalSymlinks(f.path)
	shared, err := os.Stat(path + "-shm")
	if err != nil {
		return ""
	}
	locks, _ := os.ReadFile("/proc/locks")
	for line := range strings.Lines(string(locks)) {
		// The fields are: number, class, mode, access, process, inode, first byte and last byte.
		lock := strings.Fields(line)
		if len(lock) != 8 || lock[3] != "WRITE" || lock[6] != writeLockByte || lock[4] == strconv.Itoa(os.Getpid()) {
			continue
		}
		open, _ := filepath.Glob("/proc/" + lock[4] + "/fd/*")
		for _, descriptor := range open {
			if theirs, err := os.Stat(descriptor); err == nil && os.SameFile(shared, theirs) {
				name, _ := os.ReadFile("/proc/" + lock[4] + "/comm")
				return "process " + lock[4] + " (" + strings.TrimSpace(string(name)) + ")"
			}
		}
	}
	return ""
}
