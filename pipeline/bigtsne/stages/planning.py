"""The forecast of a whole run, and the workers to ask for."""

from typing import Any

from bigtsne.cluster import machine, open_pool
from bigtsne.cluster.pool import Capacity, ThreadPool
from bigtsne.errors import InputError
from bigtsne.stages import forecast
from bigtsne.stages.affinities import SUMMARY
from bigtsne.stages.driver import in_order
from bigtsne.stages.finish import DRAWING
from bigtsne.stages.request import Request


def _capacity(request: Request, client: Any) -> Capacity:
    """Local workers are not started just to be counted."""
    resources = request.resources
    if client is not None or resources.scheduler:
        with open_pool(resources, client) as pool:
            return pool.capacity()
    alone, workers = ThreadPool(resources, request.source.held_bytes).capacity(), resources.workers or 0
    large = alone.large._replace(memory=alone.large.memory - workers * machine.PROCESS_BYTES)
    return Capacity(
        max(alone.slots, workers),
        large.memory // (workers or 1),
        large,
        alone.overhead + workers * machine.PROCESS_BYTES,
    )


def make_plan(request: Request, client: Any) -> dict[str, Any]:
    layout, capacity = request.layout, _capacity(request, client)
    steps, costs = in_order(layout, SUMMARY, DRAWING), forecast.costs(layout, request.source, capacity.large.threads)
    stages, problem = forecast.forecast(layout, steps, costs, capacity), None
    try:
        forecast.check_fits(steps, costs, capacity)
    except InputError as error:
        problem = str(error)

    def worker(large: bool, more: float = 0) -> int:
        need = max(forecast.cost_of(costs, step.name).memory for step in steps if step.large == large)
        return int((need + more + machine.PROCESS_BYTES) / machine.WORKER_SHARE) + 1

    return {
        "rows": layout.input_rows,
        "columns": layout.input_width,
        "stages": stages,
        **{name: max(stage[name] for stage in stages) for name in ("peak_bytes", "disk_bytes", "files")},
        **{name: sum(stage[name] for stage in stages) for name in ("tasks", "seconds")},
        "threads": capacity.large.threads,
        "worker_bytes_per_thread": worker(False),
        "optimizer_least_bytes": worker(True),
        "optimizer_bytes": worker(True, forecast.graph_bytes(layout)),
        "problem": problem,
    }
