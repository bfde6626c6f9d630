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

	"github.com/apache/iceberg-go/table"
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

// ownerOf stands for a task in one table. Two tables may have one location: a catalog leaves the files in place when a table is
// renamed, and may then put a new table of the old name there too.
func ownerOf(task string, meta table.Metadata) string { return meta.TableUUID().String() + task }

// generate names a file after the owner and the epoch that wrote it, so that each owner can find its orphans. The result is
// relative to the table's location. A file that no sweep should take has no owner.
func (n fileName) generate(owner string, epoch int64) string {
	id, mark := uuid.New(), markOf(owner)
	copy(id[:], mark[:])
	return n.folder + "/" + fmt.Sprintf(n.format, id, epoch)
}

// markOf returns the first half of the UUIDs of an owner's files. It has 60 bits of the owner's hash, and version 8, which RFC 9562
// leaves to custom layouts. So it never matches the random UUID of another engine.
func markOf(owner string) [8]byte {
	sum := sha256.Sum256([]byte(owner))
	sum[6] = 0x80 | sum[6]&0x0f
	return [8]byte(sum[:])
}

var (
	listPattern  = regexp.MustCompile(`^snap-\d+-(?P<epoch>\d+)-(?P<id>[-0-9a-f]{36})\.avro$`)
	otherPattern = regexp.MustCompile(`^(?P<id>[-0-9a-f]{36})-m?(?P<epoch>\d+)(\.avro|\.parquet|-deletes\.parquet|-keys\.stats)$`)
)

// epochOf returns the epoch in which an owner wrote a file, or false if the owner did not write it.
func epochOf(owner, file string) (int64, bool) {
	for _, pattern := range []*regexp.Regexp{listPattern, otherPattern} {
		if match := pattern.FindStringSubmatch(path.Base(file)); match != nil {
			id, badID := uuid.Parse(match[pattern.SubexpIndex("id")])
			epoch, badEpoch := strconv.ParseInt(match[pattern.SubexpIndex("epoch")], 10, 64)
			return epoch, badID == nil && badEpoch == nil && [8]byte(id[:]) == markOf(owner)
		}
	}
	return 0, false
}
