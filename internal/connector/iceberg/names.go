package iceberg

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"path"
	"regexp"
	"strconv"
	"strings"

	"github.com/google/uuid"
)

// randomText returns 80 random bits.
func randomText() string { return strings.ToLower(rand.Text()[:16]) }

// digest returns 64 bits that stand for a text.
func digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:8])
}

// fileName is the pattern for the names of one kind of file. The names follow those of Iceberg's Java library, since some
// stores, such as SeaweedFS's table buckets, refuse any others.
type fileName struct {
	folder string
	// format takes a UUID and an epoch.
	format string
}

var (
	dataName     = fileName{"data", "%s-%d.parquet"}
	deletesName  = fileName{"data", "%s-%d-deletes.parquet"}
	manifestName = fileName{"metadata", "%s-m%d.avro"}
	// A key file passes for statistics, which are the only files that Iceberg lets a writer fill as it likes.
	keysName = fileName{"metadata", "%s-%d-keys.stats"}
)

func manifestListName(snapshotID int64) fileName {
	return fileName{"metadata", fmt.Sprintf("snap-%d-%%[2]d-%%[1]s.avro", snapshotID)}
}

// generate names a file after the task and the epoch that wrote it, so that each task can find its own orphans. The result is
// relative to the table's location. A file that no sweep should take has no task.
func (n fileName) generate(task string, epoch int64) string {
	id, mark := uuid.New(), markOf(task)
	copy(id[:], mark[:])
	return n.folder + "/" + fmt.Sprintf(n.format, id, epoch)
}

// markOf returns the first half of the UUIDs of a task's files. It has 60 bits of the task's hash, and version 8, which RFC 9562
// leaves to custom layouts. So it never matches the random UUID of another engine.
func markOf(task string) [8]byte {
	sum := sha256.Sum256([]byte(task))
	sum[6] = 0x80 | sum[6]&0x0f
	return [8]byte(sum[:])
}

var (
	listPattern  = regexp.MustCompile(`^snap-\d+-(?P<epoch>\d+)-(?P<id>[-0-9a-f]{36})\.avro$`)
	otherPattern = regexp.MustCompile(`^(?P<id>[-0-9a-f]{36})-m?(?P<epoch>\d+)(\.avro|\.parquet|-deletes\.parquet|-keys\.stats)$`)
)

// epochOf returns the epoch in which a task wrote a file, or false if the task did not write it.
func epochOf(task, file string) (int64, bool) {
	for _, pattern := range []*regexp.Regexp{listPattern, otherPattern} {
		if match := pattern.FindStringSubmatch(path.Base(file)); match != nil {
			id, badID := uuid.Parse(match[pattern.SubexpIndex("id")])
			epoch, badEpoch := strconv.ParseInt(match[pattern.SubexpIndex("epoch")], 10, 64)
			return epoch, badID == nil && badEpoch == nil && [8]byte(id[:]) == markOf(task)
		}
	}
	return 0, false
}
