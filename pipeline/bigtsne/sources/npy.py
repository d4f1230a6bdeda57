"""NumPy's .npy and .npz, and SciPy's sparse .npz. Read by range: mapped pages would count against a worker."""

import zipfile
from collections.abc import Iterator
from typing import IO, Any, NamedTuple

import numpy as np

from bigtsne.settings import Settings
from bigtsne.sources.base import Array, Source, StreamSource, pick
from bigtsne.sources.files import fill, open_file, refuse_key
from bigtsne.sources.memory import ArraySource


class Header(NamedTuple):
    shape: tuple[int, ...]
    fortran: bool
    dtype: Any
    start: int


def _header(file: IO[bytes]) -> Header:
    short = np.lib.format.read_magic(file) == (1, 0)
    return Header(
        *(np.lib.format.read_array_header_1_0 if short else np.lib.format.read_array_header_2_0)(file), file.tell()
    )


class RawSource(Source):
    """Numbers one after another in a file."""

    def __init__(self, address: str, header: Header) -> None:
        super().__init__(address, header.shape, header.dtype)
        self._header = header

    def _read(self, start: int, stop: int) -> Array:
        size, begin = self.dtype.itemsize, self._header.start
        with open_file(self.name) as file:
            if not self._header.fortran:
                file.seek(begin + start * self.full_width * size)
                return self._narrow(fill(file, np.empty((stop - start, self.full_width), self.dtype), self.name))
            columns = np.empty((self.width, stop - start), self.dtype)
            for at, column in zip(self.chosen.tolist(), columns, strict=True):
                file.seek(begin + (at * self.rows + start) * size)
                fill(file, column, self.name)
            return columns.T


class MemberSource(StreamSource):
    """An array in a .npz, which may be compressed."""

    sequential = True

    def __init__(self, address: str, key: str, headers: dict[str, Header]) -> None:
        super().__init__(f"{address}/{key}", headers[key].shape, headers[key].dtype)
        self._address, self._key = address, key
        self._beside = [name for name, header in headers.items() if header.shape in ((self.rows,), (self.rows, 1))]

    def _batches(self, start: int) -> Iterator[tuple[int, Array]]:
        height = max((1 << 22) // self.row_bytes, 1)
        with open_file(self._address) as file, zipfile.ZipFile(file).open(f"{self._key}.npy") as member:
            _header(member)
            for at in range(0, self.rows, height):
                rows = np.empty((min(height, self.rows - at), self.full_width), self.dtype)
                yield at, self._narrow(fill(member, rows, self.name))

    def annotations(self) -> list[str]:
        return self._beside

    def _annotation(self, name: str) -> Iterator[Array]:
        with open_file(self._address) as file:
            yield np.load(file)[name].reshape(-1)


def _read_archive(address: str, file: IO[bytes], settings: Settings) -> Source:
    archive = zipfile.ZipFile(file)
    headers = {name[:-4]: _header(archive.open(name)) for name in archive.namelist() if name.endswith(".npy")}
    file.seek(0)
    if {"format", "shape", "data"} <= headers.keys():
        from bigtsne.sources.sparse import from_archive

        refuse_key(address, settings)
        return from_archive(address, np.load(file), settings)
    key = pick(address, {name: header.shape for name, header in headers.items()}, settings.key)
    source = MemberSource(address, key, headers)
    if not headers[key].fortran:
        return source
    arrays = np.load(file)
    return ArraySource(
        arrays[key], source.name, beside={name: arrays[name] for name in source.annotations()}, ours=True
    )


def read(address: str, settings: Settings) -> list[Source]:
    with open_file(address) as file:
        if address.lower().endswith(".npz"):
            return [_read_archive(address, file, settings)]
        refuse_key(address, settings)
        return [RawSource(address, _header(file))]
