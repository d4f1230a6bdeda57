"""The figures of the report. Each comes from exact search for the judged rows, after the run."""

from typing import Any, NamedTuple

import numpy as np

from bigtsne.descent.history import frame_stride
from bigtsne.kernels.maths import Array
from bigtsne.kernels.team import Team
from bigtsne.sources.base import stack
from bigtsne.stages.affinities import in_input_units, weigh
from bigtsne.stages.job import Job
from bigtsne.stages.optimize import best_descent, fitted_ids, principal_components
from bigtsne.stages.partition import ROWS
from bigtsne.stages.pilot import TRUTH
from bigtsne.stages.scores import kept, map_neighbors, recall, true_neighbors
from bigtsne.stages.table import Table, open_table
from bigtsne.store.labels import MISSING, Labels

SIZES = (1, 5, 10, 30, 90, 300)
TRUSTED = 10  # map neighbours whose ranks in the input count
RANKING_VALUES, LEAST_RANKING_ROWS, MOST_RANKING_ROWS = 1 << 21, 5000, 16_384


class Assessment(NamedTuple):
    figures: dict[str, Any]  # plain numbers
    judged: Array  # input row numbers
    local_recall: Array  # for each of them
    sigma: Array | None
    pca: Array | None  # in input order
    curve: Array | None  # (step, KL)
    frames: list[tuple[int, Array, Array]]  # (step, input row numbers, an axis a row)


def _squares(table: Table, queries: Any, rows: Any) -> Array:
    """Every squared distance, under the run's metric."""
    found = table.search(queries, rows.shape[0], None).scan_all(rows).result()
    out = np.full(found.square.shape, np.inf, np.float32)
    np.put_along_axis(out, found.ids, found.square, 1)
    return out


def _trustworthiness(job: Job, judged: Array, truth: Array, near: Array, team: Team) -> float:
    """As scikit-learn defines it. On large data, a rank past the known neighbours is scaled up from sampled rows."""
    table, rows, k = open_table(job), job.layout.rows, near.shape[1]
    count = min(max(RANKING_VALUES // job.layout.row_words, LEAST_RANKING_ROWS), MOST_RANKING_ROWS, rows)
    sample = np.random.default_rng(1).choice(rows, count, replace=False)
    wanted = np.unique(np.concatenate([judged, near.ravel(), sample]))
    held = table.take(wanted)
    others = held[np.searchsorted(wanted, sample)]

    def ranks(some: Array) -> Array:
        queries, friends = (held[np.searchsorted(wanted, ids)] for ids in (judged[some], near[some].ravel()))
        square, own = _squares(table, queries, stack([others, friends])), np.arange(len(some))
        limits = square[:, count:].reshape(len(some), len(some), k)[own, own]
        square = np.where(sample == judged[some, None], np.inf, square[:, :count])
        closer = (square[:, None] < limits[:, :, None]).sum(2) * (rows / count)
        known = near[some, :, None] == truth[some, None, :]
        return np.where(known.any(2), known.argmax(2), np.maximum(closer, truth.shape[1] * (count < rows))) + 1

    found = np.concatenate(team.map(ranks, np.array_split(np.arange(len(judged)), -(-len(judged) // 64))))
    return float(1 - np.maximum(found - k, 0).sum(1).mean() * 2 / (k * (2 * rows - 3 * k - 1)))


def _label_errors(labels: Labels, order: Array, judged: Array, truth: Array, near: Array) -> dict[str, float] | None:
    if not labels.categories:
        return None
    own, missing = (
        labels.values[order[judged]],
        labels.categories.index(MISSING) if MISSING in labels.categories else -1,
    )
    if not (counted := (own != missing) & (truth[:, 0] >= 0)).any():
        return None
    both = {"map": near, "input": truth}
    return {name: float((labels.values[order[ids[:, 0]]] != own)[counted].mean()) for name, ids in both.items()}


def _history(job: Job, order: Array) -> tuple[Array | None, list[tuple[int, Array, Array]]]:
    if job.layout.updating:
        return None, []
    part, rows = best_descent(job), order[fitted_ids(job)][:: frame_stride(job.layout.fitted)]
    return part.array("curve"), [
        (step, rows, y) for step, y in zip(part.array("shots"), part.array("frames"), strict=True)
    ]


def assess(job: Job, embedding: Array, order: Array, labels: Labels | None, team: Team) -> Assessment:
    points, (judged, truth), layout = embedding.take(order, 0), true_neighbors(job), job.layout
    near, k = map_neighbors(points, judged, min(truth.shape[1], SIZES[-1]), team), min(TRUSTED, truth.shape[1])
    figures: dict[str, Any] = {
        "judged_rows": len(judged),
        "recall": {size: recall(near, truth, size) for size in sorted({k, *SIZES}) if size <= near.shape[1]},
        "label_error": _label_errors(labels, order, judged, truth, near) if labels else None,
        "trusted_neighbors": min(k, (layout.rows - 1) // 2),
        "trustworthiness": None,
        "duplicates": None,
    }
    sigma = pca = None
    if not layout.supplied:
        square = job.part(TRUTH).array("square")
        figures["trustworthiness"] = _trustworthiness(job, judged, truth, near[:, : figures["trusted_neighbors"]], team)
        figures["duplicates"] = float((square[:, 0] == 0).mean())
        found = weigh(np.ascontiguousarray(square[:, : layout.kept]), layout.scales)[1]
        sigma = in_input_units(job, found[0][~np.isnan(found[0])]) if layout.scales else None
        pca = np.full((layout.input_rows, 2), np.nan, np.float32)
        pca[order] = np.concatenate(team.map(lambda b: principal_components(job, b, 2), range(ROWS.parts(layout))))
    local = kept(near, truth, k) / np.maximum((truth[:, :k] >= 0).sum(1), 1)
    return Assessment(figures, order[judged], local, sigma, pca, *_history(job, order))
