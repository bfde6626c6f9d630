package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"millrace/internal/test/testserver"
)

// block is a fenced block of a page, with the heading that it stands under.
type block struct{ heading, language, text string }

var headingOrBlock = regexp.MustCompile("(?ms)^#+ ([^\n]*)$|^```(\\w*)\n(.*?)^```$")

// readBlocks returns the blocks of a page in docs.
func readBlocks(t *testing.T, name string) (blocks []block) {
	t.Helper()
	text, err := os.ReadFile(filepath.Join("../../../docs", name))
	if err != nil {
		t.Fatal(err)
	}
	heading := ""
	for _, found := range headingOrBlock.FindAllStringSubmatch(string(text), -1) {
		if found[1] != "" {
			heading = found[1]
		} else {
			blocks = append(blocks, block{heading, found[2], found[3]})
		}
	}
	return blocks
}

// codeBlocks returns a page's blocks in a language, with its names replaced.
func codeBlocks(t *testing.T, name, language string, names *strings.Replacer) (texts []string) {
	t.Helper()
	for _, b := range readBlocks(t, name) {
		if b.language == language {
			texts = append(texts, names.Replace(b.text))
		}
	}
	return texts
}

// page follows a page of docs/jobs as its reader would, block by block:
//
//	yaml     is saved under the name in its first line, as in "# shop.yaml"
//	sql      is run by the administrator of the hosts in its first line, as in "-- On db1 and db2"
//	python   is run in the page's folder
//	sh       is run by the shell, line by line. Each must exit 0, except that "millrace run" with no --until is left running.
//
// The test fails if it ends before the last block.
type page struct {
	dir    string
	blocks []block
	// words maps the page's examples, such as "db1:3306", to what this test has in their place.
	words map[string]string
	// hosts runs a script on each of the page's hosts.
	hosts map[string]func(t *testing.T, script string)
	// exports has the lines that have set variables so far.
	exports string
	// runs has the tasks that were left running, in the order of their starts.
	runs []*process
}

func openPage(t *testing.T, name string) *page {
	t.Helper()
	path, err := binary()
	p := &page{dir: t.TempDir(), blocks: readBlocks(t, "jobs/"+name), words: map[string]string{}, hosts: map[string]func(*testing.T, string){}}
	if err == nil {
		err = os.Symlink(path, filepath.Join(p.dir, "millrace"))
	}
	if err != nil {
		t.Fatal(err)
	}
	p.exports = "export PATH=\"$PWD:$PATH\"\n"
	// Servers are shared, so databases and accounts get names of their own.
	number := taskCount.Add(1)
	for _, name := range []string{"shop", "sync", "etl", "app", "analyst"} {
		p.words[name] = fmt.Sprintf("%s%d", name, number)
	}
	t.Cleanup(func() {
		if len(p.blocks) > 0 && !t.Failed() && !t.Skipped() {
			t.Errorf("the test did not follow the section %q", p.blocks[0].heading)
		}
	})
	return p
}

var exampleWord = regexp.MustCompile(`\w+(:\d+)?`)

// localize puts the test's addresses and names in place of the page's.
func (p *page) localize(text string) string {
	return exampleWord.ReplaceAllStringFunc(text, func(word string) string {
		if own, ok := p.words[word]; ok {
			return own
		}
		return word
	})
}

// mysql makes a server the page's host, and runs a script in its new database shop.
func (p *page) mysql(t *testing.T, host string, server *testserver.Server, script string) database {
	t.Helper()
	var d database
	d.Server, d.Name = server, p.words["shop"]
	server.Exec(t, "", "CREATE DATABASE "+d.Name+"; USE "+d.Name+";"+script)
	p.words[host+":3306"], p.hosts[host] = server.Addr(), d.exec
	return d
}

// postgres is like mysql. It also makes the role app, which owns what the script creates.
func (p *page) postgres(t *testing.T, host string, server *testserver.Postgres, script string) postgresSink {
	t.Helper()
	d := postgresSink{server, p.words["shop"]}
	server.Exec(t, "postgres", "CREATE DATABASE "+d.name)
	d.exec(t, p.localize("CREATE ROLE app LOGIN"))
	if script != "" {
		d.exec(t, p.localize("GRANT CREATE ON SCHEMA public TO app; SET ROLE app;")+script)
	}
	p.words[host+":5432"], p.hosts[host] = server.Addr(), d.exec
	return d
}

// follow does every block up to the end of a section, and returns what their commands printed.
func (p *page) follow(t *testing.T, heading string) (output string) {
	t.Helper()
	within := func(b block) bool { return b.heading == heading }
	if !slices.ContainsFunc(p.blocks, within) {
		t.Fatalf("no block is left under the heading %q", heading)
	}
	for slices.ContainsFunc(p.blocks, within) {
		output += p.step(t)
	}
	return output
}

var (
	blockHosts = regexp.MustCompile(`\bdb\d\b`)
	urlHost    = regexp.MustCompile(`\b(?:mysql|postgres|kafka|https?)://(?:\S*@)?([^:/\s]*)`)
)

// step does the next block.
func (p *page) step(t *testing.T) (output string) {
	t.Helper()
	b := p.blocks[0]
	p.blocks = p.blocks[1:]
	text := p.localize(b.text)
	for _, found := range urlHost.FindAllStringSubmatch(text, -1) {
		if found[1] != "127.0.0.1" {
			t.Fatalf("the test has no server in place of %s", found[0])
		}
	}
	first, _, _ := strings.Cut(text, "\n")
	hosts := blockHosts.FindAllString(first, -1)
	switch {
	case b.language == "yaml" && strings.HasPrefix(first, "# "):
		writeIn(t, p.dir, first[len("# "):], text)
	case b.language == "sql" && hosts != nil:
		for _, host := range hosts {
			p.hosts[host](t, text)
		}
	case b.language == "python":
		output = testserver.PythonIn(t, p.dir, text)
	case b.language == "sh":
		for line := range strings.Lines(text) {
			output += p.enter(t, line)
		}
	default:
		t.Fatalf("a block under %q does not say where it goes:\n%s", b.heading, b.text)
	}
	return output
}

// enter types one line into the shell.
func (p *page) enter(t *testing.T, line string) (output string) {
	t.Helper()
	switch {
	case strings.HasPrefix(line, "export "):
		p.exports += line
	case strings.HasPrefix(line, "millrace run ") && !strings.Contains(line, "--until"):
		p.runs = append(p.runs, p.start(t, line))
	default:
		t.Log(strings.TrimSpace(line))
		output = p.start(t, line).expectExit(t, 0).output()
	}
	return output
}

// start begins a command in the page's folder, with its names and variables.
func (p *page) start(t *testing.T, command string) *process {
	t.Helper()
	shell := func() (string, error) { return "sh", nil }
	return spawnProgram(t, shell, p.dir, "-c", p.exports+"exec "+p.localize(command))
}

// await repeats a check until it returns nil, for as long as the last task that was started runs.
func (p *page) await(t *testing.T, check func() error) {
	t.Helper()
	p.runs[len(p.runs)-1].await(t, check)
}

// awaitImport waits until a task follows changes.
func (p *page) awaitImport(t *testing.T, task string) {
	t.Helper()
	following := regexp.MustCompile(`(?m)^  "state": "(streaming|idle)"`)
	p.await(t, func() error {
		if status := p.start(t, "millrace status --json "+task).ended(); !following.MatchString(status.output()) {
			return fmt.Errorf("the import is not over\n%s", status.tail())
		}
		return nil
	})
}

// awaitRows waits until a query of a PostgreSQL database gives these rows.
func (p *page) awaitRows(t *testing.T, d postgresSink, query, want string) {
	t.Helper()
	p.await(t, func() error {
		for _, run := range p.runs {
			run.expectRunning(t)
		}
		return d.answers(t, "SELECT COALESCE(string_agg(q::text, ' '), '') FROM ("+query+") q", want)
	})
}

func expectText(t *testing.T, output string, texts ...string) {
	t.Helper()
	for _, text := range texts {
		if !strings.Contains(output, text) {
			t.Errorf("the output lacks %q:\n%s", text, output)
		}
	}
}
