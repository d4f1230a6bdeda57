"""Placing rows on a finished map. A row's place depends on that row and the map, and on nothing else."""

import dataclasses
import functools
import threading
from collections.abc import Iterator
from typing import Any

import numpy as np

from bigtsne.cluster.pool import Batch, Pool, Share
from bigtsne.errors import InputError, Paused
from bigtsne.kernels.field import Field
from bigtsne.kernels.hashes import row_hashes
from bigtsne.kernels.maths import Array, f4
from bigtsne.kernels.team import Team
from bigtsne.sources.base import Source, forget_band, stack
from bigtsne.stages import engines, forecast
from bigtsne.stages.affinities import weigh
from bigtsne.stages.finished import map_points
from bigtsne.stages.job import Job
from bigtsne.stages.monitor import Listener
from bigtsne.stages.partition import ROWS, Frame, read_frame
from bigtsne.stages.pilot import PILOT
from bigtsne.stages.prepare import prepare_rows, read_recipe
from bigtsne.stages.supplied import Links, clean, join, weigh_distances
from bigtsne.stages.survey import good_rows, plain_rows
from bigtsne.stages.table import Probing, Table, open_table

SIEVE = 1 << 22
MOST_TASK_ROWS, LEAST_TASK_ROWS = 1 << 16, 1 << 10


def probing_of(job: Job, table: Table) -> Probing:
    plan, others = job.part(PILOT).record(), len(table.sizes) - 1
    return Probing(others if plan["engine"] == "exact" else min(plan["probes"], others), plan.get("wariness", 0.0))


def place_rows(
    job: Job, table: Table, field: Field, rows: Any, dense: Array, k: int, scales: tuple[float, ...]
) -> Array:
    """Places for prepared rows, given the table and the field of the rows that the map holds."""
    homes = table.homes(dense)
    order = np.argsort(homes, kind="stable")
    rows, dense, homes = rows[order], dense[order], homes[order]
    found = engines.scan_strangers(table, rows, dense, homes, k, probing_of(job, table))
    p, out = weigh(found.square, scales)[0], np.empty((len(order), job.settings.dims), f4)
    out[order] = field.place(np.arange(len(p) + 1) * k, found.ids.ravel(), p.ravel(), job.settings.exaggeration)
    return out


def _originals(job: Job, hashes: Array) -> Array:
    """For each hash, the id of the first row of the map with those very values, or -1."""
    distinct, back = np.unique(hashes, return_inverse=True)
    sieve, found, first = np.zeros(SIEVE, bool), np.full(len(distinct), -1), 0
    sieve[distinct % np.uint64(SIEVE)] = True
    for part in job.parts(ROWS):
        theirs = part.array("hashes")
        likely = np.flatnonzero(sieve[theirs % np.uint64(SIEVE)])
        _, ours, at = np.intersect1d(distinct, theirs[likely], return_indices=True)
        found[ours], first = np.where(found[ours] < 0, first + likely[at], found[ours]), first + len(theirs)
    return found[back]


def _place_supplied(job: Job, field: Field, points: Array, slices: Iterator[tuple[int, Any]]) -> Array:
    """Each new row holds its distances or similarities to the map's rows."""
    kind, name = job.settings.kind, job.source.name
    pieces = (clean(rows, start, kind, name, square=False)[0] for start, rows in slices)
    links: Links = join([one.strongest(job.layout.kept, kind) if kind == "distances" else one for one in pieces])
    if kind == "distances":
        p = weigh_distances(links, job.layout.scales)[0]
    else:
        p = links.values / np.bincount(links.owners, links.values)[links.owners]
    placed = field.place(links.offsets, links.columns, p, job.settings.exaggeration)
    copies = np.flatnonzero((links.values == 0) & (kind == "distances"))[::-1]
    placed[links.owners[copies]] = points[links.columns[copies]]
    return placed


def framed_rows(job: Job, recipe: Any, frame: Frame, start: int, rows: Any) -> tuple[Array, Array, Array, Any]:
    """Which rows are good, and of those: hashes, dense rows as the table holds them, and sparse rows or None."""
    good = good_rows(job, rows, start)
    dense, real = prepare_rows(job.layout, recipe, rows := rows if good.all() else rows[good])
    return good, row_hashes(rows), frame.narrow(dense), None if real is None else real * frame.scale


def _task(job: Job, share: Share, item: tuple[int, int, Any]) -> Array:
    begin, end, sent = item
    height = job.layout.slice_rows

    def slices() -> Iterator[tuple[int, Any]]:
        for at in range(begin, end, height):
            stop = min(at + height, end)
            yield (
                at,
                plain_rows(job.layout, job.source.slice(at, stop) if sent is None else sent[at - begin : stop - begin]),
            )
        forget_band()

    points, out = map_points(job), np.full((end - begin, job.settings.dims), np.nan, f4)
    with Team(1) as team:
        field = Field(points, job.settings.dof, job.settings.theta, team)
        if job.layout.supplied:
            return _place_supplied(job, field, points, slices())
        recipe, frame = read_recipe(job), read_frame(job)
        pieces = (framed_rows(job, recipe, frame, *piece) for piece in slices())
        columns: Any = (None if some[0] is None else stack(list(some)) for some in zip(*pieces, strict=True))
        good, hashes, dense, real = columns
        mapped, originals = np.flatnonzero(good), _originals(job, hashes)
        out[mapped[originals >= 0]] = points[originals[originals >= 0]]
        if (new := originals < 0).any():
            dense = dense[new]
            rows = dense if real is None else real[new]
            out[mapped[new]] = place_rows(job, open_table(job), field, rows, dense, job.layout.kept, job.layout.scales)
    return out


class Outline(Source):
    """What a task needs of an input whose rows the driver sends: the names for its errors."""

    def __init__(self, source: Source) -> None:
        super().__init__(source.name, (source.rows, source.full_width), source.dtype, source.names)
        self.chosen, self.origins = source.chosen, source.origins

    def _read(self, start: int, stop: int) -> Any:
        raise NotImplementedError


def with_input(run: Job, source: Source, settings: Any) -> Job:
    layout = dataclasses.replace(run.layout, settings=settings)
    if max(layout.scales, default=0) > layout.kept:
        raise InputError(
            f"a perplexity of {max(layout.scales):g} is too high for this map's {layout.kept} neighbours a row"
        )
    return run.but(source=source, layout=layout)


def placed_batches(job: Job, pool: Pool, listener: Listener, stop: threading.Event) -> Iterator[Array]:
    """The places of all rows of `job.source`, in order. Only a wave of tasks is in memory at once."""
    source, capacity = job.source, pool.capacity()
    fixed, per_row = forecast.projecting_bytes(job.layout, source)
    room = (capacity.task_memory // (capacity.slots if pool.in_process else 1) - fixed) // per_row
    even = -(-source.rows // capacity.slots)
    height = int(max(min(even, room, MOST_TASK_ROWS, (1 << 24) // job.layout.row_words), LEAST_TASK_ROWS))
    memory = int(fixed + per_row * min(height, source.rows))
    forecast.check_task("projecting", memory, capacity.task_memory, capacity)
    send = source.sequential or not (pool.in_process or source.portable)
    work = functools.partial(_task, job.but(source=Outline(source)) if send else job)
    wave = height * capacity.slots * (1 if send else 8)
    listener.progress("project", 0)
    for first in range(0, source.rows, wave):
        if stop.is_set():
            raise Paused("stopped before all rows were placed; nothing was written")
        last = min(first + wave, source.rows)
        spans = [(at, min(at + height, last)) for at in range(first, last, height)]
        items = [(*span, source.slice(*span) if send else None) for span in spans]
        yield from pool.map(Batch(work, items, memory, False), lambda _: None, stop)
        listener.progress("project", last / source.rows)
    forget_band()
