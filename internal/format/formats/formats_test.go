package formats

import (
	"os"
	"strings"
	"testing"

	"millrace/internal/format"
	"millrace/internal/format/formattest"
)

func TestNew(t *testing.T) {
	if _, err := New("", format.Options{}); err != nil {
		t.Error(err)
	}
	if _, err := New("avro", format.Options{}); err == nil || !strings.Contains(err.Error(), "canal, dataworks, debezium, debezium-flatten") {
		t.Errorf("got %v, want a list of the formats", err)
	}
}

func TestExamplesInTheManual(t *testing.T) {
	page, err := os.ReadFile("../../../docs/formats.md")
	if err != nil {
		t.Fatal(err)
	}
	unwrapped := strings.ReplaceAll(string(page), "\n ", "")
	for _, name := range Names {
		if name == Default || name == "oms-extended" {
			continue // the first has its own page, and the second is described as a variant of oms
		}
		f, _ := New(name, format.Options{})
		if key, value := formattest.Example(f); !strings.Contains(unwrapped, key) || !strings.Contains(unwrapped, value) {
			t.Errorf("docs/formats.md lacks this message of %s:\n%s\n%s", name, key, value)
		}
	}
}
