"""Readers: one for each format, each giving any range of rows with their ids and labels."""

import glob
import importlib
import os
from collections.abc import Collection
from pathlib import Path
from typing import Any

from bigtsne.errors import InputError
from bigtsne.settings import Settings
from bigtsne.sources.base import Source, reading
from bigtsne.store.objects import Folder, open_objects

COMPRESSIONS = (".gz", ".bz2", ".xz", ".zst", ".zip")
READERS = {
    "npy": (".npy", ".npz"),
    "hdf5": (".h5ad", ".h5", ".hdf5", ".hdf"),
    "parquet": (".parquet", ".pq"),
    "delimited": tuple(text + packing for text in (".csv", ".tsv", ".txt", ".tab") for packing in ("", *COMPRESSIONS)),
    "fcs": (".fcs", ".lmd"),
    "matlab": (".mat",),
    "bhtsne": (".dat",),
    "zarr_array": (".zarr", ".zarr.zip"),
}
FOLDER_READERS = ("fcs", "parquet", "delimited")  # a folder means its files of the first of these that it has
ZARR_MARKS = {"zarr.json", ".zarray", ".zgroup"}


def _reader(address: str) -> str | None:
    return next((reader for reader, endings in READERS.items() if address.lower().endswith(endings)), None)


def _files_in(address: str) -> list[str]:
    objects = open_objects(address)
    if ZARR_MARKS & set(objects.children()):
        return [address]
    keys = objects.keys("")
    if any(key.rpartition("/")[2] in ZARR_MARKS for key in keys) and address.lower().endswith(".zarr"):
        return [address]
    # Spark's and macOS's own files start with these.
    keys = [key for key in keys if not any(part.startswith((".", "_")) for part in key.split("/"))]
    for reader in FOLDER_READERS:
        if found := [f"{address}/{key}" for key in keys if _reader(key) == reader]:
            return found
    raise InputError(f"{address} is no zarr store, and holds no FCS, Parquet or CSV file")


def _expand(given: str | os.PathLike[str]) -> list[str]:
    objects = open_objects(given)
    address, local = objects.address, isinstance(objects, Folder)
    if local and not os.path.exists(address):
        matches = sorted(glob.glob(os.path.expanduser(given), recursive=True))
        if not matches:
            raise InputError(f"{address} does not exist")
        return [file for match in matches for file in _expand(match)]
    with reading(address):
        whole = Path(address).is_file() if local else _reader(address) and not objects.children()
        return [address] if whole else _files_in(address)


def addresses(data: Any) -> list[str]:
    """The files that paths, folders and patterns stand for, in order. None if `data` is an array."""
    given = data if isinstance(data, list | tuple) else [data]
    if not given or not all(isinstance(one, str | os.PathLike) for one in given):
        return []
    return [file for one in given for file in _expand(one)]


def _open(address: str, settings: Settings) -> list[Source]:
    reader = "zarr_array" if os.path.isdir(address) else _reader(address)
    if reader is None and os.path.isfile(address):
        endings = " ".join(ending for endings in READERS.values() for ending in endings if ending.count(".") == 1)
        raise InputError(f"{address} is in no format that bigtsne reads; the name must end in one of {endings}")
    with reading(address):
        return importlib.import_module(f"bigtsne.sources.{reader or 'zarr_array'}").read(address, settings)


def stated_options(data: Any) -> dict[str, Any]:
    """Options that the input itself gives, as bhtsne's format does."""
    files = addresses(data)
    if len(files) != 1 or _reader(files[0]) != "bhtsne":
        return {}
    from bigtsne.sources.bhtsne import header

    with reading(files[0]):
        return header(files[0]).options


def open_source(data: Any, settings: Settings, labels: Collection[str] = ()) -> Source:
    """A reader for paths, addresses or an array. `labels` names the columns that are labels, not features."""
    from bigtsne.sources.joined import Joined
    from bigtsne.sources.memory import wrap

    files = addresses(data)
    parts = [part for address in files for part in _open(address, settings)] if files else [wrap(data, settings)]
    if not parts:
        raise InputError(f"{files[0]} has 0 rows; a map needs at least 3")
    source = parts[0] if len(parts) == 1 and not parts[0].labels else Joined(parts)
    return source.select(settings.columns, [*labels, *filter(None, [settings.id])])
