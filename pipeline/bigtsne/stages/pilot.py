"""Neighbours: exact search for sampled rows, and from it the engine and the effort that --recall needs."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from bigtsne.errors import InputError
from bigtsne.kernels.maths import Array
from bigtsne.kernels.nearest import Neighbors, merge
from bigtsne.settings import FLAT_METRICS
from bigtsne.stages.engines import exact
from bigtsne.stages.job import Job, Step
from bigtsne.stages.layout import CELL_ROWS, Layout
from bigtsne.stages.partition import CELLS, ROWS
from bigtsne.stages.table import Probing, Table, open_table
from bigtsne.store.sparse import pack, unpack

SCORED_NEIGHBORS = 10
MOST_PROBES = 4096
HARD_PROBES, WARINESS = 48, 0.6  # data that needs more probes is also tried with this wariness
EXACT_WORK = 2e9  # rows x rows x columns that take about as long as the scan's own overhead


def truth_width(layout: Layout) -> int:
    return min(max(layout.k, SCORED_NEIGHBORS), layout.rows - 1)


def judged_ids(layout: Layout) -> Array:
    return np.sort(np.random.default_rng(0).choice(layout.rows, layout.judged_rows, replace=False))


def _queries(job: Job, _: int) -> None:
    ids, table = judged_ids(job.layout), open_table(job)
    rows = table.take(ids)
    real = pack(rows, np.array([0, len(ids)])) if job.layout.stand_in else {}
    job.part(QUERIES).commit(None, ids=ids, rows=table.points(ids, rows), **real)


def _candidates(job: Job, bucket: int) -> None:
    table, queries, k = open_table(job), job.part(QUERIES), truth_width(job.layout)
    rows = (
        unpack(lambda name, _: queries.array(name), job.layout.input_width)
        if job.layout.stand_in
        else queries.array("rows")
    )
    found = exact(table, rows, queries.array("ids"), table.cells_of_bucket(bucket), k)
    job.part(CANDIDATES, bucket).commit(**found._asdict())


def _truth(job: Job, _: int) -> None:
    best: list[Neighbors] = []
    for part in job.parts(CANDIDATES):
        best = [merge([*best, Neighbors(part.array("ids"), part.array("square"))], truth_width(job.layout))]
    job.part(TRUTH).commit(rows=job.part(QUERIES).array("ids"), **best[0]._asdict())


def hits(found: Array, truth: Array) -> int:
    """Recall counts by distance, so ties are hits. Both hold squared distances; `truth` is sorted."""
    return int((found <= truth[:, found.shape[1] - 1, None] * (1 + 1e-5)).sum())


class Trial(NamedTuple):
    probing: Probing
    recall: float
    sure: float  # the recall less two standard errors
    scanned: float  # rows, for each row


def _trials(job: Job, table: Table) -> Callable[[Probing], Trial]:
    """Tries a probing on the judged rows: a true neighbour is found if its cell is probed."""
    queries, truth, k = job.part(QUERIES), job.part(TRUTH), job.layout.k
    rows, homes = queries.array("rows"), table.cell_of(queries.array("ids"))
    keys = np.arange(len(rows))[:, None] * len(table.sizes)
    cells, among_copies = table.cell_of(truth.array("ids")[:, :k]) + keys, truth.array("square")[:, k - 1] == 0

    def trial(probing: Probing) -> Trial:
        job.check()
        chosen = np.sort(np.column_stack([homes, table.probe(rows, homes, probing)]))
        probed = (chosen + keys).ravel()
        found = probed[np.minimum(np.searchsorted(probed, cells), len(probed) - 1)] == cells
        shares = np.where(among_copies, 1, found.mean(1))
        sure = shares.mean() - 2 * shares.std() / np.sqrt(len(shares))
        return Trial(probing, shares.mean(), sure, table.sizes[chosen].sum() / len(rows))

    return trial


def _fewest_probes(trial: Callable[[Probing], Trial], wariness: float, least: int, most: int, wanted: float) -> Trial:
    low = min(least, most) - 1
    best = trial(Probing(min(least + 12, most), wariness))
    while best.sure < wanted and best.probing.probes < most:
        low = best.probing.probes
        best = trial(Probing(min(2 * low, most), wariness))
    while best.sure >= wanted and best.probing.probes - low > max(low // 16, 1):
        middle = trial(Probing((low + best.probing.probes) // 2, wariness))
        low, best = (middle.probing.probes, best) if middle.sure < wanted else (low, middle)
    return best


def _probing_needed(job: Job, table: Table, wanted: float) -> Probing:
    """The least scanning that finds `wanted` of the true neighbours."""
    trial = _trials(job, table)
    limits = 2 * job.layout.k // CELL_ROWS + 4, min(len(table.sizes) - 1, MOST_PROBES), wanted
    best = _fewest_probes(trial, 0.0, *limits)
    if best.probing.probes > HARD_PROBES:
        rivals = best, _fewest_probes(trial, WARINESS, *limits)
        best = max(rivals, key=lambda rival: (min(rival.sure, wanted), -rival.scanned))
    if best.recall < job.settings.recall:
        raise InputError(
            f"--recall {job.settings.recall:g} is out of reach on this data: the largest effort finds"
            f" {np.floor(best.recall * 1000) / 1000:g}. Lower --recall, or pass --pca or --search exact"
        )
    return best.probing


def _nndescent_is_cheaper(layout: Layout, probes: int) -> bool:
    """Costs for a row, in multiply-adds of the scan. pynndescent also works through each partition's halo."""
    overlap = min(1 + 8 * probes * CELL_ROWS / layout.partition_rows, layout.partitions)
    return probes * CELL_ROWS * layout.row_words > overlap * layout.k / 90 * (
        1e7 + (1e6 if layout.stand_in else 1e5) * layout.row_words
    )


def _choose(job: Job) -> dict[str, Any]:
    layout, settings, table = job.layout, job.settings, Table(job)
    flat, auto, others = settings.metric in FLAT_METRICS, settings.search == "auto", len(table.sizes) - 1
    small = layout.rows**2 * layout.row_words * (1 if flat else 2) <= EXACT_WORK or layout.rows <= 4 * layout.k
    if settings.search == "exact" or (auto and (small or settings.recall == 1)):
        return {"engine": "exact", "probes": others}
    # pynndescent misses some neighbours of its own, so the cells may miss only half of what is allowed.
    descending = (settings.search == "nndescent" or not flat) and not layout.updating  # its rows are scattered
    allowed = (1 - settings.recall) / 2 ** (job.effort + descending)
    whole = others == 0 or (descending and layout.partitions == 1)
    probing = Probing(others) if whole else _probing_needed(job, table, 1 - allowed)
    descending = descending or (auto and not layout.updating and _nndescent_is_cheaper(layout, probing.probes))
    return {"engine": "nndescent" if descending else "scan", **probing._asdict()}


QUERIES = Step("neighbors", "queries", _queries, needs=(ROWS, CELLS), depends=lambda job: job.layout.judged_rows)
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
    depends=lambda job: (job.layout.k, job.settings.search, job.settings.recall, job.effort, job.layout.updating),
)
