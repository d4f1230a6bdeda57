"""P as the optimiser sees it: whole or sampled, held in memory as far as it fits and streamed beyond."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from bigtsne.descent.schedule import ALL
from bigtsne.kernels.graph import SLACK, WEIGHT_SCALE, Graph, thin
from bigtsne.kernels.team import Team, ticket

EDGE_BYTES, ROW_BYTES = 6, 8
SAMPLE = 30_000  # edges


class StoredGraph(NamedTuple):
    load: Callable[[int], Graph]
    starts: list[int]  # the first row of each partition, and then the number of rows
    sizes: list[int]  # edges in each partition


def as_matrix(graph: Graph, columns: int) -> Any:
    """A SciPy matrix, on the scale of 1 a row."""
    import scipy.sparse

    values = graph.weights[:-SLACK].view(np.float16).astype(np.float32) / WEIGHT_SCALE
    offsets = graph.offsets.astype(np.int32 if len(values) < 2**31 else np.int64)
    return scipy.sparse.csr_array((values, graph.columns[:-SLACK].view(np.int32), offsets), (len(offsets) - 1, columns))


def normalised(p: Any) -> Any:
    """Each row of a SciPy matrix over its sum."""
    import scipy.sparse

    return (scipy.sparse.diags_array(1 / np.maximum(p.sum(1), np.float32(1e-20))) @ p).tocsr()


def from_matrix(p: Any) -> StoredGraph:
    """From a SciPy matrix on that scale, as one partition."""
    weights = np.clip(p.data * WEIGHT_SCALE, 2.0**-14, 65504).astype(np.float16).view(np.uint16)
    graph = Graph(p.indptr.astype(np.int64), *(np.pad(a, (0, SLACK)) for a in (p.indices.astype(np.uint32), weights)))
    return StoredGraph(lambda _: graph, [0, p.shape[0]], [p.nnz])


class Edges:
    def __init__(self, stored: StoredGraph, seed: int, budget: int, team: Team) -> None:
        self.stored, self.seed, self._team = stored, seed, team
        # A loading thread holds a partition, and its sample or its row sums. Loading may take a third of the budget.
        loading = 3 * (max(stored.sizes) * EDGE_BYTES + stored.starts[1] * ROW_BYTES) // 2
        self._loaders = min(max(budget // 3 // loading, 1), team.size)
        self._budget = budget - self._loaders * loading
        self._keep: int | None = None
        self._held = 0  # partitions, from the first
        self._sample: dict[int, Any] = {}

    @property
    def sample(self) -> list[Any]:
        """(rows, columns, weights) of evenly spaced edges of each partition that has been loaded."""
        return [self._sample[part] for part in sorted(self._sample)]

    def _load(self, part: int) -> Graph:
        keep = self._keep or ALL
        graph = self.stored.load(part)
        if part not in self._sample:
            at = np.arange(0, self.stored.sizes[part], sum(self.stored.sizes) // SAMPLE + 1)
            rows = np.searchsorted(graph.offsets, at, "right") - 1 + self.stored.starts[part]
            self._sample[part] = rows, graph.columns[at].astype(np.int64), graph.weights[at].view("f2").astype("f4")
        return graph if keep == ALL else thin(graph, keep, np.random.default_rng([self.seed, part]))

    def use(self, keep: int) -> None:
        """Switch to `keep` sampled edges a row, or to all of them."""
        starts = np.array(self.stored.starts)
        if keep == self._keep:
            return
        ends = np.cumsum([0, *self.stored.sizes]) if keep == ALL else starts * keep
        held = max(int(np.searchsorted(ends * EDGE_BYTES + starts * ROW_BYTES, self._budget, "right")) - 1, 0)
        self._keep, self._held, self._resident = keep, held, None  # free the old edges before the new ones come
        joined = Graph(np.zeros(starts[held] + 1, np.int64), *(np.zeros(ends[held] + SLACK, t) for t in ("u4", "u2")))

        def fill(part: int) -> None:
            graph, (begin, end) = self._load(part), ends[part : part + 2]
            joined.offsets[starts[part] + 1 : starts[part + 1] + 1] = graph.offsets[1:] + begin
            joined.columns[begin:end], joined.weights[begin:end] = graph.columns[:-SLACK], graph.weights[:-SLACK]

        self._team.map(fill, range(held), self._loaders)
        self._resident = joined

    def _partition(self, part: int) -> Graph:
        if self._resident is None or part >= self._held:
            return self._load(part)
        starts = self.stored.starts
        return self._resident._replace(offsets=self._resident.offsets[starts[part] : starts[part + 1] + 1])

    def each(self, work: Callable[[Graph, int], Any]) -> list[Any]:
        """work(partition, its first row) for each partition, in order."""
        parts = len(self.stored.sizes)
        width = None if self._held == parts else self._loaders
        return self._team.map(lambda part: work(self._partition(part), self.stored.starts[part]), range(parts), width)

    def run(self, kernel: Callable[..., None], *args: Any) -> None:
        """kernel(ticket, graph, its first row, *args) over all rows. Rows are independent, so any split is alike."""
        self._team.run(kernel, self._resident, 0, *args)
        streamed = range(self._held, len(self.stored.sizes))
        if streamed:
            self._team.map(
                lambda p: kernel(ticket(), self._load(p), self.stored.starts[p], *args), streamed, self._loaders
            )
