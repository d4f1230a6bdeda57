"""Reading the rows in cell order. From here on, a row's id is its place in that order."""

import functools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from bigtsne.kernels.cells import assign, choose_probes
from bigtsne.kernels.maths import Array
from bigtsne.kernels.nearest import Cells, Search
from bigtsne.kernels.sparse import SparseSearch
from bigtsne.settings import FLAT_METRICS
from bigtsne.sources.base import stack
from bigtsne.stages.job import Job, Step
from bigtsne.stages.metrics import MetricSearch
from bigtsne.stages.partition import CELLS, ROWS
from bigtsne.store.sparse import unpack

COARSE = 16
BATCH_BYTES = 4 << 20  # rows are scanned while the read has left them in cache


class Probing(NamedTuple):
    """Which cells a row searches besides its own."""

    probes: int
    wariness: float = 0.0  # of wide cells: in many dimensions their rows lie far from even a near centre


class Table:
    def __init__(self, job: Job, rows: Step = ROWS, cells: Step = CELLS) -> None:
        self._job, self._step, part = job, rows, job.part(cells)
        self.centres, self._segments, self._firsts = (part.array(name) for name in ("centres", "segments", "firsts"))
        self._variances = part.array("variances")
        self.sizes = self._segments[:, 1] - self._segments[:, 0]
        self.starts = np.concatenate([[0], np.cumsum(self.sizes)])

    def cell_of(self, ids: Array) -> Array:
        return np.searchsorted(self.starts, ids, "right") - 1

    def homes(self, points: Array) -> Array:
        """The nearest cell to each of these points, or nearly: from a coarse guess, the best of the cells around it."""
        stride = 1 if len(self.sizes) <= 512 else COARSE
        homes = assign(points, self.centres[::stride]) * stride
        for _ in range(2 if stride > 1 else 0):
            order = np.argsort(homes, kind="stable")
            homes[order] = choose_probes(points[order], homes[order], self.centres, 1, with_home=True)[:, 0]
        return homes

    def probe(self, rows: Array, homes: Array, probing: Probing) -> Array:
        handicaps = probing.wariness * self._variances if probing.wariness else None
        return choose_probes(rows, homes, self.centres, probing.probes, handicaps)

    def cells_of_bucket(self, bucket: int) -> Array:
        return np.arange(*self._firsts[bucket : bucket + 2])

    def _rows(self, bucket: int, cells: Array) -> Any:
        rows = np.empty((self.sizes[cells].sum(), self.centres.shape[1]), self.centres.dtype)
        return self._job.part(self._step, bucket).segments("rows", self._segments[cells], rows)

    def read(self, cells: Array) -> Cells:
        """The given cells, which must be in rising order."""
        ends, cuts = np.concatenate([[0], np.cumsum(self.sizes[cells])]), np.searchsorted(cells, self._firsts)
        pieces = [
            self._rows(bucket, cells[slice(*cuts[bucket : bucket + 2])])
            for bucket in np.flatnonzero(np.diff(cuts)).tolist()
        ]
        return Cells(stack(pieces), ends[:-1], ends[1:], self.starts[cells])

    def batches(self, cells: Array, rows: int | None = None) -> Iterator[Array]:
        """The cells in groups of about `rows` rows, or of a size that suits the cache."""
        rows = rows or BATCH_BYTES // (4 * self._job.layout.row_words)
        numbers = (np.cumsum(self.sizes[cells]) - self.sizes[cells]) // max(rows, 1)
        for batch in np.split(cells, np.flatnonzero(np.diff(numbers)) + 1) if len(cells) else ():
            self._job.check()
            yield batch

    def take(self, ids: Array) -> Any:
        """The rows with these ids, which must be in rising order."""
        homes, pieces = self.cell_of(ids), []
        for batch in self.batches(np.unique(homes)):
            found, (a, b) = self.read(batch), np.searchsorted(homes, [batch[0], batch[-1] + 1])
            at = np.searchsorted(batch, homes[a:b])
            pieces.append(found.rows[found.begin[at] + ids[a:b] - found.base[at]])
        return stack(pieces)

    def points(self, ids: Array, rows: Any) -> Array:
        """Where these rows lie among the cells."""
        return rows

    def search(self, queries: Any, k: int, ids: Array | None) -> Search:
        """Under the run's metric. `ids` are those of queries that are themselves rows of the table."""
        metric = self._job.settings.metric
        if metric not in FLAT_METRICS:
            return MetricSearch(queries, k, ids, metric)
        return (Search if isinstance(queries, np.ndarray) else SparseSearch)(queries, k, ids)


class SparseTable(Table):
    """The cells were cut in a dense stand-in, and distances are those of the sparse rows."""

    def __init__(self, job: Job, rows: Step, cells: Step) -> None:
        super().__init__(job, rows, cells)
        self._dense = Table(job, rows, cells)
        self._index = functools.cache(lambda bucket, name: job.part(rows, bucket).segment_index(name))

    def _rows(self, bucket: int, cells: Array) -> Any:
        def read(name: str, dtype: Any) -> Array:
            index = self._index(bucket, name)[cells - self._firsts[bucket]]
            return self._job.part(self._step, bucket).segments(
                name, index, np.empty((index[:, 1] - index[:, 0]).sum(), dtype)
            )

        return unpack(read, self._job.layout.input_width)

    def points(self, ids: Array, rows: Any) -> Array:
        return self._dense.take(ids)


def open_table(job: Job, rows: Step = ROWS, cells: Step = CELLS) -> Table:
    return (SparseTable if job.layout.stand_in else Table)(job, rows, cells)


def input_order(job: Job) -> Array:
    """The input row number of each id."""
    if job.layout.supplied:
        return np.arange(job.layout.rows)
    return np.concatenate([part.array("ids") for part in job.parts(ROWS)])
