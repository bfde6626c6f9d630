package iceberg

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"path"
	"strconv"
	"strings"
)

// randomText returns 80 random bits.
func randomText() string { return strings.ToLower(rand.Text()[:16]) }

// digest returns 64 bits that stand for a text.
func digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:8])
}

// newFileName names a file after the task and the epoch that wrote it, so that each task can find its own orphans.
func newFileName(task string, epoch int64, extension string) string {
	return fmt.Sprintf("%s-%d-%s%s", digest(task), epoch, randomText(), extension)
}

// epochOf returns the epoch in which a task wrote a file, or false if the task did not write it.
func epochOf(task, file string) (int64, bool) {
	rest, own := strings.CutPrefix(path.Base(file), digest(task)+"-")
	digits, _, _ := strings.Cut(rest, "-")
	epoch, err := strconv.ParseInt(digits, 10, 64)
	return epoch, own && err == nil
}
