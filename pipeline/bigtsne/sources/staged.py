"""An input that workers cannot reach, or that can only be read from the top, copied into the run for the job."""

from collections.abc import Callable
from typing import Any

import numpy as np

from bigtsne.sources.base import Array, Source, stack
from bigtsne.sources.memory import DaskSource
from bigtsne.store.objects import Objects
from bigtsne.store.parts import Part


class StagedSource(Source):
    def __init__(self, original: Source, objects: Objects, path: str) -> None:
        super().__init__(original.name, (original.rows, original.width), original.dtype, original.column_names())
        self._objects, self._path, self._numbers, self.filled = objects, path, original.chosen, original.filled
        self.origins = original.origins
        self.chunk_rows = 1 << max(((1 << 23) // self.row_bytes).bit_length() - 1, 0)

    def column_name(self, column: int) -> str:
        return str(self._numbers[column]) if self.names is None else super().column_name(column)

    def write(self, rows: Any, block_id: tuple[int, ...]) -> Array:
        part = Part(self._objects, f"{self._path}/{block_id[0]}")
        if self.filled is None:
            rows = rows.toarray() if hasattr(rows, "toarray") else rows
            part.commit(rows=rows.astype(np.float32 if np.can_cast(rows.dtype, np.float32) else np.float64))
        else:
            part.commit(data=rows.data, indices=rows.indices, indptr=rows.indptr)
        return np.zeros((1, 1))

    def _chunk(self, number: int) -> Any:
        part = Part(self._objects, f"{self._path}/{number}")
        if self.filled is None:
            return part.array("rows")
        import scipy.sparse

        arrays = tuple(part.array(name) for name in ("data", "indices", "indptr"))
        return scipy.sparse.csr_array(arrays, (len(arrays[2]) - 1, self.width))

    def _read(self, start: int, stop: int) -> Any:
        rows = stack([self._chunk(number) for number in range(start // self.chunk_rows, -(-stop // self.chunk_rows))])
        return rows[start % self.chunk_rows : start % self.chunk_rows + stop - start]


def stage(
    source: Source, objects: Objects, path: str, compute: Callable[[Any], None], check: Callable[[], None]
) -> Source:
    """A Dask array is written by its own cluster; anything else from here, a slice at a time."""
    staged = StagedSource(source, objects, path)
    height = staged.chunk_rows
    if isinstance(source, DaskSource):
        array = source.array.reshape(source.rows, -1)[:, source.chosen].rechunk((height, -1))
        compute(array.map_blocks(staged.write, chunks=(1, 1), meta=np.zeros((0, 0))).sum())
    else:
        for number, start in enumerate(range(0, source.rows, height)):
            check()
            staged.write(source.slice(start, min(start + height, source.rows)), (number,))
    return staged
