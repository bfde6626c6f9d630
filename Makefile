.PHONY: build dist test binaries test-e2e test-race test-rest matrix soak fuzz drills bench servers lint demo-mysql

export CGO_ENABLED = 0

SERVERS := mariadb mysql postgres pgbouncer etcd kafka debezium rocketmq kcat duckdb iceberg python chromium percona-toolkit seekdb seaweedfs
LINTERS := golangci-lint shellcheck checkstyle rocketmq iceberg python web

# The race detector tests every package whose code or tests start a goroutine. The end-to-end tests need it in the
# binary instead. It takes cgo, which the product does not.
PACKAGES    = $(filter-out millrace/internal/test/e2e,$(shell go list ./...))
CONCURRENT  = $(shell grep -rlE --include='*.go' '^\s*go \w|\.(Go|TryGo|AfterFunc)\b' cmd internal tools)
RACE        = $(filter $(patsubst %/,millrace/%,$(dir $(CONCURRENT))),$(PACKAGES))
TEST_BINARY = millrace-test
RACE_BINARY = millrace-race
# These run many times slower when the detector watches them: SQLite, which is C that was translated to Go, and the parsers that
# Iceberg's library runs at every start. Add no package that uses sync.Map or sync.OnceValue: the linker may give every
# package its copy of that generic code, and the detector then reports races that are none.
UNWATCHED   = $(addprefix modernc.org/,libc mathutil memory sqlite/lib) github.com/goccy github.com/antlr4-go
DETECTOR    = -race $(UNWATCHED:%=-gcflags=%/...=-race=false)

# CI=true turns a skip for want of a server into a failure. The lint has run vet.
TEST = CI=true MILLRACE=$(CURDIR)/$(TEST_BINARY) go test -count=1 -vet=off
E2E  = MILLRACE_RACE=$(CURDIR)/$(RACE_BINARY) $(TEST) ./internal/test/e2e
# For the time limit, each end-to-end test gets one of its flavors and sinks, which SEED chooses. ROTATE=false runs them all.
ROTATE ?= true
SEED   ?= 1

build:
	go build -trimpath -o millrace ./cmd/millrace

# Archives for each platform, in dist/. VERSION defaults to git's name for the commit.
dist:
	scripts/dist.sh $(VERSION)

# It compiles while it downloads, and runs two jobs at a time, so that one computes while the other waits.
test:
	go build ./... & scripts/install.sh $(SERVERS) $(LINTERS) cc && wait $$!
	$(MAKE) -j2 lint binaries
	scripts/in-memory.sh $(MAKE) -j2 -k test-e2e test-race test-rest

binaries:
	@scripts/install.sh cc
	go build -ldflags=-w -o $(TEST_BINARY) ./cmd/millrace
	CGO_ENABLED=1 go build $(DETECTOR) -ldflags=-w -o $(RACE_BINARY) ./cmd/millrace

# These tests mostly wait, so it takes several to keep a core busy.
test-e2e: binaries
	$(E2E) -timeout 60m -parallel 8 -seed $(SEED) -rotate=$(ROTATE)

test-race: binaries
	CGO_ENABLED=1 $(TEST) $(DETECTOR) -timeout 20m -parallel 4 $(RACE)

test-rest: binaries
	$(TEST) -timeout 20m -parallel 4 $(filter-out $(RACE),$(PACKAGES))

# The cases and a crash test on other versions of MySQL and PostgreSQL, and on three Kafka brokers. ON picks some, such as mysql-8.0.
matrix:
	scripts/matrix.sh $(ON)

# Every scenario on every route, the waits for silence, a heavier load, more kills, and long generated histories.
soak: servers binaries
	$(E2E) -timeout 0 -parallel 4 -seed $(SEED) -all -pause 3ms -kills 24 -histories 5 -rounds 30

# Makes each cause of delay for real, and checks the diagnosis. Drills measure time: leave the machine to them.
RUNS ?= 3
FLAVOR ?= mysql
drills: servers
	CI=true go test -tags drills -v -count=$(RUNS) -timeout 0 -run '$(if $(DRILL),TestDrills/^$(DRILL)$$,.)' \
		./internal/test/drills -flavor $(FLAVOR) $(if $(RECORD),-record)

# Races millrace against its peers; WORK picks tests of internal/test/bench. Leave the machine to it.
bench: build
	@scripts/install.sh mysql mariadb postgres kafka debezium iceberg-connect python sysbench mydumper pgloader pgcopydb seekdb
	CI=true go test -tags bench -v -count=1 -timeout 0 -run '$(WORK)' ./internal/test/bench -runs $(RUNS)
	CI=true go test -run '^$$' -bench Rows -count=$(RUNS) ./internal/connector/mysql/binlog

# Runs every fuzz target in turn, guided by coverage. Go takes only one at a time.
FUZZTIME ?= 30s
FUZZ ?= ./internal
fuzz:
	@grep -rHo --include='*_test.go' '^func Fuzz[A-Za-z0-9]*' $(FUZZ) | while IFS=': ' read -r file _ target; do \
		echo "$$target in $${file%/*}"; go test -run '^$$' -fuzz "^$$target\$$" -fuzztime $(FUZZTIME) "$${file%/*}" || exit; done

servers:
	@scripts/install.sh $(SERVERS)

lint:
	@scripts/install.sh $(LINTERS)
	go vet ./...
	scripts/lint.sh

demo-mysql: build
	@scripts/install.sh any-server
	@go run ./tools/demo -millrace ./millrace
