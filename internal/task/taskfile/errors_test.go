package taskfile

import (
	"errors"
	"path/filepath"
	"strings"
	"testing"
)

func TestProblemsNameLineKeyAndFix(t *testing.T) {
	for _, c := range []struct{ text, want string }{
		{"", "task.yaml: source.url is missing"},
		{"source:\n  tables: a", "task.yaml:1: source.url is missing"},
		{"mysql://u:hunter2@db/shop", `:1: a task file must hold "key: value" lines`},
		{"source: mysql://u:hunter2@db/shop", ":1: source is a section"},
		{"source:\n  url:mysql://u:hunter2@db/shop", ":1: source is a section"},
		{"source:\n  mysql://u:hunter2: @db/shop", ":2: "},
		{"source:\n  mysql://u:hunter2: x@db/shop", ":2: found other text where a key should be"},
		{"source: {url: mysql://u:a,hunter2,b@db/shop}", ":1: found other text"},
		{"source:\n  url: mysql://u:hunter2 #x@db/shop", "put the URL in single quotes"},
		{"source:\n  url: 'mysql://u:hunter2@db/shop", ":2: not valid YAML"},
		{"source:\n  url: mysq://u:hunter2@db", ":2: source.url has the scheme \"mysq\", and must have mysql\n  fix: did you mean mysql?"},
		{"source:\n  url: mysql://u:${UNSET}@db", ":2: source.url needs the environment variable UNSET"},
		{"source:\n  url: mysql://u:${hunter2@db", ":2: source.url has a ${ that does not start"},
		{"source:\n  url: mysql://db/a%2Fb", ":2: name is needed"},
		{"source:\n\turl: mysql://u:hunter2@db", ":2: the line is indented with a tab"},
		{"source:\n\u00a0\u00a0url: mysql://db", ":2: the line is indented with a no-break"},
		{"s\x00o\x00", ":1: the line is not UTF-8"},
		{minimal + "  password: hunter2", ":3: unknown key \"source.password\"\n  fix: put it in the url"},
		{minimal + "  tabels: a", ":3: unknown key \"source.tabels\"\n  fix: did you mean source.tables?"},
		{minimal + "snik:\n  url: sqlite:a", "did you mean sink?"},
		{minimal + "sink:\n  workers: 1", "did you mean sink.workerNum?"},
		{minimal + "  hotKeyMerge: true", "did you mean coordinator.hotKeyMerge?"},
		{minimal + "worker_num: 1", "did you mean sink.workerNum?"},
		{minimal + "workerNum: 1", "did you mean source.workerNum or sink.workerNum?"},
		{minimal + "  url: mysql://u:hunter2@other", ":3: source.url is given twice\n  fix: keep either this, or source.url on line 2"},
		{minimal + "source:\n  tables: a", ":3: source is given twice"},
		{minimal + "sink.workerNum: 1\nJDBCWriter.worker_num: 2", ":4: JDBCWriter.worker_num is given twice"},
		{minimal + "mode: incremntal", "did you mean incremental?"},
		{minimal + "mode: [full]", ":3: mode takes one value"},
		{minimal + "mode:\nname: a", ":3: mode has no value"},
		{minimal + "name: ../up", ":3: name must have"},
		{minimal + "name: mysql://u:hunter2@db", ":3: name must have"},
		{minimal + "  start: now", ":3: source.start needs mode incremental"},
		{minimal + "  serverId: 4294967296", ":3: source.serverId must be a whole number"},
		{minimal + "  tables: [a, 'b[']", ":3: source.tables has a malformed pattern as its item 2"},
		{minimal + "  tables: []", ":3: source.tables names no table"},
		{minimal + "  tables: *_log", "single quotes"},
		{minimal + "  tables: [*]", "single quotes"},
		{minimal + "  tables: {a: b}", ":3: source.tables holds nested keys"},
		{minimal + "  onUnsupported: recpy", "did you mean recopy?"},
		{minimal + "sink.bookkeeping: a`b", ":3: sink.bookkeeping must have"},
		{minimal + "sink.workerNum: 0", ":3: sink.workerNum must be a whole number from 1 to"},
		{minimal + "coordinator:\n  shuffleMinBatchSize: 9\n  shuffleMaxBatchSize: 8", ":4: coordinator.shuffleMinBatchSize of 9 is above"},
		{minimal + "  exclude: [“tmp_*”]", ":3: the line has a curly quote"},
		{"source:\n  url: ‘mysql://u:hunter2@db/shop’", ":2: the line has a curly quote"},
		{"{“source”: {“url”: “mysql://u:hunter2@db/shop”}}", ":1: the line has a curly quote"},
		{"source:\n  url:\u00a0mysql://u:hunter2@db/shop", ":2: the line has a no-break"},
		{minimal + "  exclude:\n    -\u00a0'tmp_*'", ":4: the line has a no-break"},
		{minimal + "  exclude: \u00a0[tmp]", ":3: the line has a no-break"},
		{minimal + "  exclude: tmp_*\u00a0# scratch", ":3: the line has a no-break"},
		{minimal + "  exclude: tmp\u200b", ":3: the line has a no-break, wide or invisible space"},
		{minimal + "  exclude: [a，b]", ":3: the line has a full-width comma"},
		{"source:\n  url：mysql://u:hunter2@db/shop", ":2: the line has a full-width comma or colon"},
		{"source: &db\n  url: mysql://u:hunter2@db/shop", ":1: the line has a YAML anchor"},
		{minimal + "sink:\n  <<: *db", ":4: the line has a YAML anchor"},
		{minimal + "sink.workerNum: !!int 3", ":3: the line has a YAML anchor, alias or tag"},
		{minimal + "transforms:\n  - mask:\n      a:\n        secret: >hunter2", ":6: not valid YAML"},
		{"source:\n  url: mysql://db:3306/shop?password=a@hunter2", ":2: source.url is not valid: the URL has \"?name=\""},
		{minimal + "sink.url: sqlite:~/shop.db", ":3: sink.url is not valid: the URL's path starts with ~"},
		{minimal + "coordinator.throttleIOPS: 500.000", ":3: coordinator.throttleIOPS must be a size"},
		{minimal + "---\nname: b", ":4: a second YAML document"},
		{strings.Repeat("[", 100_000), "nest at most"},
		{strings.Repeat("- ", 100_000), "nest at most"},
		{strings.Repeat("a: b\n", 10_000), "at most 1000 keys"},
		{"a: &a [x, x]\n" + strings.Repeat("a: &a [*a, *a]\n", 100), ":1: the line has a YAML anchor"},
		{strings.Repeat("? a\n", 10_000), "at most 1000 keys"},
		{"{" + strings.Repeat("a,", 10_000) + "}", "at most 1000 keys"},
		{strings.Repeat("a: b\n", 100), "more problems"},
		{strings.Repeat("#", maxFileSize+1), "at most 256 KiB"},
	} {
		_, err := Load(file(t, c.text), schemes)
		if err == nil || !strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%.100q:\ngot  %v\nwant %s", c.text, err, c.want)
		}
	}
}

func TestAllProblemsComeAtOnceInOrder(t *testing.T) {
	input := file(t, "sink:\n  workerNum: x\n  ur: a\nmode: ful\n"+minimal)
	input.Overrides = flags("sink.onNotEmty=keep")
	_, err := Load(input, schemes)
	invalid, ok := errors.AsType[*Error](err)
	if !ok {
		t.Fatalf("got %v", err)
	}
	var places []string
	for _, problem := range invalid.Problems {
		places = append(places, filepath.Base(problem.Where))
	}
	if got := strings.Join(places, " "); got != "task.yaml:2 task.yaml:3 task.yaml:4 --set" {
		t.Errorf("got %s:\n%v", got, err)
	}

	// Nothing is reported that follows only from a URL that could not be read.
	const types = "\ntypes:\n  tinyint(1): boolean"
	for _, text := range []string{
		minimal + "sink.url: mysql://u:${UNSET}@db2/shop" + types,
		minimal + "sink.url: ${UNSET}" + types,
		minimal + "sink.url: [mysql://a, mysql://b]" + types,
		"source.url: sqlite:a.db\nsink.url: mysql://db2/shop" + types,
		"source.url: ${UNSET}\nsource.start: earliest",
		"source.url: kafak://broker/orders\nsource.start: earliest",
		"source.url: kafka://u:${UNSET}@broker/orders?format=dataworks\nsource.timeZone: UTC",
	} {
		_, err := Load(file(t, "name: n\n"+text), withQueues)
		if invalid, ok := errors.AsType[*Error](err); !ok || len(invalid.Problems) != 1 || !strings.Contains(err.Error(), ".url ") {
			t.Errorf("%q: got %v, want only the URL's problem", text, err)
		}
	}
}

func TestUnreadableFile(t *testing.T) {
	for _, path := range []string{t.TempDir(), filepath.Join(t.TempDir(), "none.yaml")} {
		if _, err := Load(Input{File: path}, schemes); err == nil || !strings.HasPrefix(err.Error(), path+": cannot read") {
			t.Errorf("got %v", err)
		}
	}
}
