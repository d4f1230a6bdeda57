"""Reading the rows in cell order. From here on, a row's id is its place in that order."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from bigtsne.kernels.cells import choose_probes
from bigtsne.kernels.maths import Array
from bigtsne.kernels.nearest import Cells
from bigtsne.stages.job import Job
from bigtsne.stages.partition import CELLS, ROWS

BATCH_BYTES = 4 << 20  # rows are scanned while the read has left them in cache


class Probing(NamedTuple):
    """Which cells a row searches besides its own."""

    probes: int
    wariness: float = 0.0  # of wide cells: in many dimensions their rows lie far from even a near centre


class Table:
    def __init__(self, job: Job) -> None:
        self._job, part = job, job.part(CELLS)
        self.centres, self._segments, self._firsts = (part.array(name) for name in ("centres", "segments", "firsts"))
        self._variances = part.array("variances")
        self.sizes = self._segments[:, 1] - self._segments[:, 0]
        self.starts = np.concatenate([[0], np.cumsum(self.sizes)])

    def cell_of(self, ids: Array) -> Array:
        return np.searchsorted(self.starts, ids, "right") - 1

    def probe(self, rows: Array, homes: Array, probing: Probing) -> Array:
        handicaps = probing.wariness * self._variances if probing.wariness else None
        return choose_probes(rows, homes, self.centres, probing.probes, handicaps)

    def cells_of_bucket(self, bucket: int) -> Array:
        return np.arange(*self._firsts[bucket : bucket + 2])

    def read(self, cells: Array) -> Cells:
        """The given cells, which must be in rising order."""
        ends = np.concatenate([[0], np.cumsum(self.sizes[cells])])
        rows = np.empty((ends[-1], self.centres.shape[1]), self.centres.dtype)
        cuts = np.searchsorted(cells, self._firsts)
        for bucket in np.flatnonzero(np.diff(cuts)).tolist():
            a, b = cuts[bucket : bucket + 2]
            self._job.part(ROWS, bucket).segments("rows", self._segments[cells[a:b]], rows[ends[a] : ends[b]])
        return Cells(rows, ends[:-1], ends[1:], self.starts[cells])

    def batches(self, cells: Array, rows: int | None = None) -> Iterator[Array]:
        """The cells in groups of about `rows` rows, or of a size that suits the cache."""
        rows = rows or BATCH_BYTES // (4 * self.centres.shape[1])
        numbers = (np.cumsum(self.sizes[cells]) - self.sizes[cells]) // max(rows, 1)
        for batch in np.split(cells, np.flatnonzero(np.diff(numbers)) + 1) if len(cells) else ():
            self._job.check()
            yield batch

    def take(self, ids: Array) -> Array:
        """The rows with these ids, which must be in rising order."""
        homes, out = self.cell_of(ids), np.empty((len(ids), self.centres.shape[1]), self.centres.dtype)
        for batch in self.batches(np.unique(homes)):
            found, (a, b) = self.read(batch), np.searchsorted(homes, [batch[0], batch[-1] + 1])
            at = np.searchsorted(batch, homes[a:b])
            out[a:b] = found.rows[found.begin[at] + ids[a:b] - found.base[at]]
        return out


def input_order(job: Job) -> Array:
    """The input row number of each id."""
    return np.concatenate([part.array("ids") for part in job.parts(ROWS)])
