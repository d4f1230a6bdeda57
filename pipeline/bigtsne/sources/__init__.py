"""Readers: one for each format, each giving any range of rows."""

import os
from typing import Any

from bigtsne.errors import InputError
from bigtsne.settings import Settings
from bigtsne.sources.base import Source
from bigtsne.store.objects import open_objects


def open_source(data: Any, settings: Settings) -> Source:
    """A reader for a path, an address or an array, limited to the chosen columns."""
    source = _open_address(os.fspath(data), settings) if isinstance(data, str | os.PathLike) else _wrap(data, settings)
    return source.select(settings.columns)


def _open_address(address: str, settings: Settings) -> Source:
    address = open_objects(address).address
    if "://" not in address and not os.path.exists(address):
        raise InputError(f"{address} does not exist")
    if address.lower().endswith(".npy"):
        from bigtsne.sources.npy import NpySource

        if settings.key:
            raise InputError(f"{address} holds one array and no keys; leave out --key")
        return NpySource(address)
    if os.path.isfile(address):
        raise InputError(f"{address} is in no format that bigtsne reads; give a zarr array or a .npy file")
    from bigtsne.sources.zarr_array import open_zarr

    return open_zarr(address, settings)


def _wrap(data: Any, settings: Settings) -> Source:
    if isinstance(data, Source):
        return data
    if type(data).__module__.split(".")[0] == "zarr":
        from bigtsne.sources.zarr_array import wrap_zarr

        return wrap_zarr(data, settings)
    from bigtsne.sources.memory import wrap

    return wrap(data)
