#!/bin/sh
# Runs a command with its temporary files in memory, if the machine has room there. The tests' servers write and delete
# gigabytes, which costs the kernel much more on a disk.
set -eu

needed_kib=$((12 * 1024 * 1024))
# A noexec mount will not do, since Go runs its test binaries from the temporary folder.
free_kib=$(findmnt --noheadings --options nonoexec --output AVAIL --bytes /dev/shm 2>/dev/null | awk 'END { printf "%d", $1 / 1024 }')
[ "$free_kib" -ge "$needed_kib" ] || exec "$@"

TMPDIR=$(mktemp -d /dev/shm/XXXX)
export TMPDIR
trap 'rm -rf "$TMPDIR"' EXIT
trap 'exit 130' INT TERM
# PostgreSQL runs as another user.
chmod 1777 "$TMPDIR"
"$@"
