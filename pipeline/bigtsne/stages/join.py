"""Optimize, for an update: the moving rows descend together, and every other row keeps its place."""

from typing import Any

import numpy as np

from bigtsne.descent import start
from bigtsne.descent.edges import Edges, as_matrix, from_matrix
from bigtsne.descent.schedule import joining
from bigtsne.kernels.maths import Array
from bigtsne.kernels.team import Team
from bigtsne.stages.affinities import GRAPH, load_graph
from bigtsne.stages.descending import descend
from bigtsne.stages.job import Job
from bigtsne.stages.match import MATCH
from bigtsne.stages.partition import principal_axes
from bigtsne.stages.table import Table
from bigtsne.store.checkpoints import Checkpoints
from bigtsne.store.records import Record

STEPS, LONG_STEPS = 25, 150  # a new cluster needs longer to fit itself into its surroundings
HELD = 1 << 60  # a budget: this P is in memory already


def pca_start(job: Job, ids: Array, seed: int) -> Array:
    """For some rows of the table, along their own main axes."""
    table, dims = Table(job), job.settings.dims
    sample = table.take(ids[:: max(len(ids) // 4096, 1)])
    axes, points = principal_axes(sample)[:, :dims].astype(sample.dtype), np.zeros((len(ids), dims), np.float32)
    for at in range(0, len(ids), job.layout.partition_rows):
        span = slice(at, at + job.layout.partition_rows)
        points[span, : axes.shape[1]] = np.einsum("ij,jk->ik", table.take(ids[span]), axes)
    return start.settle(points, np.random.default_rng(seed))


def join(job: Job, folder: str, team: Team) -> tuple[Record, Array]:
    """(record, the map in cell order)"""
    import scipy.sparse

    from bigtsne.descent.joining import begin

    settings, rows = job.settings, job.layout.rows
    moving, points = (job.part(MATCH).array(name) for name in ("moving", "points"))
    if not len(moving):
        return {"steps": 0, "unfamiliar": 0}, points

    def map_alone(some: Array, p: Any) -> Array:
        p, saved = p * np.float32(len(some) / max(p.sum(), 1e-9)), Checkpoints(job.objects, f"{folder}/alone")
        edges = Edges(from_matrix(p), settings.seed, HELD, team)
        descent = descend(job, saved, lambda: pca_start(job, moving[some], settings.seed), p.sum(1), edges, team)
        saved.save(descent.step, **descent.arrays())
        return descent.points()

    order = np.concatenate([moving, np.delete(np.arange(rows), moving)])
    p = scipy.sparse.vstack([as_matrix(load_graph(part), rows) for part in job.parts(GRAPH)], format="csr")
    first = begin(p, points[order], settings, team, map_alone)
    mass = np.concatenate([first.p.sum(1), np.full(rows - len(moving), np.inf, np.float32)])
    plan = joining(LONG_STEPS if first.unfamiliar or 10 * len(moving) > rows else STEPS, settings)
    edges, saved = Edges(from_matrix(first.p), settings.seed, HELD, team), Checkpoints(job.objects, f"{folder}/all")
    descent = descend(job, saved, lambda: first.points, mass, edges, team, plan)
    points[moving] = descent.points(centred=False)[: len(moving)]
    return {"steps": descent.step, "unfamiliar": first.unfamiliar}, points
