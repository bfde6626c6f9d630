#!/bin/sh
# Installs each named tool unless it is there: mariadb, mysql, postgres, pgbouncer, any-server, etcd, kafka, debezium,
# rocketmq, kcat, duckdb, python, chromium, web, cc, golangci-lint, checkstyle, shellcheck, sysbench, mydumper, pgloader,
# iceberg, iceberg-connect, pgcopydb, percona-toolkit, seekdb, seaweedfs, and a version such as mysql-8.0 or postgres-17.
set -eu
cd "$(dirname "$0")/.."
. scripts/paths.sh

dependency_plugin=org.apache.maven.plugins:maven-dependency-plugin:3.8.1
mysql_prefix=${MYSQL_PREFIX:-$cache/mysql-8.4}

have() { command -v "$1" >/dev/null; }

fail() {
	printf '%s\n  fix: %s\n' "$1" "$2" >&2
	exit 1
}

as_root() {
	if [ "$(id -u)" = 0 ]; then
		"$@"
	else
		have sudo || fail "fetching a Debian package takes root, and there is no sudo" "have root install the package named above"
		sudo "$@"
	fi
}

debian_package() {
	have apt-get || fail "the Debian package $1 is missing, and there is no apt-get" "install its programs, and put them on PATH"
	echo "installing $1" >&2
	as_root apt-get update -qq
	as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends "$1" >/dev/null
}

# from_debian PROGRAM PACKAGE
from_debian() { have "$1" || debian_package "$2"; }

# unpack_from_debian PROGRAM PACKAGE FOLDER only unpacks the package, since installing it would start a service.
unpack_from_debian() {
	if have "$1" || have "$cache/$1/usr/$3/$1"; then
		return
	fi
	have apt-get || fail "$1 is missing, and there is no apt-get to fetch it" "install $1, and put it on PATH"
	echo "installing $2 in $cache/$1" >&2
	as_root apt-get update -qq
	mkdir -p "$cache/$1"
	(cd "$cache/$1" && apt-get download -qq "$2" && dpkg-deb -x "$2"_*.deb . && rm "$2"_*.deb)
}

# Unpacking brings none of the libraries that the program needs, and their packages' names change with Debian's release.
pgbouncer_from_debian() {
	unpack_from_debian pgbouncer pgbouncer sbin
	if have pgbouncer || "$cache/pgbouncer/usr/sbin/pgbouncer" --version >/dev/null 2>&1; then
		return
	fi
	for library in $(apt-cache depends pgbouncer | awk '$1 == "Depends:" && $2 ~ /^lib(event|c-?ares)/ { print $2 }'); do
		debian_package "$library"
	done
}

mysql_from_conda() {
	have "$mysql_prefix/bin/mysqld" && return
	have micromamba || fail "MySQL 8.4 is not in $mysql_prefix, and there is no micromamba to install it" \
		"install micromamba, or set MYSQL_PREFIX to a folder that holds MySQL 8.4's bin/mysqld"
	echo "installing MySQL 8.4 in $mysql_prefix" >&2
	micromamba create -y -q -p "$mysql_prefix" -c conda-forge mysql-server=8.4 mysql-client=8.4
}

# from_maven NAME fetches the jars of scripts/maven/NAME.xml. A copy of that file beside them says that they are current.
from_maven() {
	from_debian javac default-jdk-headless
	pom=scripts/maven/$1.xml
	jars=$cache/jars/$1
	cmp -s "$pom" "$jars/pom.xml" && return
	from_debian mvn maven
	echo "installing $1 in $jars" >&2
	mkdir -p "$cache/jars"
	scratch=$(mktemp -d "$jars.XXXXXX")
	if ! mvn -B -q -f "$pom" "$dependency_plugin:copy-dependencies" -DincludeScope=runtime -Dmdep.prependGroupId \
		-DoutputDirectory="$scratch" -DmarkersDirectory="$scratch" >&2; then
		rm -rf "$scratch"
		fail "Maven could not fetch the jars of $pom" "check that Maven reaches Maven Central, or a mirror in its settings"
	fi
	cp "$pom" "$scratch/pom.xml"
	rm -rf "$jars"
	mv "$scratch" "$jars"
}

# from_conda FOLDER PROGRAM PACKAGE
from_conda() {
	have "$1/bin/$2" && return
	have micromamba || fail "$2 is not in $1, and there is no micromamba to install it" "install micromamba"
	echo "installing $3 in $1" >&2
	micromamba create -y -q -p "$1" -c conda-forge "$3"
}

# OceanBase's makers publish their single-node engine inside a Python package.
seekdb_from_pypi() {
	from_debian ip iproute2
	have "$cache/seekdb/pylibseekdb/seekdb" && return
	python_packages
	echo "installing seekdb in $cache/seekdb" >&2
	"$cache/python/bin/pip" install -q --disable-pip-version-check --no-deps --target "$cache/seekdb" pylibseekdb==1.4.0.post1
}

# A copy of the list beside the packages says that they are current.
python_packages() {
	cmp -s scripts/python.txt "$cache/python/python.txt" && return
	# Debian's python3 comes without the module that makes a virtual environment.
	python3 -c 'import ensurepip' 2>/dev/null || debian_package python3-venv
	echo "installing Python packages in $cache/python" >&2
	python3 -m venv --clear "$cache/python"
	"$cache/python/bin/pip" install -q --disable-pip-version-check -r scripts/python.txt
	cp scripts/python.txt "$cache/python/python.txt"
}

# A copy of the list beside the packages says that they are current.
web_checkers() {
	from_debian npm npm
	cmp -s scripts/web/package.json "$cache/web/installed.json" && return
	echo "installing the console's checkers in $cache/web" >&2
	mkdir -p "$cache/web"
	cp scripts/web/package.json "$cache/web/package.json"
	npm install --prefix "$cache/web" --loglevel=error --no-audit --no-fund --no-package-lock --ignore-scripts >&2
	cp scripts/web/package.json "$cache/web/installed.json"
}

# A ready build saves minutes of compiling.
linter() {
	have "$lint_prefix/bin/golangci-lint" && return
	echo "installing golangci-lint $lint_version in $lint_prefix" >&2
	if have micromamba; then
		micromamba create -y -q -p "$lint_prefix" -c conda-forge "golangci-lint=$lint_version"
	else
		GOBIN=$lint_prefix/bin go install "github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v$lint_version"
	fi
}

any_server() {
	if have mariadbd || have "$mysql_prefix/bin/mysqld"; then
		return
	elif have apt-get; then
		from_debian mariadbd mariadb-server
	else
		mysql_from_conda
	fi
}

for tool; do
	case $tool in
	mariadb) from_debian mariadbd mariadb-server ;;
	mysql) mysql_from_conda ;;
	any-server) any_server ;;
	kafka | debezium | rocketmq | iceberg | iceberg-connect) from_maven "$tool" ;;
	postgres) have initdb || from_debian pg_ctlcluster postgresql ;;
	cc) from_debian cc build-essential ;;
	etcd) unpack_from_debian etcd etcd-server bin ;;
	pgbouncer) pgbouncer_from_debian ;;
	kcat | sysbench | mydumper | pgloader | pgcopydb) from_debian "$tool" "$tool" ;;
	percona-toolkit) from_debian pt-online-schema-change percona-toolkit ;;
	duckdb) from_conda "$cache/duckdb" duckdb duckdb-cli ;;
	seaweedfs) from_conda "$cache/seaweedfs" weed seaweedfs=4.18 ;;
	mysql-5.7) from_conda "$cache/$tool" mysqld mysql=5.7 ;;
	mysql-*) from_conda "$cache/$tool" mysqld "mysql-server=${tool#*-}" ;;
	postgres-*) from_conda "$other_postgres/$tool" initdb "postgresql=${tool#*-}" ;;
	seekdb) seekdb_from_pypi ;;
	python) python_packages ;;
	chromium) from_debian chromium chromium ;;
	web) web_checkers ;;
	golangci-lint) linter ;;
	checkstyle) from_debian checkstyle checkstyle ;;
	shellcheck) from_debian shellcheck shellcheck ;;
	*) fail "unknown tool $tool" "name one of those at the top of $0" ;;
	esac
done
