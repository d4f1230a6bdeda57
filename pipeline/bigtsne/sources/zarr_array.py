"""zarr arrays, v2 or v3, alone or in a group."""

import asyncio
import warnings
from typing import Any

import numpy as np
import zarr
from zarr.core.sync import sync
from zarr.storage import LocalStore, MemoryStore, ObjectStore

from bigtsne.errors import InputError
from bigtsne.settings import Settings
from bigtsne.sources.base import Array, Source, listing
from bigtsne.store.objects import Bucket, open_objects


def open_node(address: str, path: str = "") -> Any:
    objects = open_objects(address)
    store = (
        ObjectStore(objects.store, read_only=True)
        if isinstance(objects, Bucket)
        else LocalStore(address, read_only=True)
    )
    try:
        with warnings.catch_warnings(action="ignore"):  # about stores that carry both versions' metadata
            return zarr.open(store, mode="r", path=path, use_consolidated=False)
    except Exception as error:
        reason = "it has no zarr metadata" if isinstance(error, FileNotFoundError) else str(error).split("\n")[0]
        raise InputError(f"cannot open {address} as zarr: {reason}") from None


def _pick(node: Any, name: str, key: str | None) -> Any:
    if isinstance(node, zarr.Array):
        if key:
            raise InputError(f"{name} is one array and has no keys; leave out --key")
        return node
    if key and isinstance(found := node.get(key.strip("/")), zarr.Array):
        return found
    with warnings.catch_warnings(action="ignore"):  # about files that are not zarr's
        arrays = {path: array for path, array in node.members(max_depth=None) if isinstance(array, zarr.Array)}
    if not key and len(arrays) == 1:
        return arrays.popitem()[1]
    problem = f"has no array {key!r}" if key else "is a group; choose an array with --key"
    raise InputError(f"{name} {problem}. Its arrays are: {listing(sorted(arrays)) or 'none'}")


class ZarrSource(Source):
    def __init__(self, array: Any, name: str, address: str | None, fill: bool) -> None:
        super().__init__(name, array.shape, array.dtype)
        self._array, self._address, self._path, self._fill = array, address, array.path, fill
        self.chunk_rows, self.portable = array.chunks[0], not isinstance(array.store, MemoryStore)

    def __getstate__(self) -> dict[str, Any]:
        """A worker opens the address itself, with its own credentials."""
        return {**self.__dict__, "_array": None if self._address else self._array}

    def _read(self, start: int, stop: int) -> Array:
        if self._array is None and self._address:
            self._array = open_node(self._address, self._path)
        try:
            rows = np.asarray(self._array[start:stop])
        except MemoryError:
            raise
        except Exception as error:  # each codec has errors of its own
            raise InputError(f"{self.name}: rows {start:,} to {stop - 1:,} cannot be read: {error}") from None
        if not self._fill:
            self._check_stored(rows, start)
        return rows

    def _check_stored(self, rows: Array, start: int) -> None:
        """zarr reads an absent chunk as the fill value, so rows of nothing else need a look at the store."""
        array, stored = self._array, self._array.shards or self._array.chunks
        fill, height = np.asarray(array.fill_value or 0, self.dtype), stored[0]
        for band in range(start // height, -(-(start + len(rows)) // height)):
            mine = rows[max(band * height - start, 0) : (band + 1) * height - start]
            if not all(((some == fill) | (some != some)).all() for some in (mine[0], mine)):
                continue
            places = [(band, c) for c in range(-(-self.full_width // stored[1]))] if array.ndim == 2 else [(band,)]
            if not any(sync(_exist([array.store_path / array.metadata.encode_chunk_key(p) for p in places]))):
                raise InputError(
                    f"{self.name}: rows {band * height:,} to {min((band + 1) * height, self.rows) - 1:,} have no stored"
                    f" chunk. Copy the array again or, if they really are all {fill}, pass --missing-chunks fill"
                )


async def _exist(paths: list[Any]) -> list[bool]:
    return await asyncio.gather(*(path.exists() for path in paths))


def open_zarr(address: str, settings: Settings) -> Source:
    array = _pick(open_node(address), address, settings.key)
    name = f"{address}/{array.path}".rstrip("/")
    return ZarrSource(array, name, address, settings.missing_chunks == "fill")


def wrap_zarr(node: Any, settings: Settings) -> Source:
    array = _pick(node, "the zarr input", settings.key)
    return ZarrSource(array, "the zarr array", None, settings.missing_chunks == "fill")
