"""NumPy's .npy files, read by range: mapped pages would count against a worker's memory."""

import io

import numpy as np

from bigtsne.errors import InputError
from bigtsne.sources.base import Array, Source
from bigtsne.store.arrays import raw
from bigtsne.store.objects import open_objects


class NpySource(Source):
    def __init__(self, address: str) -> None:
        folder, self._key = address.rsplit("/", 1)
        self._objects, self.name = open_objects(folder or "/"), address
        try:
            head = self._bytes(12)
            short = np.lib.format.read_magic(io.BytesIO(head)) == (1, 0)
            self._start = (
                10 + int.from_bytes(head[8:10], "little") if short else 12 + int.from_bytes(head[8:], "little")
            )
            parse = np.lib.format.read_array_header_1_0 if short else np.lib.format.read_array_header_2_0
            shape, self._fortran, dtype = parse(io.BytesIO(self._bytes(min(self._start, 1 << 16))[8:]))
        except InputError:
            raise
        except Exception as error:  # the header is Python source, and fails in many ways
            raise InputError(f"{address} is not a .npy file: {error}") from None
        super().__init__(address, shape, dtype)

    def _fill(self, spans: list[tuple[int, memoryview]]) -> None:
        try:
            self._objects.read_into(self._key, spans)
        except EOFError:
            raise InputError(f"{self.name} is cut short; copy or write it again") from None
        except OSError as error:
            raise InputError(f"cannot read {self.name}: {error.strerror or 'it does not exist'}") from None

    def _bytes(self, count: int) -> bytearray:
        buffer = bytearray(count)
        self._fill([(0, memoryview(buffer))])
        return buffer

    def _read(self, start: int, stop: int) -> Array:
        size = self.dtype.itemsize
        if not self._fortran:
            rows = np.empty((stop - start, self.full_width), self.dtype)
            self._fill([(self._start + start * self.full_width * size, raw(rows).data)])
            return rows
        columns = np.empty((self.full_width, stop - start), self.dtype)
        self._fill(
            [(self._start + (c * self.rows + start) * size, raw(column).data) for c, column in enumerate(columns)]
        )
        return columns.T
