package settings

import (
	"cmp"
	"flag"
	"fmt"
	"os"
	"strings"
	"testing"
)

var update = flag.Bool("update", false, "rewrite the generated part of docs/settings.md")

const (
	docsPath   = "../../docs/settings.md"
	docsMarker = "<!-- The rest of this page is generated: go test ./internal/settings -update -->\n"
)

func TestDocsMatchTheTable(t *testing.T) {
	page, err := os.ReadFile(docsPath)
	if err != nil {
		t.Fatal(err)
	}
	head, got, found := strings.Cut(string(page), docsMarker)
	switch want := generatedDocs(); {
	case !found:
		t.Fatalf("%s lacks the line %s", docsPath, docsMarker)
	case *update:
		if err := os.WriteFile(docsPath, []byte(head+docsMarker+want), 0o644); err != nil {
			t.Fatal(err)
		}
	case got != want:
		t.Errorf("%s is out of date; run: go test ./internal/settings -update", docsPath)
	}
}

func generatedDocs() string {
	var docs strings.Builder
	docs.WriteString("\n| Setting | Default | Takes | Meaning |\n|---|---|---|---|\n")
	for _, s := range Table() {
		fmt.Fprintf(&docs, "| `%s` | %s | %s | %s |\n",
			s.Key, cmp.Or(s.Derived, "`"+s.Format(s.Default)+"`"), s.Accepts(), s.Meaning)
	}
	docs.WriteString("\n## Older OMS names\n\n| Name | Stands for | Value |\n|---|---|---|\n")
	for _, alias := range Aliases() {
		fmt.Fprintf(&docs, "| `%s` | `%s` | %s |\n", alias.Name, alias.Key, cmp.Or(alias.Note, "The same."))
	}
	return docs.String()
}
