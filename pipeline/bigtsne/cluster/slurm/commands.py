"""SLURM's own programs. No shell comes between."""

import getpass
import os
import re
import subprocess
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from bigtsne.errors import BigTSNEError, InputError

KEPT_VARIABLES = ("SLURM_CONF", "SLURM_CONF_SERVER", "SLURM_CLUSTERS", "SLURM_JWT")


def call(*command: str, folder: Path | None = None) -> str:
    """A job that submits another must not pass on its own allocation, such as SLURM_MEM_PER_NODE."""
    variables = {name: v for name, v in os.environ.items() if not name.startswith("SLURM_") or name in KEPT_VARIABLES}
    try:
        done = subprocess.run(command, capture_output=True, text=True, cwd=folder, env=variables, check=False)
    except FileNotFoundError:
        raise InputError(f"{command[0]} is not on the PATH; submit from a machine of the SLURM cluster") from None
    if done.returncode:
        raise BigTSNEError(f"{command[0]} failed: {' '.join(done.stderr.split())}")
    return done.stdout


def sbatch(script: Path, *flags: str) -> str:
    """The job's id. It starts in the script's folder, so that no path has to pass through a directive."""
    return call("sbatch", "--parsable", *flags, script.name, folder=script.parent).strip().split(";")[0]


def in_queue(ids: Iterable[str]) -> set[str]:
    """Those of these jobs that wait or run."""
    return set(ids) & set(call("squeue", "--noheader", "--all", "--format=%A", f"--user={getpass.getuser()}").split())


def show(kind: str, name: str) -> dict[str, str]:
    """The first value of each field: those that users write, such as paths, come last."""
    return dict(reversed(re.findall(r"(\w+)=(\S*)", call("scontrol", "--oneliner", "show", kind, name))))


class Limits(NamedTuple):
    """The most that one job can have."""

    cores: float = 64
    memory: float = float("inf")
    seconds: float = float("inf")


def limits(partition: str | None) -> Limits:
    """Of the partition's node with the most memory. Where SLURM does not say, there are none but a usual size."""
    try:
        listed = call("sinfo", "--noheader", "--exact", "--format=%P %c %m %l")
    except BigTSNEError:
        return Limits()
    found = []
    for name, cores, megabytes, time in map(str.split, listed.splitlines()):
        if name.rstrip("*") in partition.split(",") if partition else name.endswith("*"):
            pieces = zip(reversed(re.findall(r"\d+", time)), (1, 60, 3600, 86400), strict=False)
            seconds = sum(int(count) * unit for count, unit in pieces) or float("inf")
            found.append(Limits(int(cores.rstrip("+")), (int(megabytes.rstrip("+")) << 20) * 0.95, seconds))
    return max(found, key=lambda one: one.memory, default=Limits())
