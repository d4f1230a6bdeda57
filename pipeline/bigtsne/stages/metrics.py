"""Distances under pynndescent's metrics, and a search that measures every pair with them."""

from typing import Any

import numpy as np

from bigtsne.kernels.compiler import uncached
from bigtsne.kernels.maths import HUGE, Array, f4
from bigtsne.kernels.nearest import Cells, Neighbors, Search, Visits, merge
from bigtsne.settings import FLAT_METRICS

PAIRS_AT_ONCE = 1 << 21


@uncached
def _distances(distance: Any, queries: Any, rows: Any, ids: Any, out: Any) -> None:
    for i in range(len(ids)):
        for j in range(ids.shape[1]):
            out[i, j] = distance(queries[i], rows[ids[i, j]])


@uncached
def _sparse_distances(distance: Any, more: Any, queries: Any, rows: Any, ids: Any, out: Any) -> None:
    for i in range(len(ids)):
        a, b = queries[0][i], queries[0][i + 1]
        for j in range(ids.shape[1]):
            c, d = rows[0][ids[i, j]], rows[0][ids[i, j] + 1]
            out[i, j] = distance(queries[1][a:b], queries[2][a:b], rows[1][c:d], rows[2][c:d], *more)


def measure(metric: str, queries: Any, rows: Any, ids: Array) -> Array:
    """Squared distances, by pynndescent's own functions."""
    from pynndescent import distances, sparse

    out, name = np.empty(ids.shape), "euclidean" if metric in FLAT_METRICS else metric
    if isinstance(rows, np.ndarray):
        _distances(distances.named_distances[name], queries, rows, ids, out)
    else:
        arrays = ((m.indptr, m.indices.astype(np.int32), m.data.astype(f4)) for m in (queries, rows))
        more = (rows.shape[1],) * (name in sparse.sparse_need_n_features)
        _sparse_distances(sparse.sparse_named_distances[name], more, *arrays, ids, out)
    return np.square(np.clip(np.nan_to_num(out, nan=1e18), 0, 1e18)).astype(f4)


class MetricSearch(Search):
    """`Search` under any of those metrics, for dense or sparse rows."""

    def __init__(self, queries: Any, k: int, own: Array | None, metric: str) -> None:
        self.queries, self.k, self._metric, shape = queries, k, metric, (queries.shape[0], k)
        self._own = np.full(shape[0], -1) if own is None else own
        self._best = Neighbors(np.full(shape, -1, np.int32), np.full(shape, HUGE))

    def scan(self, cells: Cells, visits: Visits) -> None:
        for begin, end, base, low, high in zip(*cells[1:], visits.begin, visits.end, strict=True):
            rows, height = cells.rows[begin:end], max(PAIRS_AT_ONCE // (end - begin + self.k), 1)
            for who in (visits.askers[at : min(at + height, high)] for at in range(low, high, height)):
                places = np.tile(np.arange(end - begin, dtype=np.int32), (len(who), 1))
                found = Neighbors(places + np.int32(base), measure(self._metric, self.queries[who], rows, places))
                found.square[found.ids == self._own[who, None]] = np.inf
                so_far = Neighbors(self._best.ids[who], self._best.square[who])
                self._best.ids[who], self._best.square[who] = merge([so_far, found], self.k)

    def result(self) -> Neighbors:
        return self._best
