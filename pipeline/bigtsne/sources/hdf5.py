"""HDF5 files: plain ones, AnnData's .h5ad, and MATLAB's from version 7.3."""

import contextlib
from collections.abc import Iterator
from typing import Any, NamedTuple

from bigtsne.settings import Settings
from bigtsne.sources import sparse
from bigtsne.sources.base import Array, Source, pick, require
from bigtsne.sources.files import open_file
from bigtsne.sources.memory import ArraySource
from bigtsne.sources.nodes import open_tree


class File(NamedTuple):
    name: str
    portable: bool = True

    @contextlib.contextmanager
    def open(self) -> Iterator[Any]:
        h5py = require("h5py", "reading HDF5", "hdf5")
        # Through a file object HDF5 takes no lock, which many cluster file systems would refuse.
        with open_file(self.name) as file, h5py.File(file, "r") as root:
            yield root

    def check_stored(self, array: Any, rows: Array, start: int, name: str) -> None:
        """HDF5 itself notices a file that is cut short."""


class Transposed(Source):
    """MATLAB stores a matrix by column."""

    def __init__(self, file: File, key: str, array: Any, beside: list[str]) -> None:
        super().__init__(f"{file.name}/{key}", array.shape[::-1], array.dtype)
        self._file, self._key, self._beside, self.chunk_rows = file, key, beside, (array.chunks or (1,))[-1]

    def _read(self, start: int, stop: int) -> Array:
        with self._file.open() as root:
            return self._narrow(root[self._key][:, start:stop].T)

    def annotations(self) -> list[str]:
        return self._beside

    def _annotation(self, name: str) -> Iterator[Array]:
        with self._file.open() as root:
            yield root[name][:].reshape(-1)


def read_matlab(address: str, settings: Settings) -> Source:
    with (file := File(address)).open() as root:
        shapes = {name: node.shape[::-1] for name, node in root.items() if getattr(node, "dtype", "O") != "O"}
        tall = {name: int(node.attrs["MATLAB_sparse"]) for name, node in root.items() if "MATLAB_sparse" in node.attrs}
        shapes |= {name: (rows, len(root[name]["jc"]) - 1) for name, rows in tall.items()}
        key = pick(address, shapes, settings.key)
        if key not in tall:
            beside = [
                name for name, shape in shapes.items() if sorted(shape) == [1, shapes[key][0]] and name not in tall
            ]
            return Transposed(file, key, root[key], beside)
        arrays = {ours: root[key][theirs] for ours, theirs in {"data": "data", "indices": "ir", "indptr": "jc"}.items()}
        return ArraySource(sparse.whole(address, arrays, shapes[key], True, False), f"{address}/{key}", ours=True)


def read(address: str, settings: Settings) -> list[Source]:
    return [open_tree(File(address), settings)]
