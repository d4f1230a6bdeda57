"""Neighbours: the three searches. Each finds, for rows of the table, their nearest among all rows."""

import contextlib
import functools
import threading
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from bigtsne.kernels.maths import HUGE, Array, f4
from bigtsne.kernels.nearest import Neighbors, Search, Visits, group, merge
from bigtsne.kernels.team import one_blas_thread
from bigtsne.settings import FLAT_METRICS
from bigtsne.sources.base import stack
from bigtsne.stages.metrics import measure
from bigtsne.stages.table import Probing, Table

PROBES_AT_ONCE = 1 << 23
HALO_VALUES = 1 << 25  # of the other partitions' rows that pynndescent sees at once
HALO_ROWS = 1 << 17


def _visit(table: Table, search: Search, visits: Visits, cells: Array) -> None:
    for batch in table.batches(cells[visits.end[cells] > visits.begin[cells]]):
        search.scan(table.read(batch), Visits(visits.askers, visits.begin[batch], visits.end[batch]))


def _in_turns(rows: int, probing: Probing, search: Callable[[slice], Neighbors]) -> Neighbors:
    height = max(PROBES_AT_ONCE // max(probing.probes, 1), 1)
    found = [search(slice(at, at + height)) for at in range(0, rows, height)]
    return found[0] if len(found) == 1 else Neighbors(*(np.concatenate(a) for a in zip(*found, strict=True)))


def scan(table: Table, all_ids: Array, k: int, probing: Probing) -> Neighbors:
    """Each row scans its own cell and the nearest others."""

    def some(span: slice) -> Neighbors:
        ids, count = all_ids[span], len(table.sizes)
        rows, homes = table.take(ids), table.cell_of(ids)
        # Near cells go first: the sooner a row's bound is tight, the fewer candidates it has to keep.
        search, own = table.search(rows, k, ids), np.arange(homes[0], homes[-1] + 1)
        _visit(table, search, group(homes, count), own)
        if probing.probes:
            visits = group(table.probe(table.points(ids, rows), homes, probing), count)
            for cells in (own, np.r_[: own[0], own[-1] + 1 : count]):
                _visit(table, search, visits, cells)
        return search.result()

    return _in_turns(len(all_ids), probing, some)


def scan_strangers(table: Table, rows: Any, points: Array, homes: Array, k: int, probing: Probing) -> Neighbors:
    """The same for rows that the table does not hold, sorted by home. Each meets its cells in an order of its own."""
    count, cells = len(table.sizes), np.arange(len(table.sizes))
    if probing.probes == count - 1:
        return exact(table, rows, None, cells, k)

    def some(span: slice) -> Neighbors:
        search = table.search(rows[span], k, None)
        _visit(table, search, group(homes[span], count), cells)
        _visit(table, search, group(table.probe(points[span], homes[span], probing), count), cells)
        return search.result()

    found = _in_turns(len(homes), probing, some)
    if len(short := np.flatnonzero(found.ids.min(1) < 0)):
        found.ids[short], found.square[short] = exact(table, rows[short], None, cells, k)
    return found


def exact(table: Table, queries: Any, ids: Array | None, cells: Array, k: int) -> Neighbors:
    """Every query against every row of `cells`, which are consecutive."""
    search = table.search(queries, k, ids)
    for batch in table.batches(cells):
        search.scan_all(table.read(batch).rows, table.starts[batch[0]])
    return search.result()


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
        found = Neighbors(names[places].astype(np.int32), measure(metric, own, rows, np.maximum(places, 0)))
        found.square[(places < 0) | (found.ids == ids[:, None])] = np.inf
        best = merge([best, found], k, repeats=True)
    return best


def fill_short(table: Table, ids: Array, found: Neighbors) -> None:
    """Rows that an approximate search left with too few neighbours get the exact ones."""
    short = np.flatnonzero(found.ids.min(1) < 0)
    if len(short):
        cells, k = np.arange(len(table.sizes)), found.ids.shape[1]
        found.ids[short], found.square[short] = exact(table, table.take(ids[short]), ids[short], cells, k)
