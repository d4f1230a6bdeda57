#!/usr/bin/env bash
# Brings a map up to date. The first night makes it, and each later night updates it.
#
#   RUNS/2027-01-31     a finished run
#   RUNS/latest         a link to the newest one, which moves only on success
#   RUNS/.nightly/      this script's own: the lock, the list of runs that it made, and an unfinished run
#
# Arguments are passed on to bigtsne. Exit status: bigtsne's, or 75 while an earlier night is still running.
set -euo pipefail

# EDIT: these five. Each can also come from the environment.
INPUT=${INPUT:-/data/atlas.zarr}
RUNS=${RUNS:-/data/runs/atlas}
KEEP=${KEEP:-7}             # finished runs to keep, the newest included
REFIT=${REFIT:-no}          # yes moves every row, starting from the last map
BIGTSNE=${BIGTSNE:-bigtsne} # cron's PATH is short, so give the full path

fail() {
    echo "nightly: $2" >&2
    exit "$1"
}

[[ $KEEP =~ ^[1-9][0-9]*$ ]] || fail 2 "KEEP is '$KEEP'; it must be a whole number of 1 or more"
mkdir -p -- "$RUNS/.nightly"
RUNS=$(realpath -- "$RUNS")
own=$RUNS/.nightly work=$RUNS/.nightly/unfinished latest=$RUNS/latest mark=made-by-nightly

exec 9>>"$own/lock"
flock --nonblock 9 || fail 75 "an earlier night is still running in $RUNS"

command=(run)
if [[ -e $latest || -L $latest ]]; then
    [[ -L $latest && -d $latest ]] || fail 2 "$latest must be a link to a run; mend it or remove it"
    command=(update "$(realpath -- "$latest")")
    [[ $REFIT != yes ]] || command+=(--refit)
fi

# In the background, so that a signal reaches bigtsne at once, and it can checkpoint.
attempt() {
    "$BIGTSNE" "${command[@]}" --out "$work" "$@" -- "$INPUT" &
    local child=$!
    trap 'kill -TERM $child 2>/dev/null' TERM INT HUP USR1
    while status=0; wait $child || status=$?; ((status > 128)) && kill -0 $child 2>/dev/null; do :; done
    trap - TERM INT HUP USR1
}

# An unfinished run resumes. If the input has changed since, bigtsne refuses, and it is begun again.
[[ -d $work ]] && resuming=yes || resuming=no
attempt "$@"
if [[ $status == 2 && $resuming == yes ]]; then
    echo "nightly: the unfinished run cannot resume; starting again" >&2
    rm -rf -- "$own/aside"
    mv -T -- "$work" "$own/aside"
    attempt "$@"
    [[ -d $work ]] || mv -T -- "$own/aside" "$work" # the fault lay elsewhere, as in a missing input
    rm -rf -- "$own/aside"
fi
[[ $status == 0 ]] || fail "$status" "no new map; latest stays as it was"

# A second run on one day is DATE.2.
today=$(date +%F)
name=$today count=1
touch -- "$own/made"
while [[ -e $RUNS/$name || -L $RUNS/$name ]] || grep -qxF "$name" "$own/made"; do name=$today.$((++count)); done
echo "$name" >"$work/$mark"
echo "$name" >>"$own/made"
mv -T -- "$work" "$RUNS/$name"
ln -sfn -- "$name" "$own/latest"
mv -T -- "$own/latest" "$latest"
echo "nightly: $latest is now $name"

# A run is this script's only if it is on the list and bears its own name, so a copy or a renamed run is safe.
kept=0
while read -r old; do
    [[ $old && ! -L $RUNS/$old && $(cat -- "$RUNS/$old/$mark" 2>/dev/null) == "$old" ]] || continue
    if ((++kept > KEEP)); then
        rm -rf -- "$own/deleted"
        mv -T -- "$RUNS/$old" "$own/deleted"
        rm -rf -- "$own/deleted"
    fi
done < <(tac -- "$own/made")
