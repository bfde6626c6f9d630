#!/bin/sh
# Runs the cases and a crash test on other versions of the servers. Name some, such as mysql-8.0, to run only those.
set -eu
cd "$(dirname "$0")/.."
. scripts/paths.sh

[ $# -gt 0 ] || set -- mysql-5.7 mysql-8.0 mysql-9.6 postgres-13 postgres-17 postgres-18 kafka
scripts/install.sh mysql mariadb postgres "$@"
export CI=true

e2e() { go test -count=1 -vet=off -timeout 30m -parallel 8 ./internal/test/e2e "$@"; }

failed=
for server; do
	echo "$server"
	case $server in
	mysql-*) MYSQL_PREFIX=$cache/$server e2e -flavor mysql -run '^(TestCases|TestKillsUnderLoad|TestSinkWithFewPrivileges)$' ;;
	postgres-*)
		POSTGRES_PREFIX=$other_postgres/$server e2e -flavor mysql -run \
			'^Test(CasesIntoPostgres|KillsIntoPostgres|PostgresSource(Types|KeepsToastedValues|FollowsDDL|FollowsPartitions)|PgbenchUnderKills|PostgresMovesWhole|JobUpgradePostgres)$'
		;;
	kafka) e2e -all -run '^TestKafkaLosesALeader$' ;;
	esac || failed="$failed $server"
done
[ -z "$failed" ] || {
	echo "failed on:$failed" >&2
	exit 1
}
