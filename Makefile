.PHONY: build test drills servers lint demo-mysql

# The concurrent core. The race detector needs cgo, which the product does not.
CORE := dispatch pipeline importer task
RACE := $(addprefix ./internal/,$(addsuffix /...,$(CORE)))
REST  = $(filter-out $(shell go list $(RACE)),$(shell go list ./...))

build:
	CGO_ENABLED=0 go build -trimpath -o millrace ./cmd/millrace

# CI=true turns a skip for want of a server into a failure. Tests mostly wait on servers, hence -parallel.
test: servers lint
	CGO_ENABLED=0 go build ./...
	CI=true go test -count=1 -race $(RACE)
	CI=true go test -count=1 -timeout 18m -parallel 4 $(REST)

# Makes each cause of delay for real, and checks the diagnosis. Drills measure time: leave the machine to them.
RUNS ?= 3
FLAVOR ?= mysql
drills: servers
	CI=true go test -tags drills -v -count=$(RUNS) -timeout 0 -run '$(if $(DRILL),TestDrills/^$(DRILL)$$,.)' \
		./internal/drills -flavor $(FLAVOR) $(if $(RECORD),-record)

servers:
	@scripts/install.sh mariadb mysql postgres kafka debezium rocketmq kcat

lint:
	@scripts/install.sh golangci-lint shellcheck checkstyle rocketmq
	go vet ./...
	scripts/lint.sh

demo-mysql: build
	@scripts/install.sh any-server
	@go run ./tools/demo -millrace ./millrace
