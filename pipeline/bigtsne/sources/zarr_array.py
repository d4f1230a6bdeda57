"""zarr stores, v2 or v3: an array alone or in a group, or AnnData; in a folder, a zip file or on S3."""

import asyncio
import contextlib
import dataclasses
import warnings
import zipfile
from collections.abc import Iterator
from typing import Any

import numpy as np
import zarr
from zarr.core.sync import sync
from zarr.storage import LocalStore, MemoryStore, ObjectStore, ZipStore

from bigtsne.errors import InputError
from bigtsne.settings import Settings
from bigtsne.sources import ZARR_MARKS
from bigtsne.sources.base import Array, Source
from bigtsne.sources.nodes import open_tree
from bigtsne.store.objects import Bucket, open_objects


def _open(address: str) -> Any:
    """The top group may lie further down: in a folder within a zip, or under levels that have no metadata."""
    objects, keys = open_objects(address), []
    store: Any = LocalStore(address, read_only=True)
    if isinstance(objects, Bucket):
        store = ObjectStore(objects.store, read_only=True)
    if zipfile.is_zipfile(address):
        with zipfile.ZipFile(address) as archive:
            store, keys = ZipStore(address, mode="r"), archive.namelist()
    elif not ZARR_MARKS & set(objects.children()):
        keys = objects.keys("")
    marks = [key.rpartition("/") for key in keys]
    path = min((folder for folder, _, name in marks if name in ZARR_MARKS), key=len, default="")
    with warnings.catch_warnings(action="ignore"):  # about stores that carry both versions' metadata
        return zarr.open(store, mode="r", path=path, use_consolidated=False)


async def _exist(paths: list[Any]) -> list[bool]:
    return await asyncio.gather(*(path.exists() for path in paths))


class Store:
    def __init__(self, name: str, settings: Settings, root: Any = None) -> None:
        self.name, self._fill, self._root, self._given = name, settings.missing_chunks == "fill", root, root is not None
        self.portable = root is None or not isinstance(root.store, MemoryStore)

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_root": self._root if self._given else None}

    @contextlib.contextmanager
    def open(self) -> Iterator[Any]:
        if self._root is None:
            self._root = _open(self.name)
        yield self._root

    def check_stored(self, array: Any, rows: Array, start: int, name: str) -> None:
        """zarr reads an absent chunk as the fill value, so rows of nothing else need a look at the store."""
        stored, fill = array.shards or array.chunks, np.asarray(array.fill_value or 0, rows.dtype)
        height = stored[0]
        for band in range(start // height, -(-(start + len(rows)) // height)) if len(rows) and not self._fill else ():
            mine = rows[max(band * height - start, 0) : (band + 1) * height - start]
            if not all(((some == fill) | (some != some)).all() for some in (mine[0], mine)):
                continue
            places = [(band, c) for c in range(-(-array.shape[1] // stored[1]))] if array.ndim == 2 else [(band,)]
            if not any(sync(_exist([array.store_path / array.metadata.encode_chunk_key(p) for p in places]))):
                raise InputError(
                    f"{name}: rows {band * height:,} to {min((band + 1) * height, array.shape[0]) - 1:,} have no stored"
                    f" chunk. Copy the array again or, if they really are all {fill}, pass --missing-chunks fill"
                )


def read(address: str, settings: Settings) -> list[Source]:
    with (store := Store(address, settings)).open() as root:
        key = settings.key and settings.key.strip("/").removeprefix(f"{root.path}/")
    return [open_tree(store, dataclasses.replace(settings, key=key))]


def wrap_zarr(node: Any, settings: Settings) -> Source:
    return open_tree(Store("the zarr input", settings, node), settings)
