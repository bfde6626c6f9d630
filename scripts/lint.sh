#!/bin/sh
# Lints the Go code and the shell scripts.
set -eu
cd "$(dirname "$0")/.."
. scripts/paths.sh

golangci-lint run --allow-parallel-runners ./...
shellcheck -x scripts/*.sh .ci/run
