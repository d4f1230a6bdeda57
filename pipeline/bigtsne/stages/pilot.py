"""Neighbours: exact search for sampled rows, and from it the engine and the effort that --recall needs."""

from typing import Any

import numpy as np

from bigtsne.errors import InputError
from bigtsne.kernels.cells import choose_probes
from bigtsne.kernels.maths import Array
from bigtsne.kernels.nearest import Neighbors, merge
from bigtsne.settings import FLAT_METRICS
from bigtsne.stages.engines import exact
from bigtsne.stages.job import Job, Step
from bigtsne.stages.layout import CELL_ROWS, Layout
from bigtsne.stages.partition import CELLS, ROWS
from bigtsne.stages.table import Table

SCORED_NEIGHBORS = 10
MOST_PROBES = 4096
EXACT_WORK = 2e9  # rows x rows x columns that take about as long as the scan's own overhead


def truth_width(layout: Layout) -> int:
    return min(max(layout.k, SCORED_NEIGHBORS), layout.rows - 1)


def _queries(job: Job, _: int) -> None:
    ids = np.sort(np.random.default_rng(0).choice(job.layout.rows, job.layout.judged_rows, replace=False))
    job.part(QUERIES).commit(ids=ids, rows=Table(job).take(ids))


def _candidates(job: Job, bucket: int) -> None:
    table, queries, k = Table(job), job.part(QUERIES), truth_width(job.layout)
    found = exact(
        table, queries.array("rows"), queries.array("ids"), table.cells_of_bucket(bucket), k, job.settings.metric
    )
    job.part(CANDIDATES, bucket).commit(**found._asdict())


def _truth(job: Job, _: int) -> None:
    best: list[Neighbors] = []
    for part in job.parts(CANDIDATES):
        best = [merge([*best, Neighbors(part.array("ids"), part.array("square"))], truth_width(job.layout))]
    job.part(TRUTH).commit(rows=job.part(QUERIES).array("ids"), **best[0]._asdict())


def hits(found: Array, truth: Array) -> int:
    """Recall counts by distance, so ties are hits. Both hold squared distances; `truth` is sorted."""
    return int((found <= truth[:, found.shape[1] - 1, None] * (1 + 1e-5)).sum())


def _probes_needed(job: Job, table: Table, wanted: float) -> int:
    """The fewest probes whose cells hold `wanted` of the true neighbours, with two standard errors to spare."""
    queries, truth, k, count = job.part(QUERIES), job.part(TRUTH), job.layout.k, len(table.sizes)
    rows, homes = queries.array("rows"), table.cell_of(queries.array("ids"))
    cells, among_copies = table.cell_of(truth.array("ids")[:, :k]), truth.array("square")[:, k - 1] == 0
    keys = np.arange(len(rows))[:, None] * count

    def recall(probes: int) -> tuple[float, float]:
        job.check()
        probed = (np.sort(np.column_stack([homes, choose_probes(rows, homes, table.centres, probes)])) + keys).ravel()
        found = probed[np.minimum(np.searchsorted(probed, cells + keys), len(probed) - 1)] == cells + keys
        shares = np.where(among_copies, 1, found.mean(1))
        return shares.mean(), shares.mean() - 2 * shares.std() / np.sqrt(len(shares))

    most = min(count - 1, MOST_PROBES)
    low, high = min(2 * k // CELL_ROWS + 3, most - 1), min(2 * k // CELL_ROWS + 16, most)
    while (reached := recall(high))[1] < wanted and high < most:
        low, high = high, min(2 * high, most)
    if reached[0] < job.settings.recall:
        raise InputError(
            f"--recall {job.settings.recall:g} is out of reach on this data: the largest effort finds"
            f" {np.floor(reached[0] * 1000) / 1000:g}. Lower --recall, or pass --pca or --search exact"
        )
    while high - low > max(high // 16, 1):
        middle = (low + high) // 2
        low, high = (middle, high) if recall(middle)[1] < wanted else (low, middle)
    return high


def _nndescent_is_cheaper(layout: Layout, probes: int) -> bool:
    """Costs for a row, in multiply-adds of the scan. pynndescent also works through each partition's halo."""
    overlap = min(1 + 8 * probes * CELL_ROWS / layout.partition_rows, layout.partitions)
    return probes * CELL_ROWS * layout.width > overlap * layout.k / 90 * (1e7 + 1e5 * layout.width)


def _choose(job: Job) -> dict[str, Any]:
    layout, settings, table = job.layout, job.settings, Table(job)
    flat, auto, others = settings.metric in FLAT_METRICS, settings.search == "auto", len(table.sizes) - 1
    small = layout.rows**2 * layout.width * (1 if flat else 2) <= EXACT_WORK or layout.rows <= 4 * layout.k
    if settings.search == "exact" or (auto and (small or settings.recall == 1)):
        return {"engine": "exact", "probes": others}
    # pynndescent misses some neighbours of its own, so the cells may miss only half of what is allowed.
    descending = settings.search == "nndescent" or not flat
    allowed = (1 - settings.recall) / 2 ** (job.effort + descending)
    whole = others == 0 or (descending and layout.partitions == 1)
    probes = others if whole else _probes_needed(job, table, 1 - allowed)
    descending = descending or (auto and _nndescent_is_cheaper(layout, probes))
    return {"engine": "nndescent" if descending else "scan", "probes": probes}


QUERIES = Step("neighbors", "queries", _queries, needs=(ROWS, CELLS))
CANDIDATES = Step(
    "neighbors",
    "candidates",
    _candidates,
    ROWS.parts,
    (ROWS, CELLS, QUERIES),
    depends=lambda job: truth_width(job.layout),
)
TRUTH = Step("neighbors", "truth", _truth, needs=(QUERIES, CANDIDATES), frees=(CANDIDATES,))
PILOT: Step = Step(
    "neighbors",
    "pilot",
    lambda job, _: job.part(PILOT).commit(_choose(job)),
    needs=(CELLS, QUERIES, TRUTH),
    depends=lambda job: (job.layout.k, job.settings.search, job.settings.recall, job.effort),
)
