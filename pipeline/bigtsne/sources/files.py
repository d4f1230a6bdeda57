"""A file by its path or its s3:// address."""

import io
from typing import IO, Any

from bigtsne.errors import InputError
from bigtsne.settings import Settings
from bigtsne.store.objects import Bucket, open_objects


class _Remote(io.RawIOBase):
    def __init__(self, bucket: Bucket, key: str) -> None:
        self._bucket, self._key, self._at, self._size = bucket, key, 0, bucket.size(key)

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = 0) -> int:
        self._at = offset + (0, self._at, self._size)[whence]
        return self._at

    def readinto(self, buffer: Any) -> int:
        wanted = memoryview(buffer).cast("B")[: max(self._size - self._at, 0)]
        self._bucket.read_into(self._key, [(self._at, wanted)])
        self._at += len(wanted)
        return len(wanted)


def open_file(address: str) -> IO[bytes]:
    folder, key = address.rsplit("/", 1)
    objects = open_objects(folder or "/")
    return io.BufferedReader(_Remote(objects, key), 1 << 20) if isinstance(objects, Bucket) else open(address, "rb")


def fill(file: Any, array: Any, name: str) -> Any:
    """Read exactly the bytes of a contiguous array."""
    if array.size and file.readinto(array.reshape(-1).view("u1")) < array.nbytes:
        raise InputError(f"{name} is cut short; copy or write it again")
    return array


def refuse_key(address: str, settings: Settings) -> None:
    if settings.key:
        raise InputError(f"{address} holds one table and no keys; leave out --key")
