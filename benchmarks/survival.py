"""Break runs on purpose, and demand the bytes of an unbroken one.

    python survival.py kill X.npy FOLDER --kills 100 --workers 2 [-- RUN OPTIONS]
    python survival.py cut X.npy FOLDER --seconds 20 [-- RUN OPTIONS]        as root

`cut` works inside network namespaces of its own, which reach nothing outside.
"""

import argparse
import contextlib
import os
import random
import shutil
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

import psutil

import bigtsne
from bigtsne.store.run import STAGES
from measure import COMMAND, split_arguments


def can_unshare() -> bool:
    tools = all(map(shutil.which, ("unshare", "ip")))
    return tools and subprocess.run(["unshare", "--net", "--mount", "true"], capture_output=True).returncode == 0


@contextlib.contextmanager
def running(command: Sequence[object], **how) -> Iterator[subprocess.Popen]:
    with subprocess.Popen(list(map(str, command)), **{"stderr": subprocess.DEVNULL, "text": True, **how}) as process:
        try:
            yield process
        finally:
            process.kill()


def worker_command(scheduler: str, host: str) -> list[str]:
    place = ["--host", host, "--no-dashboard", "--dashboard-address", f"{host}:0"]
    return [sys.executable, "-m", "distributed.cli.dask_worker", scheduler, "--nthreads", "1", "--no-nanny", *place]


def _unbroken(data: Path, folder: Path, flags: Sequence[str]) -> bigtsne.Run:
    subprocess.run([*COMMAND, "run", data, "--out", folder / "unbroken", "--quiet", *flags], check=True)
    return bigtsne.open(folder / "unbroken")


def _compare(out: Path, expected: bigtsne.Run) -> None:
    if bigtsne.open(out).embedding.tobytes() != expected.embedding.tobytes():
        raise AssertionError(f"{out} differs from the unbroken run")


def _await_stage(job: subprocess.Popen, stage: str) -> bool:
    """Read the job's progress until it is in this stage or a later one."""
    return any(line.split(":")[0] in STAGES[STAGES.index(stage) :] for line in job.stderr)


def kill_at_random(data: Path, folder: Path, kills: int, workers: int, flags: Sequence[str], seed: int = 0) -> Counter:
    """Each run is killed at a random moment of each stage in turn, then finished and compared. Counts the kills."""
    expected, out, rng, tally = _unbroken(data, folder, flags), folder / "broken", random.Random(seed), Counter()
    lengths = {stage["name"]: stage["seconds"] for stage in expected.status["stages"]}
    command = [*COMMAND, "run", data, "--out", out, "--checkpoint-every", "0.1s", *flags]
    command += ["--workers", str(workers)] if workers else []
    while tally.total() < kills:
        stages, finished = list(STAGES[: kills - tally.total()]), False
        while not finished:
            with running(command, stderr=subprocess.PIPE, stdout=subprocess.DEVNULL) as job:
                while stages and _await_stage(job, stage := stages.pop(0)):
                    time.sleep(rng.random() * lengths[stage] * 0.8)
                    if job.poll() is not None:
                        break
                    with contextlib.suppress(psutil.NoSuchProcess):
                        children = psutil.Process(job.pid).children()
                        victim = rng.choice(children) if children and rng.random() < 0.7 else job
                        victim.kill()
                        tally[stage, "driver" if victim is job else "worker"] += 1
                        if victim is job:
                            break
                errors = job.communicate(timeout=600)[1]
                if job.returncode not in (0, -9):
                    raise AssertionError(errors)
                finished = job.returncode == 0
        _compare(out, expected)
        shutil.rmtree(out)
    return tally


def _ip(*lines: str) -> None:
    for line in lines:
        subprocess.run(["ip", *line.split()], check=True)


def cut_off_a_worker(data: Path, folder: Path, seconds: float, flags: Sequence[str]) -> None:
    """The driver, the scheduler and two workers are four hosts. One worker loses its link in mid-task."""
    from distributed import Client

    expected, scheduler = _unbroken(data, folder, flags), "tcp://192.0.2.2:8786"
    subprocess.run(["mount", "-t", "tmpfs", "none", "/run"], check=True)
    _ip("link set lo up", "link add hub type bridge", "addr add 192.0.2.1/24 dev hub", "link set hub up")
    for n in (2, 3, 4):
        _ip(
            f"netns add host{n}",
            f"link add link{n} type veth peer name eth0 netns host{n}",
            f"link set link{n} master hub up",
        )
        _ip(
            f"-n host{n} addr add 192.0.2.{n}/24 dev eth0", f"-n host{n} link set eth0 up", f"-n host{n} link set lo up"
        )
    os.environ["DASK_DISTRIBUTED__COMM__TIMEOUTS__TCP"] = "12s"  # a longer cut makes the scheduler drop the worker
    serve = [sys.executable, "-m", "distributed.cli.dask_scheduler", "--host", "192.0.2.2", "--no-dashboard"]
    with contextlib.ExitStack() as stack:
        for n, command in enumerate([serve, *(worker_command(scheduler, f"192.0.2.{n}") for n in (3, 4))], 2):
            stack.enter_context(running(["ip", "netns", "exec", f"host{n}", *command]))
        client = stack.enter_context(Client(scheduler, timeout=60))
        client.wait_for_workers(2, 60)
        command = [*COMMAND, "run", data, "--out", folder / "cut", "--scheduler", scheduler, *flags]
        job = stack.enter_context(running(command, stderr=subprocess.PIPE, stdout=subprocess.DEVNULL))
        _await_stage(job, "neighbors")
        while not (busy := [address for address, tasks in client.processing().items() if tasks]):
            if job.poll() is not None:
                raise AssertionError("the run ended before a worker could be cut off")
        link = "link" + busy[0].split(":")[1].split(".")[-1]
        _ip(f"link set {link} down")
        time.sleep(seconds)
        _ip(f"link set {link} up")
        errors = job.communicate(timeout=200)[1]
        if job.returncode:
            raise AssertionError(errors)
        _compare(folder / "cut", expected)
        print(f"same bytes after a cut of {seconds:g} s; {len(client.nthreads())} of 2 workers are left")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("test", choices=["kill", "cut"])
    parser.add_argument("data", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--kills", type=int, default=100)
    parser.add_argument("--workers", type=int, default=0)
    parser.add_argument("--seconds", type=float, default=20)
    args, flags = split_arguments(parser)
    if args.test == "kill":
        tally = kill_at_random(args.data, args.folder, args.kills, args.workers, flags)
        print(
            f"same bytes after {tally.total()} kills:", *(f"{n} {' '.join(key)}," for key, n in sorted(tally.items()))
        )
    elif os.environ.get("UNSHARED_BY") != str(os.getpid()):
        variables = {**os.environ, "UNSHARED_BY": str(os.getpid())}
        os.execvpe("unshare", ["unshare", "--net", "--mount", sys.executable, *sys.argv], variables)
    else:
        cut_off_a_worker(args.data, args.folder, args.seconds, flags)
