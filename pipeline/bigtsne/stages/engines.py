"""Neighbours: the three searches. Each finds, for rows of the table, their nearest among all rows."""

import contextlib
import functools
import threading
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np

from bigtsne.kernels.compiler import uncached
from bigtsne.kernels.maths import HUGE, Array, f4
from bigtsne.kernels.nearest import Neighbors, Visits, group, merge
from bigtsne.kernels.team import one_blas_thread
from bigtsne.settings import FLAT_METRICS
from bigtsne.sources.base import stack
from bigtsne.stages.table import Probing, Table

PROBES_AT_ONCE = 1 << 23
HALO_VALUES = 1 << 25  # of the other partitions' rows that pynndescent sees at once
HALO_ROWS = 1 << 17


def scan(table: Table, ids: Array, k: int, probing: Probing) -> Neighbors:
    """Each row scans its own cell and the nearest others."""
    height = max(PROBES_AT_ONCE // max(probing.probes, 1), 1)
    if len(ids) > height:
        found = [scan(table, ids[at : at + height], k, probing) for at in range(0, len(ids), height)]
        return Neighbors(*(np.concatenate(arrays) for arrays in zip(*found, strict=True)))
    rows, homes, count = table.take(ids), table.cell_of(ids), len(table.sizes)
    search = table.search(rows, k, ids)

    def visit(visits: Visits, cells: Array) -> None:
        for batch in table.batches(cells[visits.end[cells] > visits.begin[cells]]):
            search.scan(table.read(batch), Visits(visits.askers, visits.begin[batch], visits.end[batch]))

    # Near cells go first: the sooner a row's bound is tight, the fewer candidates it has to keep.
    own = np.arange(homes[0], homes[-1] + 1)
    visit(group(homes, count), own)
    if probing.probes:
        visits = group(table.probe(table.points(ids, rows), homes, probing), count)
        for cells in (own, np.r_[: own[0], own[-1] + 1 : count]):
            visit(visits, cells)
    return search.result()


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


def _measure(metric: str, queries: Any, rows: Any, ids: Array) -> Array:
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


def exact(table: Table, queries: Any, ids: Array, cells: Array, k: int, metric: str) -> Neighbors:
    """Every query against every row of `cells`, which are consecutive."""
    if metric in FLAT_METRICS:
        search = table.search(queries, k, ids)
        for batch in table.batches(cells):
            search.scan_all(table.read(batch).rows, table.starts[batch[0]])
        return search.result()
    best = Neighbors(np.full((len(ids), k), -1, np.int32), np.full((len(ids), k), HUGE))
    for batch in table.batches(cells, (1 << 21) // len(ids) + k):
        rows = table.read(batch).rows
        places = np.tile(np.arange(rows.shape[0], dtype=np.int32), (len(ids), 1))
        found = Neighbors(places + np.int32(table.starts[batch[0]]), _measure(metric, queries, rows, places))
        found.square[found.ids == ids[:, None]] = np.inf
        best = merge([best, found], k)
    return best


_workqueue = threading.Lock()


@contextlib.contextmanager
def _one_thread() -> Iterator[None]:
    """pynndescent's result varies with its threads, and numba's workqueue aborts if two threads enter it."""
    import numba

    before = numba.get_num_threads()
    with _workqueue if numba.threading_layer() == "workqueue" else contextlib.nullcontext(), one_blas_thread():
        numba.set_num_threads(1)
        try:
            yield
        finally:
            numba.set_num_threads(before)


@functools.cache
def _pynndescent() -> Any:
    from pynndescent import NNDescent

    warnings.filterwarnings("ignore", module="pynndescent")  # about short lists, which `fill_short` mends
    return NNDescent


def nndescent(table: Table, ids: Array, k: int, probing: Probing, metric: str, effort: int) -> Neighbors:
    """pynndescent over a partition and its halo: the cells that its rows would probe."""
    own, homes = table.take(ids), table.cell_of(ids)
    points = table.points(ids, own)
    wanted = np.zeros(len(table.sizes), bool)
    wanted[homes] = True
    for at in range(0, len(ids) if probing.probes else 0, 4096):
        wanted[table.probe(points[at : at + 4096], homes[at : at + 4096], probing)] = True
    best = Neighbors(np.full((len(ids), k), -1, np.int32), np.full((len(ids), k), HUGE))
    for number, batch in enumerate(
        table.batches(np.flatnonzero(wanted), min(HALO_ROWS, HALO_VALUES * len(ids) // max(own.size, 1)))
    ):
        halo = np.concatenate([np.arange(*table.starts[cell : cell + 2]) for cell in batch])
        outside = (halo < ids[0]) | (halo > ids[-1])
        rows, names = stack([own, table.read(batch).rows[outside]]), np.concatenate([ids, halo[outside]])
        wide = min(max(k + 1, 16) << effort, len(names) - 1)
        with _one_thread():
            engine = _pynndescent()(
                rows.astype(f4, copy=False),
                "euclidean" if metric in FLAT_METRICS else metric,
                n_neighbors=wide,
                random_state=number,
            )
        places = np.ascontiguousarray(engine.neighbor_graph[0][: len(ids)], np.int32)
        found = Neighbors(names[places].astype(np.int32), _measure(metric, own, rows, np.maximum(places, 0)))
        found.square[(places < 0) | (found.ids == ids[:, None])] = np.inf
        best = merge([best, found], k, repeats=True)
    return best


def fill_short(table: Table, ids: Array, found: Neighbors, metric: str) -> None:
    """Rows that an approximate search left with too few neighbours get the exact ones."""
    short = np.flatnonzero(found.ids.min(1) < 0)
    if len(short):
        cells, k = np.arange(len(table.sizes)), found.ids.shape[1]
        found.ids[short], found.square[short] = exact(table, table.take(ids[short]), ids[short], cells, k, metric)
