"""Arrays in zarr's v3 format: uncompressed little-endian chunks, each ending in its CRC32C.

The zarr library reads these, but the pipeline does not go through it. It needs a missing chunk to be an
error, byte ranges with checksums of their own, and reads that land in its buffers without a copy.
"""

import contextlib
import itertools
import json
import zlib
from collections.abc import Iterator
from typing import Any

import google_crc32c
import numpy as np
import xxhash
from numpy.typing import NDArray

from bigtsne.errors import Damaged
from bigtsne.store.objects import Objects
from bigtsne.store.records import metadata_key

Array = NDArray[Any]


def raw(array: Array) -> Array:
    return array.reshape(-1).view(np.uint8)


def _crc(array: Array) -> bytes:
    return int(google_crc32c.value(raw(array))).to_bytes(4, "little")


def _form_crc(array: Array) -> int:
    """The chunks' checksums would not show a damaged shape or type."""
    return zlib.crc32(f"{array.dtype.name}{array.shape}".encode())


def _chunk_key(path: str, number: int, ndim: int) -> str:
    return f"{path}/c.{number}" + ".0" * (ndim - 1)


def write_array(
    objects: Objects, path: str, array: Array, chunk_rows: int | None = None, durable: bool = False
) -> None:
    """The metadata goes last, so the array does not exist until it is whole."""
    array = np.ascontiguousarray(array)
    height = max(min(chunk_rows or len(array), len(array)), 1)
    for number, at in enumerate(range(0, len(array) if array.size else 0, height)):
        chunk = array[at : at + height]
        if len(chunk) < height:
            chunk = np.concatenate([chunk, np.zeros((height - len(chunk), *array.shape[1:]), array.dtype)])
        objects.put(_chunk_key(path, number, array.ndim), raw(chunk).data, _crc(chunk), durable=durable)
    document = {
        "zarr_format": 3,
        "node_type": "array",
        "shape": array.shape,
        "data_type": array.dtype.name,
        "chunk_grid": {
            "name": "regular",
            "configuration": {"chunk_shape": [height, *(n or 1 for n in array.shape[1:])]},
        },
        "chunk_key_encoding": {"name": "default", "configuration": {"separator": "."}},
        "fill_value": "NaN" if array.dtype.kind == "f" else 0,
        "attributes": {"crc32": _form_crc(array)},
        "codecs": [{"name": "bytes", "configuration": {"endian": "little"}}, {"name": "crc32c"}],
    }
    objects.put(metadata_key(path), json.dumps(document).encode(), durable=durable)


@contextlib.contextmanager
def _reading(path: str) -> Iterator[None]:
    try:
        yield
    except (FileNotFoundError, EOFError, KeyError, TypeError, ValueError):
        raise Damaged(path) from None


def array_rows(objects: Objects, path: str) -> int:
    with _reading(path):
        return int(json.loads(objects.get(metadata_key(path)))["shape"][0])


def read_array(objects: Objects, path: str, out: Array | None = None) -> Array:
    with _reading(path):
        document = json.loads(objects.get(metadata_key(path)))
        shape, height = tuple(document["shape"]), document["chunk_grid"]["configuration"]["chunk_shape"][0]
        out = np.empty(shape, document["data_type"]) if out is None else out
        if out.shape != shape or document["attributes"]["crc32"] != _form_crc(out):
            raise Damaged(path)
        for number, at in enumerate(range(0, len(out) if out.size else 0, height)):
            wanted, stored = out[at : at + height], bytearray(4)
            chunk = wanted if len(wanted) == height else np.empty((height, *shape[1:]), out.dtype)
            spans = [(0, raw(chunk).data), (chunk.nbytes, memoryview(stored))]
            objects.read_into(_chunk_key(path, number, out.ndim), spans)
            if _crc(chunk) != stored:
                raise Damaged(path)
            if chunk is not wanted:
                wanted[:] = chunk[: len(wanted)]
    return out


def index_segments(array: Array, offsets: Array) -> Array:
    """(first row, end row, hash) of each run of rows, which lets one be read and checked alone."""
    bounds = list(zip(offsets[:-1].tolist(), offsets[1:].tolist(), strict=True))
    return np.array([(a, b, xxhash.xxh3_64_intdigest(raw(array[a:b]).data) >> 1) for a, b in bounds], np.int64).reshape(
        -1, 3
    )


def read_segments(objects: Objects, path: str, index: Array, out: Array) -> Array:
    """Read the runs of rows in `index` side by side into `out`."""
    if not out.size:
        return out
    row_bytes, buffer = out.nbytes // len(out), raw(out).data
    starts, sizes = index[:, 0] * row_bytes, (index[:, 1] - index[:, 0]) * row_bytes
    places = np.concatenate([[0], np.cumsum(sizes)]).tolist()
    breaks = [0, *(np.flatnonzero(starts[1:] != (starts + sizes)[:-1]) + 1).tolist(), len(index)]
    spans = [(int(starts[a]), buffer[places[a] : places[b]]) for a, b in itertools.pairwise(breaks)]
    with _reading(path):
        objects.read_into(_chunk_key(path, 0, out.ndim), spans)
    for a, b, expected in zip(places, places[1:], index[:, 2].tolist(), strict=False):
        if xxhash.xxh3_64_intdigest(buffer[a:b]) >> 1 != expected:
            raise Damaged(path)
    return out
