"""What a job script runs: `python -m bigtsne.cluster.slurm.keeper RUN COMMAND...`.

It passes SLURM's signals on to the command, requeues the job if that paused, and records why if it failed.
"""

import contextlib
import getpass
import os
import signal
import subprocess
import sys
import zlib

from bigtsne.cluster.slurm import commands
from bigtsne.errors import PAUSED, BigTSNEError
from bigtsne.store import lease
from bigtsne.store.objects import Objects, open_objects
from bigtsne.store.records import METADATA, find_record, write_record
from bigtsne.store.run import KEEPER, WORK

MOST_STALLS = 3  # starts in a row that stored nothing new


def workers_name(job: str) -> str:
    return f"bigtsne-worker-of-{job}"


def _progress(objects: Objects) -> int:
    """Changes with every part and checkpoint. Each start makes its own copy of a sequential input, which is none."""
    keys = (key for key in objects.keys(WORK) if key.endswith(METADATA) and not key.startswith(f"{WORK}/input-"))
    return zlib.crc32(" ".join(keys).encode())


def _watch(command: list[str]) -> tuple[int, str]:
    """(exit status, the last line of its log). The status is PAUSED too if it was stopped before it could listen."""
    asked: list[int] = []
    children: list[subprocess.Popen[str]] = []

    def pass_on(*_: object) -> None:
        asked.append(1)
        for child in children:
            child.terminate()

    for number in (signal.SIGUSR1, signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, pass_on)
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, errors="replace") as child:
        children.append(child)
        if asked:
            child.terminate()
        last = ""
        for line in child.stderr or ():
            last = line.strip() or last
            with contextlib.suppress(OSError):
                print(line, end="", file=sys.stderr, flush=True)
    return PAUSED if child.returncode in (-signal.SIGTERM, -signal.SIGUSR1) else child.returncode, last


def _was_cancelled(job: str) -> bool:
    """scancel, pre-emption and the wall time all send SIGTERM. Only a cancelled job must stay ended."""
    found = commands.show("job", job)
    preempted = found.get("PreemptTime", "None") != "None"
    return not (found["JobState"] == "RUNNING" or preempted or found.get("Reason") == "TimeLimit")


def _dismiss_workers(job: str) -> None:
    with contextlib.suppress(BigTSNEError):
        commands.call("scancel", f"--name={workers_name(job)}", f"--user={getpass.getuser()}")


def keep(objects: Objects, job: str, command: list[str]) -> int:
    past, progress = find_record(objects, KEEPER) or {}, _progress(objects)
    again = past.get("job") == job
    stalls = past["stalls"] + 1 if again and past["progress"] == progress else 0
    record = {"job": job, "progress": progress, "stalls": stalls, "starts": past["starts"] + 1 if again else 1}

    def fail(status: int, reason: str) -> int:
        print(f"job {job} stops: {reason}", file=sys.stderr)
        write_record(objects, KEEPER, {**record, "error": reason, "lease": lease.latest(objects)[0]})
        return status

    if stalls >= MOST_STALLS:
        return fail(1, f"{stalls} starts in a row made no progress; submit it again with a longer --time-limit")
    write_record(objects, KEEPER, record)
    _dismiss_workers(job)  # of a start whose node died
    status, last = _watch(command)
    _dismiss_workers(job)
    if status < 0:
        hint = ", as when memory runs out; submit it again with more --memory" if status == -signal.SIGKILL else ""
        return fail(1, f"it was killed by {signal.Signals(-status).name}{hint}")
    if status != PAUSED:
        return fail(status, last.removeprefix("Error: ")) if status else 0
    try:
        if not _was_cancelled(job):
            print(f"requeuing job {job}", file=sys.stderr, flush=True)
            commands.call("scontrol", "requeue", job)
    except BigTSNEError as error:
        return fail(PAUSED, f"it paused, and could not requeue itself ({error}); submit it again")
    return PAUSED


if __name__ == "__main__":
    sys.exit(keep(open_objects(sys.argv[1]), os.environ["SLURM_JOB_ID"], sys.argv[2:]))
