#!/usr/bin/env bash
# A container's first process, which the kernel spares any signal that it does not handle.
# The first argument is "-" to pass SIGTERM to all of the job's processes, or empty for its main one alone.
whom=$1
shift
stopping=

set -m
"$@" &
job=$!
set +m
trap 'stopping=1; kill -TERM -- "$whom$job" 2>/dev/null' TERM

# A signal interrupts the wait.
while wait "$job" 2>/dev/null; status=$?; kill -0 "$job" 2>/dev/null; do :; done
while [[ -n $stopping ]] && kill -0 -- "$whom$job" 2>/dev/null; do sleep 0.1; done
exit "$status"
