#!/bin/sh
# Lints the Go code, the console, the shell scripts, the Python that drives outside SDKs, and the Java that launches
# a test server or reads Iceberg.
set -eu
cd "$(dirname "$0")/.."
. scripts/paths.sh

# Cached findings name their files by full path, and a //nolint comment is looked up there. So checkouts cannot share a cache.
GOLANGCI_LINT_CACHE=$cache/lint/$(pwd | cksum | cut -d' ' -f1) golangci-lint run --allow-parallel-runners ./...
shellcheck -x scripts/*.sh .ci/run
"$cache/python/bin/ruff" check --no-cache internal
find internal -name '*.py' -not -path 'internal/test/e2e/*' -exec "$cache/python/bin/mypy" --strict --ignore-missing-imports --follow-imports=skip --cache-dir=/dev/null {} +

web=$cache/web/node_modules
(cd internal/server/console && "$web/.bin/biome" check --error-on-warnings .)
"$web/.bin/tsc" --allowJs --checkJs --strict --noUncheckedIndexedAccess --noEmit --target es2024 --module preserve \
	--allowUmdGlobalAccess "$web/uplot/dist/uPlot.d.ts" internal/server/console/api.d.ts internal/server/console/static/js/main.js
for file in LICENSE dist/uPlot.iife.min.js dist/uPlot.min.css; do
	cmp "$web/uplot/$file" "internal/server/console/static/third-party/uplot/${file#dist/}"
done

checkstyle -c scripts/checkstyle.xml internal/test/testserver/*.java
classes=$(mktemp -d)
trap 'rm -rf "$classes"' EXIT
# The warnings that are off are about the server's jars.
javac -Xlint:all,-path,-classfile -Werror -proc:none -cp "$cache/jars/rocketmq/*:$cache/jars/iceberg/*" -d "$classes" internal/test/testserver/*.java
