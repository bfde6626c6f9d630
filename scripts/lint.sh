#!/bin/sh
# Lints the Go code, the shell scripts, and the Java that launches a test server.
set -eu
cd "$(dirname "$0")/.."
. scripts/paths.sh

golangci-lint run --allow-parallel-runners ./...
shellcheck -x scripts/*.sh .ci/run

checkstyle -c scripts/checkstyle.xml internal/testserver/*.java
classes=$(mktemp -d)
trap 'rm -rf "$classes"' EXIT
# The warnings that are off are about the server's jars.
javac -Xlint:all,-path,-classfile -Werror -proc:none -cp "$cache/jars/rocketmq/*" -d "$classes" internal/testserver/*.java
