"""Job scripts. A user's text reaches the shell only quoted, and a directive only as one line."""

import math
import re
import shlex
from collections.abc import Sequence
from typing import NamedTuple

from bigtsne.errors import InputError

SHORT = {"-A": "account", "-J": "job-name", "-N": "nodes", "-c": "cpus-per-task", "-n": "ntasks", "-o": "output"}
SHORT |= {"-p": "partition", "-t": "time"}
# sbatch refuses two of one family.
FAMILY = {"mem-per-cpu": "mem", "mem-per-gpu": "mem", "cpus-per-gpu": "cpus-per-task", "no-requeue": "requeue"}
WARNING = 90  # seconds before the wall time at which a job is told to stop


class Shape(NamedTuple):
    """What one job asks for."""

    cores: int
    memory: float
    seconds: float
    partition: str | None
    account: str | None
    directives: Sequence[str]


def _families(directive: str) -> set[str]:
    try:
        words = shlex.split(directive)
    except ValueError:
        words = []
    if not words or not words[0].startswith("-") or not directive.isprintable():
        raise InputError(f"the directive {directive!r} must be one line of sbatch's options, such as --qos=long")
    names = (word[2:].partition("=")[0] if word.startswith("--") else SHORT.get(word[:2], "") for word in words)
    return {FAMILY.get(name, name) for name in names}


def _named(option: str, value: str | None) -> list[str]:
    if value is not None and not re.fullmatch(r"[\w.,:@+/-]+", value):
        raise InputError(f"--{option} is {value!r}, which SLURM would not read as a name")
    return [f"--{option}={value}"] if value else []


def directives(name: str, shape: Shape, requeues: bool) -> list[str]:
    """Ours, less those that the user's replace, and then the user's."""
    minutes = max(math.ceil(shape.seconds / 60), 1)
    ours = [
        f"--job-name=bigtsne-{name}",
        f"--output={name}-%j.log",
        "--open-mode=append",
        "--nodes=1",
        "--ntasks=1",
        f"--cpus-per-task={shape.cores}",
        f"--mem={math.ceil(shape.memory / 2**20)}M",
        f"--time={minutes // 60}:{minutes % 60:02}:00",
        *_named("partition", shape.partition),
        *_named("account", shape.account),
        *(["--requeue", f"--signal=B:USR1@{min(WARNING, 20 * minutes)}"] if requeues else ["--no-requeue"]),
    ]
    theirs = [directive.strip().removeprefix("#SBATCH").strip() for directive in shape.directives]
    taken = set().union(*map(_families, theirs))
    return [directive for directive in ours if not _families(directive) & taken] + theirs


def script(name: str, shape: Shape, folder: str, command: Sequence[str], requeues: bool = True) -> str:
    lines = [f"#SBATCH {directive}" for directive in directives(name, shape, requeues)]
    return "\n".join(["#!/bin/bash", *lines, f"cd -- {shlex.quote(folder)} || exit", f"exec {shlex.join(command)}", ""])
