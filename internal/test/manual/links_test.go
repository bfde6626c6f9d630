package manual

import (
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
)

var project = os.DirFS("../../..")

var (
	fenced  = regexp.MustCompile("(?ms)^ *```.*?^ *```$")
	code    = regexp.MustCompile("`[^`\n]*`")
	heading = regexp.MustCompile(`(?m)^#+ (.*)$`)
	link    = regexp.MustCompile(`\]\(([^):\s]+)\)`)
	mention = regexp.MustCompile(`\bdocs/[\w/-]+\.md(#[\w-]+)?`)
	// GitHub makes an anchor of a heading by dropping these, and joining its words with hyphens.
	punctuation = regexp.MustCompile(`[^\pL\pN_ -]`)
)

func read(t *testing.T, file string) string {
	t.Helper()
	text, err := fs.ReadFile(project, file)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func anchors(t *testing.T, page string) (names []string) {
	t.Helper()
	for _, found := range heading.FindAllStringSubmatch(fenced.ReplaceAllString(read(t, page), ""), -1) {
		names = append(names, strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(found[1]), ""), " ", "-"))
	}
	return names
}

// expectTarget checks that a file has the anchor, which may be empty.
func expectTarget(t *testing.T, from, file, anchor string) {
	t.Helper()
	if _, err := fs.Stat(project, file); err != nil {
		t.Errorf("%s refers to %s, which does not exist", from, file)
	} else if anchor != "" && !slices.Contains(anchors(t, file), anchor) {
		t.Errorf("%s refers to %s#%s, and that page has no such heading", from, file, anchor)
	}
}

// filesIn lists the files of folders, without test data and other people's files.
func filesIn(t *testing.T, folders ...string) (files []string) {
	t.Helper()
	for _, folder := range folders {
		err := fs.WalkDir(project, folder, func(file string, entry fs.DirEntry, err error) error {
			switch {
			case err != nil:
			case entry.Name() == "testdata" || entry.Name() == "third-party":
				return fs.SkipDir
			case !entry.IsDir():
				files = append(files, file)
			}
			return err
		})
		if err != nil {
			t.Fatal(err)
		}
	}
	return files
}

func TestLinksResolveAndReachEveryPage(t *testing.T) {
	pages := slices.DeleteFunc(filesIn(t, "README.md", "CHANGELOG.md", "CONTRIBUTING.md", "docs"), func(file string) bool { return path.Ext(file) != ".md" })
	listed := map[string]bool{"README.md": true}
	for _, page := range pages {
		prose := code.ReplaceAllString(fenced.ReplaceAllString(read(t, page), ""), "")
		for _, found := range link.FindAllStringSubmatch(prose, -1) {
			file, anchor, _ := strings.Cut(found[1], "#")
			if file == "" {
				file = path.Base(page)
			}
			file = path.Join(path.Dir(page), file)
			expectTarget(t, page, file, anchor)
			listed[file] = listed[file] || page == "README.md"
		}
	}
	for _, page := range pages {
		if !listed[page] {
			t.Errorf("README.md has no link to %s", page)
		}
	}
}

func TestCodeNamesOnlyPagesThatExist(t *testing.T) {
	for _, source := range filesIn(t, "cmd", "deploy", "examples", "internal", "scripts", "tools") {
		for _, found := range mention.FindAllString(read(t, source), -1) {
			file, anchor, _ := strings.Cut(found, "#")
			expectTarget(t, source, file, anchor)
		}
	}
}
