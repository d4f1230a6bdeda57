"""`submit slurm`: jobs sized by the plan, and the first job's own work when there are workers."""

import contextlib
import dataclasses
import importlib.util
import os
import sys
import threading
import zlib
from pathlib import Path
from typing import Any, NamedTuple

from bigtsne import api
from bigtsne.cluster import machine
from bigtsne.cluster.slurm import commands
from bigtsne.cluster.slurm.scripts import WARNING, Shape, script
from bigtsne.descent.loop import threads_for
from bigtsne.errors import BigTSNEError, InputError, missing_extra
from bigtsne.settings import Queue, Resources, as_flags, split_options
from bigtsne.sources import stated_options
from bigtsne.stages.monitor import Listener
from bigtsne.stages.planning import make_plan
from bigtsne.stages.request import Request, make_request
from bigtsne.store import run as stored
from bigtsne.store.objects import Folder, Objects
from bigtsne.store.records import find_record, write_record

PYTHON = (sys.executable, "-P", "-m")
SLOWER, LEAST_SECONDS = 4, 900  # the plan is for fast cores that scale perfectly; too short a job only requeues
MORE_MEMORY, LEAST_MEMORY = 1.15, 1 << 30  # a first run also compiles
GRAPH_STAGES = stored.STAGES[:4]


class Submission(NamedTuple):
    folder: Path  # of the scripts and the logs
    scripts: dict[str, str]
    jobs: dict[str, str]  # none on a dry run


def _plan(request: Request, threads: int, memory: float) -> dict[str, Any]:
    return make_plan(dataclasses.replace(request, resources=Resources(threads=threads, memory=int(memory))), None)


def _seconds(plan: dict[str, Any], stages: tuple[str, ...], given: float | None, limits: commands.Limits) -> float:
    expected = sum(stage["seconds"] for stage in plan["stages"] if stage["name"] in stages)
    return given or min(SLOWER * expected + LEAST_SECONDS, limits.seconds)


def _large(request: Request, queue: Queue, stages: tuple[str, ...]) -> Shape:
    resources, limits = request.resources, commands.limits(queue.partition)
    cores = resources.threads or int(min(threads_for(request.layout.rows, request.layout.settings, 128), limits.cores))
    plan = _plan(request, cores, resources.memory or min(limits.memory, 1 << 60))
    if plan["problem"]:
        raise InputError(plan["problem"])
    peak = max(stage["peak_bytes"] for stage in plan["stages"] if stage["name"] in stages)
    memory = resources.memory or min(max(MORE_MEMORY * peak, LEAST_MEMORY), limits.memory)
    seconds = _seconds(plan, stages, resources.time_limit, limits)
    return Shape(cores, memory, seconds, queue.partition, queue.account, queue.directive or ())


def _small(request: Request, queue: Queue) -> tuple[Shape, Shape]:
    """(the job that holds the scheduler, a worker)"""
    partition, threads = queue.worker_partition or queue.partition, queue.worker_threads
    plan, limits = _plan(request, (request.resources.workers or 1) * threads, 1 << 60), commands.limits(partition)
    least = plan["worker_bytes_per_thread"]
    if queue.worker_memory and queue.worker_memory < least:
        raise InputError(f"--worker-memory is too small: a worker needs {least / 2**30:.2f} GiB for one task")
    wanted = threads * (least - machine.PROCESS_BYTES) + machine.PROCESS_BYTES
    memory = queue.worker_memory or min(max(MORE_MEMORY * wanted, LEAST_MEMORY), limits.memory)
    seconds = _seconds(plan, GRAPH_STAGES, request.resources.time_limit, limits)
    where = partition, queue.worker_account or queue.account, queue.worker_directive or ()
    held = request.source.held_bytes + (request.start.nbytes if request.start is not None else 0)
    return Shape(1, 2 * LEAST_MEMORY + 2 * held, seconds, *where), Shape(
        threads, memory, queue.worker_time or seconds, *where
    )


def _scripts(
    request: Request, queue: Queue, data: Any, run: str, folder: Path, options: dict[str, Any]
) -> dict[str, str]:
    """Cores and memory are not passed on: the command reads what SLURM gave it."""
    options = {name: value for name, value in options.items() if name not in ("threads", "memory", "workers")}
    if limit := request.resources.time_limit:
        options["time_limit"] = f"{limit - min(WARNING, limit / 4):.3f}s"

    def job(name: str, shape: Shape, *command: str) -> str:
        ours = [*PYTHON, "bigtsne", *command, f"--out={run}", *as_flags(options), "--", *map(os.fspath, data)]
        return script(name, shape, os.getcwd(), [*PYTHON, "bigtsne.cluster.slurm.keeper", run, *ours])

    if not request.resources.workers:
        return {"map": job("map", _large(request, queue, stored.STAGES), "run")}
    if not importlib.util.find_spec("dask_jobqueue"):
        raise missing_extra("submit slurm --workers", "slurm")
    driver, worker = _small(request, queue)
    fleet = {"workers": request.resources.workers, "worker_threads": worker.cores, "interface": queue.interface}
    return {
        "graph": job("graph", driver, "submit", "graph", *as_flags({**fleet, "logs": folder})),
        "worker": script("worker", worker, str(folder), [*PYTHON, "bigtsne.cluster.worker", "keys/orders.json"], False),
        "map": job("map", _large(request, queue, stored.STAGES[len(GRAPH_STAGES) :]), "run"),
    }


def _send(objects: Objects, folder: Path, scripts: dict[str, str]) -> dict[str, str]:
    earlier = (find_record(objects, stored.SLURM) or {"jobs": {}})["jobs"].values()
    if waiting := commands.in_queue(earlier):
        raise InputError(f"{objects.address} already has job {', '.join(sorted(waiting))}; wait for it, or scancel it")
    stored.create_run(objects)
    for group in (stored.KEEPER, stored.WORKERS):
        objects.delete(group)
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in scripts.items():
        (folder / f"{name}.sh").write_text(text, errors="surrogateescape")
    jobs: dict[str, str] = {}
    try:
        if "graph" in scripts:
            commands.call("sbatch", "--test-only", "worker.sh", folder=folder)
            jobs["graph"] = commands.sbatch(folder / "graph.sh")
        after = [f"--dependency=afterok:{jobs['graph']}", "--kill-on-invalid-dep=yes"] if jobs else []
        jobs["map"] = commands.sbatch(folder / "map.sh", *after)
    except BigTSNEError as error:
        for job in jobs.values():
            with contextlib.suppress(BigTSNEError):
                commands.call("scancel", job)
        raise InputError(f"SLURM refused the job, whose script is in {folder}. {error}") from None
    write_record(objects, stored.SLURM, {"jobs": jobs, "logs": str(folder)})
    return jobs


def submit(data: Any, out: str, queue: Queue, dry_run: bool, labels: Any = None, **options: Any) -> Submission:
    settings, resources = split_options(stated_options(data) | options)
    if resources.scheduler or resources.dashboard:
        raise InputError("submit starts a cluster of its own, with no dashboard; leave out --scheduler and --dashboard")
    objects = api.destination(out, data, settings.init if settings.given_start else None)
    own = f"slurm-{objects.address.split('/')[-1]}-{zlib.crc32(os.fsencode(objects.address)):08x}"
    inside = isinstance(objects, Folder) and not queue.logs
    folder = Path(objects.address, stored.SLURM) if inside else Path(queue.logs or "", own).expanduser().absolute()
    request = make_request(data, settings, resources, labels)
    if {"%", "\\"} & set(str(folder)):
        raise InputError(f"SLURM cannot write logs in {folder}, which holds % or \\; give --logs another folder")
    scripts = _scripts(request, queue, data, objects.address, folder, {**options, "labels": labels})
    return Submission(folder, scripts, {} if dry_run else _send(objects, folder, scripts))


def build_graph(
    data: Any, out: str, queue: Queue, listener: Listener, stop: threading.Event, labels: Any = None, **options: Any
) -> None:
    """Within the first job: the stages up to P, on worker jobs."""
    from bigtsne.cluster.slurm import fleet
    from bigtsne.stages.pipeline import GraphOnly

    settings, resources = split_options(stated_options(data) | options)
    with api.time_limited(resources, stop):
        objects, request = api.destination(out, data), make_request(data, settings, resources, labels)
        listener.note(api.describe(request))

        def tell(jobs: list[str]) -> None:
            write_record(objects, stored.WORKERS, {"jobs": jobs})

        size = resources.workers or 1, queue.worker_threads
        with fleet.start(Path(queue.logs or ""), *size, queue.interface, tell) as pool:
            GraphOnly(request, objects, pool, listener, stop).run()
