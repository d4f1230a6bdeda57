"""Affinities, under --landmarks: sampled rows, and their P from random walks over the graph of all rows."""

from typing import Any

import numpy as np

from bigtsne.descent.edges import from_matrix, normalised
from bigtsne.kernels import walks
from bigtsne.kernels.maths import Array, f4
from bigtsne.kernels.team import Team
from bigtsne.stages.affinities import GRAPH, commit_graph, load_graph
from bigtsne.stages.job import Job, Step
from bigtsne.stages.partition import CELLS, ROWS, commit_catalogue, commit_cells
from bigtsne.stages.table import open_table

PATIENCE = 20  # a walk gives up after this many times the rows for each landmark
SHARPNESS = 1.3  # a power of the counts, which thins the long tail of walks that strayed far
PIECE = 128  # landmarks


def landmark_ids(job: Job) -> Array:
    """In the order of their own table, which is that of their P and their map."""
    return job.part(LANDMARKS).array("ids")


def _choose(job: Job, _: int) -> None:
    ids = np.sort(np.random.default_rng(job.settings.seed).choice(job.layout.rows, job.layout.fitted, replace=False))
    table = open_table(job)
    rows = table.take(ids)
    commit_cells(job.part(LANDMARKS), table.points(ids, rows), rows if job.layout.stand_in else None, ids=ids)


def _catalogue(job: Job, _: int) -> None:
    commit_catalogue(job.part(LANDMARK_CELLS), job.parts(LANDMARKS))


def _walk(job: Job, _: int) -> None:
    import scipy.sparse

    layout, ids, seed = job.layout, landmark_ids(job).astype(np.int32), job.settings.seed
    names, table = np.arange(layout.rows, dtype=np.int32), np.empty((layout.rows, walks.EXITS), np.int32)
    names[ids] = -1 - np.arange(len(ids))

    def fill(number: int) -> None:
        job.check()
        span, rng = layout.partition(number), np.random.default_rng([seed, number])
        table[span.start : span.stop] = names[walks.exits(load_graph(job.part(GRAPH, number)), span.start, rng)]

    def count(first: int) -> Any:
        job.check()
        some = range(first, min(first + PIECE, len(ids)))
        ends = walks.walk(table, ids, some, layout.walks, PATIENCE * layout.rows // len(ids), seed)
        rows = np.nonzero(ends >= 0)[0]
        counts = scipy.sparse.csr_array((np.ones(len(rows), f4), (rows, ends[ends >= 0])), (len(some), len(ids)))
        return normalised(counts.power(SHARPNESS))

    with Team(job.share.threads) as team:
        team.map(fill, range(layout.partitions), 8)
        p = scipy.sparse.vstack(team.map(count, range(0, len(ids), PIECE)), format="csr")
    stranded = int((np.diff(p.indptr) == 0).sum())
    p = (p + p.T).tocsr() * f4(len(ids) / max(2 * p.sum(), 1))
    commit_graph(job.part(WALKS), from_matrix(p).load(0), {"stranded": stranded})


def _one(layout: Any) -> int:
    return layout.landmarking


LANDMARKS = Step(
    "affinities",
    "landmarks",
    _choose,
    _one,
    (ROWS, CELLS),
    depends=lambda job: job.settings.landmarks and (job.settings.landmarks, job.settings.seed),
)
LANDMARK_CELLS = Step("affinities", "landmark_cells", _catalogue, _one, (LANDMARKS,))
WALKS = Step("affinities", "walks", _walk, _one, (GRAPH, LANDMARKS), large=True)
