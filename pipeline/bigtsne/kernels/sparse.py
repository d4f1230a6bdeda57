"""Sparse rows: products with dense matrices, and the cell scan."""

from typing import Any

import numpy as np

from bigtsne.kernels.compiler import LANES, kernel
from bigtsne.kernels.lanes import load
from bigtsne.kernels.maths import HUGE, Array, f4
from bigtsne.kernels.nearest import TILE, Cells, Search, Visits, offer


def _arrays(rows: Any) -> tuple[Array, Array, Array]:
    return rows.indptr.astype(np.int64), rows.indices.astype(np.int32, copy=False).view(np.uint32), rows.data


@kernel
def _product(rows: Any, by_column: Any, by_row: Any, transposed: bool) -> None:
    offsets, columns, values = rows
    for i in range(len(offsets) - 1):
        for e in range(offsets[i], offsets[i + 1]):
            source, into = (by_row[i], by_column[columns[e]]) if transposed else (by_column[columns[e]], by_row[i])
            value = values[e]
            for f in range(len(into)):
                into[f] += value * source[f]


def times(rows: Any, matrix: Array) -> Array:
    """rows @ matrix"""
    out = np.zeros((rows.shape[0], matrix.shape[1]))
    _product(_arrays(rows), np.ascontiguousarray(matrix), out, False)
    return out


def add_transposed_times(rows: Any, matrix: Array, total: Array) -> None:
    """total += rows.T @ matrix"""
    _product(_arrays(rows), total, matrix, True)


@kernel
def _scan(
    queries: Any, cells: Any, visits: Any, lists: Any, slots: Any, panel: Any, sums: Any, ids: Any, square: Any
) -> None:
    """A tile of targets is made dense on the columns that it uses. All other columns share slot 0, which is zeros."""
    offsets, columns, values = cells.rows
    norms, dots = sums[0], sums[1]
    for cell in range(len(cells.begin)):
        for start in range(cells.begin[cell], cells.end[cell], TILE):
            size, used = min(TILE, cells.end[cell] - start), 1
            for j in range(TILE):
                ids[j], norms[j] = cells.base[cell] + start + j - cells.begin[cell], 0.0 if j < size else HUGE
            for j in range(size):
                for e in range(offsets[start + j], offsets[start + j + 1]):
                    if slots[columns[e]] == 0:
                        slots[columns[e]], used = used, used + 1
                    panel[slots[columns[e]], j] = values[e]
                    norms[j] += values[e] * values[e]
            for query in visits.askers[visits.begin[cell] : visits.end[cell]]:
                norm = 0.0
                for j in range(TILE):
                    dots[j] = 0.0
                for e in range(np.uint64(queries[0][query]), np.uint64(queries[0][query + 1])):
                    value, line = queries[2][e], panel[slots[queries[1][e]]]
                    norm += value * value
                    for j in range(len(dots)):
                        dots[j] += value * line[j]
                for j in range(TILE):
                    square[j] = min(max(norm + norms[j] - 2 * dots[j], 0.0), 1e36) if j < size else HUGE
                offer(lists, query, load(square, 0), load(square, LANES), ids, 0)
            for j in range(size):
                for e in range(offsets[start + j], offsets[start + j + 1]):
                    panel[slots[columns[e]], j] = 0.0
            for e in range(offsets[start], offsets[start + size]):
                slots[columns[e]] = 0


class SparseSearch(Search):
    """`Search` over CSR matrices of float64, whose precision lets distances come from inner products."""

    def __init__(self, queries: Any, k: int, own: Array | None = None) -> None:
        super().__init__(np.empty((queries.shape[0], 1), f4), k, own)
        self._queries, self._slots = _arrays(queries), np.zeros(queries.shape[1], np.uint32)

    def scan(self, cells: Cells, visits: Visits) -> None:
        rows: Any = cells.rows
        most = min(TILE * int(np.diff(rows.indptr).max(initial=0)), rows.nnz, len(self._slots))
        scratch = np.zeros((most + 1, TILE)), np.empty((2, TILE)), np.empty(TILE, np.int32), np.empty(TILE, f4)
        _scan(self._queries, cells._replace(rows=_arrays(rows)), visits, self._lists, self._slots, *scratch)  # type: ignore[arg-type]
