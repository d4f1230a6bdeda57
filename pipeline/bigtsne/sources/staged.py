"""An input that workers cannot reach, copied into the run for as long as the job lasts."""

import copy
from collections.abc import Callable
from typing import Any

import numpy as np

from bigtsne.sources.base import Array, Source
from bigtsne.sources.memory import DaskSource
from bigtsne.store.arrays import read_array, write_array
from bigtsne.store.objects import Objects


class StagedSource(Source):
    def __init__(self, original: Source, objects: Objects, path: str, height: int) -> None:
        self._shown = [original.column_name(column) for column in range(original.width)]
        super().__init__(original.name, (original.rows, original.width), original.dtype)
        self._objects, self._path, self.chunk_rows = objects, path, height

    def column_name(self, column: int) -> str:
        return self._shown[column]

    def write(self, rows: Array, block_id: tuple[int, ...]) -> Array:
        rows = rows.astype(np.float32 if np.can_cast(rows.dtype, np.float32) else np.float64)
        write_array(self._objects, f"{self._path}/{block_id[0]}", rows)
        return np.zeros((1, 1))

    def _read(self, start: int, stop: int) -> Array:
        numbers = range(start // self.chunk_rows, -(-stop // self.chunk_rows))
        rows = np.concatenate([read_array(self._objects, f"{self._path}/{number}") for number in numbers])
        return rows[start % self.chunk_rows :][: stop - start]


def stage(source: Source, objects: Objects, path: str, compute: Callable[[Any], None]) -> Source:
    """A Dask array is written by its own cluster; anything else from here, a slice at a time."""
    height = max((1 << 22) // source.width, 1)
    staged = StagedSource(source, objects, path, height)
    if isinstance(source, DaskSource):
        array = source.array.reshape(source.rows, -1)[:, source.chosen].rechunk((height, -1))
        compute(array.map_blocks(copy.copy(staged).write, chunks=(1, 1), meta=np.zeros((0, 0))).sum())
    else:
        for number, start in enumerate(range(0, source.rows, height)):
            staged.write(source.slice(start, min(start + height, source.rows)), (number,))
    return staged
