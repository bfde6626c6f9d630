package parquet

import (
	"fmt"
	"hash/crc32"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"millrace/internal/test/fuzztest"
)

func FuzzCommit(f *testing.F) {
	const body = `{"number":1,"base":1,"epoch":1,"head":{"position":{"next":{"txn":9}},"note":{"version":1}},` +
		`"put":[{"name":{"db":"shop","name":"t"},"stage":"ready"}],"remove":[{"db":"shop","name":"u"}]}`
	seal := func(body string) string {
		return fmt.Sprintf(`{"version":1,"crc32":%d,"commit":%s}`, crc32.ChecksumIEEE([]byte(body)), body)
	}
	s := &store{journal: journal{storage: newDisk("sink"), where: "sink", folder: f.TempDir()}}
	fuzztest.Run(f, []string{body, seal(body)}, func(t *testing.T, text string) {
		if !strings.Contains(text, "crc32") { // or no damage would get past the checksum
			text = seal(text)
		}
		must(t, os.WriteFile(filepath.Join(s.folder, commitName(1)), []byte(text), 0o600))
		if _, err := s.Load(t.Context()); err != nil && !isDamage(err) && !strings.Contains(err.Error(), "newer millrace") {
			t.Errorf("an unclear refusal: %v", err)
		}
	})
}
