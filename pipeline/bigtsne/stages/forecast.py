"""What each step will cost, from the data's shape alone. benchmarks/forecast.py holds it against real runs."""

from typing import Any, NamedTuple

from bigtsne.cluster.pool import Capacity
from bigtsne.descent.schedule import ALL, joining, phases
from bigtsne.errors import InputError
from bigtsne.settings import OTHER_METRICS
from bigtsne.sources.base import Source
from bigtsne.stages.layout import CELL_ROWS, Layout
from bigtsne.store.run import STAGES

MIB = 1 << 20
EDGES_PER_NEIGHBOR = 1.7  # in symmetric P: 1 if all were mutual, 2 if none were; real data has 1.3 to 1.7
KEPT_NEIGHBOR_BYTES = 128 * MIB  # raw neighbours larger than this are freed as soon as P has them
MULTIPLY_ADDS = 4e10  # a second, on one core


class Cost(NamedTuple):
    parts: int
    memory: float  # of one task
    seconds: float  # of all tasks, on one core
    disk: float = 0
    arrays: int = 1  # in a part


def edges(layout: Layout) -> float:
    return layout.linked * min((2 if layout.supplied else EDGES_PER_NEIGHBOR) * layout.kept, layout.rows - 1)


def fitted_edges(layout: Layout) -> float:
    """Of the P that the descent sees."""
    return layout.fitted * min(layout.walks / 2, layout.fitted) if layout.landmarking else edges(layout)


def graph_bytes(layout: Layout) -> float:
    return 6 * edges(layout) + 12 * layout.rows


def keeps_neighbors(layout: Layout) -> bool:
    return 8 * layout.linked * layout.k <= KEPT_NEIGHBOR_BYTES


def descent_bytes(layout: Layout, threads: int) -> int:
    """The optimiser's memory apart from P: its state, and the larger of the tree and the mesh."""
    axes, spectral = max(layout.settings.dims, 2), layout.start == "spectral"
    held = layout.updating * int(40 * edges(layout) + layout.rows * (24 + 16 * axes))  # P is held, and cut up
    held += layout.landmarking * layout.rows * 8 * axes  # the start is chosen from every row's
    return layout.fitted * (12 + 20 * axes + 26 + 8 * axes + 160 * axes * spectral) + held + (24 + threads) * MIB


def _partition_bytes(layout: Layout) -> float:
    return 6 * edges(layout) * min(layout.partition_rows / max(layout.linked, 1), 1)


def _reading(layout: Layout, source: Source) -> float:
    """A decoded band of the input with the decoder's own copy, and a slice as float64."""
    height = min(layout.slice_rows, source.rows)
    band = 2 * min(source.chunk_rows + height, source.rows) * source.row_bytes
    return band + (80 if layout.supplied else 48 if layout.sparse else 24) * height * (
        layout.filled if layout.sparse else layout.input_width
    )


def _search_bytes(layout: Layout) -> float:
    settings, height = layout.settings, min(layout.partition_rows, layout.rows)
    if settings.search == "nndescent" or settings.metric in OTHER_METRICS:
        return min(3 * height, layout.rows) * (40 * layout.k + 16 * layout.row_words + 1000) + 400 * MIB
    return height * (24 * layout.k + 8 * layout.row_words + 900) + 16 * MIB


def projecting_bytes(layout: Layout, source: Source) -> tuple[int, int]:
    """The memory of a task that places rows: for the map and its tree, and for each of the rows."""
    the_map = layout.input_rows * (24 + 20 * max(layout.settings.dims, 2)) + 4 * layout.width * layout.rows // CELL_ROWS
    return int(the_map + _reading(layout, source)) + 32 * MIB, 32 * layout.k + 24 * layout.row_words + 900


def costs(layout: Layout, source: Source, threads: int) -> dict[str, Cost]:
    """By step. Numbered steps share one entry."""
    n, k, width, wide, dims = layout.rows, max(layout.k, 1), layout.row_words, layout.input_width, layout.settings.dims
    reading, values, block = (
        _reading(layout, source),
        layout.input_rows * (layout.filled if layout.sparse else wide),
        min(layout.block_rows, n) * width,
    )
    bucket, cells = min(1.3 * n / layout.buckets, n) * (width + 1), 4 * layout.width * n / CELL_ROWS
    sample, judged = min(layout.sample_rows, n) * layout.width, layout.judged_rows
    basis = wide * (wide if layout.pca_passes == 1 else layout.width + 30)
    height, probed = min(layout.partition_rows, n), min(n, 400 * n**0.22 * max(k / 90, 1))
    fitted, landmark_values = layout.fitted, layout.fitted * width
    plan = joining(40, layout.settings) if layout.updating else phases(fitted, layout.settings, bool(layout.lineage))
    pulls = sum(phase.steps * (fitted_edges(layout) if phase.edges == ALL else fitted * phase.edges) for phase in plan)
    push = 4e-10 * fitted if layout.settings.theta == 0 else 1.5e-7 if dims == 3 else 2e-8
    state, m = 4 * fitted * (2 * max(dims, 2) + 1), layout.linked
    return {
        "survey": Cost(layout.blocks, reading, 2 + 2e-9 * values, n * source.row_bytes * source.sequential),
        "moments": Cost(layout.blocks, reading, 6e-9 * values, 16 * wide * layout.blocks, 2),
        "scales": Cost(1, 64 * wide, 0, 16 * wide, 2),
        "products": Cost(
            layout.blocks,
            reading + 32 * basis,
            3e-9 * values + values * basis / wide / (5e9 if layout.sparse else 2e10),
            8 * basis * layout.blocks,
        ),
        "axes": Cost(1, 48 * basis, basis**1.5 / 5e9, 8 * wide * (layout.width + 30)),
        "sample": Cost(layout.blocks, reading + 8 * basis * bool(layout.pca_passes), 1e-9 * values, 8 * sample),
        "regions": Cost(
            1, 32 * sample, 50 * layout.buckets * sample / MULTIPLY_ADDS, 32 * width * (layout.buckets + 3), 4
        ),
        "shuffled": Cost(
            layout.blocks,
            reading + 14 * block + 8 * basis * bool(layout.pca_passes),
            6e-9 * values,
            4 * n * (width + 3),
            6,
        ),
        "rows": Cost(
            layout.buckets,
            10 * bucket,
            n * (3e-7 + 2 * bucket / CELL_ROWS / MULTIPLY_ADDS),
            4 * n * (width + 3) + cells,
            6,
        ),
        "cells": Cost(1, 2 * cells, 0, 1.2 * cells, 4),
        "match": Cost(1, (128 + 16 * dims) * layout.input_rows, 5e-7 * n, (8 + 4 * dims) * n, 3),
        "queries": Cost(1, cells + 8 * judged * width + 8 * MIB, 0, 4 * judged * (width + 2), 2),
        "candidates": Cost(
            layout.buckets,
            cells + judged * (24 * k + 4 * width + 600) + 64 * MIB,
            judged * n * width / MULTIPLY_ADDS,
            8 * judged * k * layout.buckets,
            2,
        ),
        "truth": Cost(1, 80 * judged * k, 0, 8 * judged * (k + 11), 3),
        "pilot": Cost(1, cells + 64 * judged * k + 64 * MIB, 0.2),
        "neighbors": Cost(
            layout.partitions, cells + _search_bytes(layout), m * (2e-6 + probed * width / MULTIPLY_ADDS), 8 * m * k, 2
        ),
        "outbox": Cost(
            layout.partitions,
            17 * height * k + layout.supplied * (reading + 40 * height * k),
            1e-8 * m * k,
            4 * m * (k + 8),
            2,
        ),
        "graph": Cost(layout.partitions, 24 * height * k, 2e-8 * m * k, graph_bytes(layout), 4),
        "judged": Cost(layout.partitions, reading, 2e-8 * values, 48 * judged, 2),
        "summary": Cost(1, MIB, 0),
        "landmarks": Cost(1, cells + 24 * landmark_values + 8 * n, 2e-9 * n * width, 4 * landmark_values, 5),
        "landmark_cells": Cost(1, landmark_values, 0, 0, 4),
        "walks": Cost(
            1,
            68 * n + 40 * fitted_edges(layout) + min(threads, 8) * height * (24 * k + 900),
            n * (5e-7 + 6e-9 * layout.walks),
            6 * fitted_edges(layout),
            4,
        ),
        "placed": Cost(
            layout.buckets, cells + 64 * MIB + 64 * fitted + 8192 * (32 * k + 24 * width), 8e-6 * n, 4 * n * dims
        ),
        "projected": Cost(layout.buckets, 5 * bucket, 1e-9 * n * width, 4 * n * dims),
        "descent": Cost(
            layout.settings.restarts,
            descent_bytes(layout, threads)
            + 2 * (6 * fitted_edges(layout) if layout.landmarking else _partition_bytes(layout)),
            layout.settings.restarts * (6e-10 * pulls + push * fitted * sum(phase.steps for phase in plan)),
            3 * state + 4 * n * dims * layout.settings.restarts,
            10,
        ),
        "finish": Cost(1, (12 * dims + 8) * layout.input_rows, 2e-7 * n, 8 * layout.input_rows * dims, 2 + n // 2**21),
        "drawing": Cost(
            1, (5 * dims + 12) * layout.input_rows + min(40 * n, 80 * MIB) + 48 * MIB, 0.1 + 5e-8 * n, 4 * MIB
        ),
    }


def cost_of(table: dict[str, Cost], name: str) -> Cost:
    return table[name.rstrip("0123456789")]


def _gib(size: float) -> str:
    return f"{size / 2**30:.2f} GiB" if size >= 2**30 else f"{size / MIB:.0f} MiB"


def check_task(what: str, need: float, has: float, capacity: Capacity) -> None:
    if need > has:
        raise InputError(
            f"this job does not fit in memory: {what} needs {_gib(need + capacity.overhead)} on one"
            f" worker, which has {_gib(has + capacity.overhead)}. Give it more (--memory); see `bigtsne plan`"
        )


def check_fits(steps: list[Any], table: dict[str, Cost], capacity: Capacity) -> None:
    """Refuse a job whose hungriest task cannot run even alone."""
    for step in sorted(steps, key=lambda step: -cost_of(table, step.name).memory):
        has = capacity.large.memory if step.large else capacity.task_memory
        check_task(f"the {step.stage} stage", cost_of(table, step.name).memory, has, capacity)


def forecast(layout: Layout, steps: list[Any], table: dict[str, Cost], capacity: Capacity) -> list[dict[str, Any]]:
    """For each stage: peak memory of the whole job, peak disk and files, and seconds. `steps` are in running order."""
    stages: dict[str, Any] = {
        name: {"name": name, "peak_bytes": 0, "disk_bytes": 0, "files": 0, "tasks": 0, "seconds": 0.0}
        for name in STAGES
    }
    stored: dict[str, tuple[float, int]] = {}
    for step in steps:
        cost, stage = cost_of(table, step.name), stages[step.stage]
        width = 1 if step.large else max(min(capacity.slots, cost.parts, int(capacity.large.memory // cost.memory)), 1)
        memory, disk = cost.memory * width, cost.disk
        if step.name == "descent":
            memory = max(min(memory + graph_bytes(layout) * (not layout.landmarking), capacity.large.memory), memory)
        if step.name == "neighbors" and not keeps_neighbors(layout):
            disk *= min(wave(capacity) / cost.parts, 1)
        files = cost.parts * (2 + 3 * cost.arrays) + 2
        stored[step.name] = disk + 4096 * files, files
        stage["peak_bytes"] = max(stage["peak_bytes"], int(memory + capacity.overhead))
        for name, total in zip(("disk_bytes", "files"), zip(*stored.values(), strict=True), strict=True):
            stage[name] = max(stage[name], int(sum(total)))
        stage["tasks"] += cost.parts
        stage["seconds"] += cost.seconds / (capacity.large.threads if step.large else width)
        for freed in (*step.frees, *([step.follows] if step.follows and not keeps_neighbors(layout) else [])):
            stored.pop(freed.name, None)
    return list(stages.values())


def check_disk(stages: list[dict[str, Any]], free: float) -> None:
    """The forecast errs high, so only a disk that is short of the least possible need is refused."""
    need = max(stage["disk_bytes"] for stage in stages)
    if free < 0.6 * need:
        raise InputError(f"this job needs up to {_gib(need)} of disk, and --out has {_gib(free)} free")


def wave(capacity: Capacity) -> int:
    """Partitions whose raw neighbours are on disk at once."""
    return 8 * capacity.slots
