"""Text files, plain or compressed."""

import bz2
import contextlib
import gzip
import lzma
import zipfile
from collections.abc import Iterator
from typing import Any

import charset_normalizer

from bigtsne.errors import InputError
from bigtsne.sources.base import require
from bigtsne.sources.files import open_file


def _only_member(file: Any) -> Any:
    archive = zipfile.ZipFile(file)
    names = [name for name in archive.namelist() if not name.startswith("__MACOSX") and not name.endswith("/")]
    if len(names) != 1:
        raise ValueError(f"the zip holds {len(names)} files, and must hold one")
    return archive.open(names[0])


def _zstd(file: Any) -> Any:
    return require("pyarrow", "reading .zst", "tables").CompressedInputStream(file, "zstd")


UNPACKERS: dict[str, Any] = {"gz": gzip.open, "bz2": bz2.open, "xz": lzma.open, "zip": _only_member, "zst": _zstd}


@contextlib.contextmanager
def unpacked(address: str) -> Iterator[Any]:
    with open_file(address) as file:
        yield UNPACKERS.get(address.rpartition(".")[2].lower(), lambda plain: plain)(file)


def decode(address: str, data: bytes) -> tuple[str, str]:
    """(text, encoding), among those that spreadsheets save."""
    found = charset_normalizer.from_bytes(data, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1).best()
    if found is None:
        raise InputError(f"{address} is not text in UTF-8, UTF-16 or Windows-1252")
    return str(found), found.encoding
