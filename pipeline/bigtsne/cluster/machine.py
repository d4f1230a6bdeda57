"""What this process may use of its machine."""

import contextlib
import ctypes
import math
import os
from collections.abc import Iterator
from pathlib import Path

import psutil

PROCESS_BYTES = 280 << 20  # an interpreter with numba, Dask and the compiled kernels
WORKER_SHARE = 0.85  # of a Dask worker's limit that a run may use: its nanny kills it at 0.95


def _cgroup_values(*names: str) -> Iterator[str]:
    """The named limits of this process's cgroups, v1 or v2, and of those above them."""
    with contextlib.suppress(OSError):
        for line in Path("/proc/self/cgroup").read_text().splitlines():
            _, controller, path = line.split(":", 2)
            for folder in (Path(path), *Path(path).parents):
                with contextlib.suppress(OSError):
                    base = Path("/sys/fs/cgroup", controller, *folder.parts[1:])
                    yield " ".join((base / name).read_text().strip() for name in names)


def allowed_cores() -> int:
    """The least of the affinity mask, the cgroup's quota and SLURM's allocation."""
    limits = [len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1]
    for pair in (*_cgroup_values("cpu.max"), *_cgroup_values("cpu.cfs_quota_us", "cpu.cfs_period_us")):
        quota, period = pair.split()
        limits += [math.ceil(int(quota) / int(period))] if quota.isdigit() else []
    slurm = os.environ.get("SLURM_CPUS_PER_TASK") or os.environ.get("SLURM_CPUS_ON_NODE", "")
    return max(min(limits + ([int(slurm)] if slurm.isdigit() else [])), 1)


def allowed_memory() -> int:
    """The least of most of the free memory, the cgroup's limit and SLURM's allocation."""
    limits = [int(0.9 * psutil.virtual_memory().available) + psutil.Process().memory_info().rss]
    limits += [int(v) for v in (*_cgroup_values("memory.max"), *_cgroup_values("memory.limit_in_bytes")) if v.isdigit()]
    for name, times in (("SLURM_MEM_PER_NODE", 1), ("SLURM_MEM_PER_CPU", allowed_cores())):
        megabytes = os.environ.get(name, "")
        limits += [int(megabytes) * times << 20] if megabytes.isdigit() and int(megabytes) else []
    return min(limits)


def release_memory() -> None:
    """glibc keeps freed blocks for its threads, where they would count against the budget of later stages."""
    with contextlib.suppress(AttributeError):
        ctypes.CDLL(None).malloc_trim(0)


def resident_bytes(*pids: int) -> int:
    total = 0
    for pid in pids:
        with contextlib.suppress(psutil.Error):
            total += psutil.Process(pid).memory_info().rss
    return total
