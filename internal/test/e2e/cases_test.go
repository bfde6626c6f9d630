package e2e

import (
	"encoding/json"
	"maps"
	"math"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"millrace/internal/test/testserver"
)

var (
	headerMark    = regexp.MustCompile(`(?m)^-- (only|since|before|server|set|tables|exclude): (.+)$`)
	streamMark    = regexp.MustCompile(`(?m)^-- stream$`)
	reconnectMark = regexp.MustCompile(`(?m)^-- reconnect$`)
)

// scenario is one file of testdata/cases. The package comment gives the format.
type scenario struct {
	name    string
	flavors []string
	// versions has the bounds "since" and "before".
	versions        map[string]int
	serverOptions   []string
	tables, exclude []string
	keys            map[string]any
	phases          []string
}

func loadScenarios(t *testing.T) []scenario {
	files, err := filepath.Glob("testdata/cases/*.sql")
	if err != nil || len(files) == 0 {
		t.Fatalf("no scenarios: %v", err)
	}
	var scenarios []scenario
	for _, file := range files {
		if s := loadScenario(t, file); *onlyFlavor == "" || slices.Contains(s.flavors, *onlyFlavor) {
			scenarios = append(scenarios, s)
		}
	}
	return scenarios
}

func loadScenario(t *testing.T, file string) scenario {
	text, err := os.ReadFile(file)
	if err != nil {
		t.Fatal(err)
	}
	s := scenario{
		name:     strings.TrimSuffix(filepath.Base(file), ".sql"),
		flavors:  testserver.Flavors,
		versions: map[string]int{"before": math.MaxInt},
		keys:     map[string]any{"source.sliceBatchSize": 100},
		phases:   streamMark.Split(string(text), -1),
	}
	for _, header := range headerMark.FindAllStringSubmatch(string(text), -1) {
		switch words := strings.Fields(header[2]); header[1] {
		case "only":
			s.flavors = words
		case "since", "before":
			if s.versions[header[1]], err = strconv.Atoi(words[0]); err != nil {
				t.Fatal(err)
			}
		case "server":
			s.serverOptions = words
		case "tables":
			s.tables, s.keys["source.tables"] = words, words
		case "exclude":
			s.exclude, s.keys["source.exclude"] = words, words
		case "set":
			key, value, _ := strings.Cut(header[2], " = ")
			s.keys[key] = json.RawMessage(value)
		}
	}
	if len(s.phases) < 2 {
		t.Fatalf("%s has no line \"-- stream\"", file)
	}
	return s
}

func (s scenario) selects(table string) bool {
	matches := func(pattern string) bool {
		matched, _ := path.Match(pattern, table)
		return matched
	}
	return (s.tables == nil || slices.ContainsFunc(s.tables, matches)) && !slices.ContainsFunc(s.exclude, matches)
}

func (s scenario) suits(flavor string, version int) bool {
	return flavor != "mysql" || s.versions["since"] <= version && version < s.versions["before"]
}

func (s scenario) newSource(t *testing.T, flavor string) database {
	var source database
	if s.serverOptions == nil {
		source = newSource(t, flavor, "")
	} else {
		source = newDatabase(t, testserver.Start(t, flavor, s.serverOptions...), "")
	}
	if !s.suits(flavor, source.Server.Version(t)) {
		t.Skip("this version of the source refuses the scenario's SQL")
	}
	source.Selected = s.selects
	return source
}

// run plays the scenario once, with a task for each route following it.
func (s scenario) run(t *testing.T, flavor string, routes []route) {
	source := s.newSource(t, flavor)
	tasks := map[route]*task{}
	for _, r := range routes {
		tasks[r] = r.newTask(t, source)
		maps.Copy(tasks[r].keys, s.keys)
	}
	for number, phase := range s.phases {
		for _, script := range reconnectMark.Split(phase, -1) {
			source.execAndLeave(t, script)
		}
		name := "stream"
		if number == 0 {
			name = "import"
		}
		for _, r := range routes {
			if task := tasks[r]; task != nil && !t.Run(r.name+"-"+name, func(t *testing.T) { task.sync(t) }) {
				delete(tasks, r)
			}
		}
	}
}

// play runs the scenario's phases, and calls check after each.
func (s scenario) play(t *testing.T, source database, check func()) {
	for _, phase := range s.phases {
		for _, script := range reconnectMark.Split(phase, -1) {
			source.execAndLeave(t, script)
		}
		check()
	}
}

// TestCases gives each scenario one flavor and one route, in rotation. It gets the other flavor in TestCasesIntoPostgres.
func TestCases(t *testing.T) {
	t.Parallel()
	for i, s := range loadScenarios(t) {
		flavors, share := s.flavors, routes
		if *onlyFlavor != "" {
			share = routes[:1]
		} else if !*exhaustive {
			turn := i + int(*seed) + 1
			flavors, share = []string{flavors[turn%len(flavors)]}, []route{routes[turn/2%len(routes)]}
		}
		for _, flavor := range flavors {
			t.Run(s.name+"/"+flavor, func(t *testing.T) {
				t.Parallel()
				s.run(t, flavor, share)
			})
		}
	}
}
