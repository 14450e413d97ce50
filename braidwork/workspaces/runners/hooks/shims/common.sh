#!/bin/sh
# The start of every shim. `recording.py` describes the folder.
program=${0##*/} folder=$BRAIDWORK_RECORD

# Leave PATH for good, or a version manager's shim could find this one again.
path=":$PATH:"
case $path in *":${0%/*}:"*) path=${path%%":${0%/*}:"*}:${path#*":${0%/*}:"} ;; esac
path=${path#:}
PATH=${path%:}
[ -n "$folder" ] || exec "$program" "$@"

# Sets $only to the selected tests, if any, and $report to a new file.
begin() {
    only=
    if [ -d "$folder/only" ]; then
        [ -f "$folder/only/$program" ] || exit 0
        only=$(cat "$folder/only/$program")
    fi
    report=$(mktemp "$folder/reports/$program-XXXXXX")
    unset BRAIDWORK_RECORD
}

# Runs a command, copies its output to the report, and sets $status.
copy_output() {
    { status=$({ { "$@" 3>&- 4>&-; echo $? >&3; } | tee "$report" >&4; } 3>&1); } 4>&1
    echo >>"$report" # an empty report would mean that the runner did not finish
}

keep_going() { [ -e "$folder/keep-going" ]; }
