"""Run the command and watch it from outside: time, peak memory of all its processes, and peak disk."""

import argparse
import contextlib
import itertools
import json
import os
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import psutil

COMMAND = [sys.executable, "-m", "bigtsne"]


def disk_use(folder: Path) -> tuple[int, int]:
    """(bytes, files and folders), counting hard links once."""
    blocks = {}
    for parent, folders, files in os.walk(folder):
        for name in folders + files:
            with contextlib.suppress(OSError):
                found = os.stat(os.path.join(parent, name))
                blocks[found.st_ino] = found.st_blocks
    return 512 * sum(blocks.values()), len(blocks)


def measured(data: Path, out: Path, *flags: object, watch_disk: bool = True) -> dict:
    """Each process's own high-water mark is exact, so their sum is never under the true peak."""
    peaks: dict[int, int] = {}
    disk, ended, begun = [(0, 0)], threading.Event(), time.perf_counter()
    job = subprocess.Popen([*COMMAND, "run", str(data), "--out", str(out), "--quiet", *map(str, flags)])

    def watch() -> None:
        pause = 0.05
        while not ended.wait(pause):
            looked = time.perf_counter()
            with contextlib.suppress(psutil.Error, OSError, IndexError):
                for process in [job, *(psutil.Process(job.pid).children() if "--workers" in flags else [])]:
                    peaks[process.pid] = 1024 * int(
                        Path(f"/proc/{process.pid}/status").read_text().split("VmHWM:")[1].split()[0]
                    )
            if watch_disk:
                disk.append(disk_use(out))
            pause = max(0.05, 50 * (time.perf_counter() - looked))

    threading.Thread(target=watch, daemon=True).start()
    code = job.wait()
    seconds = time.perf_counter() - begun
    ended.set()
    if code:
        raise SystemExit(f"bigtsne ended with status {code}")
    status = json.loads(subprocess.check_output([*COMMAND, "status", str(out), "--json"]))
    disk_bytes, files = map(max, zip(*disk, disk_use(out), strict=True))
    return {**status, "seconds": seconds, "peak_bytes": sum(peaks.values()), "disk_bytes": disk_bytes, "files": files}


def command(*words: object) -> tuple[float, float]:
    """(seconds, peak GiB) of one whole command. Its own process starts it, so that this one's memory is not counted."""
    timer = "import resource as r, subprocess as s, sys; s.run(sys.argv[1:], check=True, stdout=s.DEVNULL)"
    timer += "; print(r.getrusage(r.RUSAGE_CHILDREN).ru_maxrss)"
    begun = time.perf_counter()
    peak = subprocess.check_output([sys.executable, "-S", "-c", timer, *COMMAND, *map(str, words)])
    return time.perf_counter() - begun, int(peak) / 2**20


def timed(work: Callable[[], Any]) -> tuple[float, Any]:
    begun = time.perf_counter()
    result = work()
    return time.perf_counter() - begun, result


def choose(benchmarks: dict[str, Callable[[argparse.Namespace], None]], description: str | None) -> None:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("names", nargs="+", choices=benchmarks)
    parser.add_argument("--python", default=sys.executable, help="of the environment that holds the peers")
    parser.add_argument("--samples", type=Path, help="the folder of association1000.mat and the like")
    args = parser.parse_args()
    for name in args.names:
        print(f"## {name}", flush=True)
        benchmarks[name](args)


def split_arguments(parser: argparse.ArgumentParser) -> tuple[argparse.Namespace, list[str]]:
    """A script's own arguments, and those after `--`, which are for `bigtsne run`."""
    words = sys.argv[1:]
    at = words.index("--") if "--" in words else len(words)
    return parser.parse_args(words[:at]), words[at + 1 :]


def table(header: list[str], rows: Iterable[list[object]]) -> None:
    for row in itertools.chain([header, ["---"] * len(header)], rows):
        print("| " + " | ".join(map(str, row)) + " |", flush=True)
