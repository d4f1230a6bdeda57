"""Named byte strings in a folder, an S3 bucket or memory. A write is seen whole or not at all."""

import contextlib
import os
import shutil
import uuid
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from datetime import timedelta
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from bigtsne.errors import BigTSNEError, InputError

PARTIAL = ".partial"


class Objects(ABC):
    """A missing key raises FileNotFoundError, and a range past the end EOFError."""

    address: str

    @abstractmethod
    def get(self, key: str) -> bytes: ...

    @abstractmethod
    def read_into(self, key: str, spans: Sequence[tuple[int, memoryview]]) -> None:
        """Fill each buffer from its offset."""

    @abstractmethod
    def put(self, key: str, *pieces: Any, exclusive: bool = False, durable: bool = False) -> None:
        """`exclusive` raises FileExistsError instead of replacing; `durable` survives a power cut."""

    @abstractmethod
    def children(self, prefix: str = "") -> list[str]: ...

    @abstractmethod
    def keys(self, prefix: str) -> list[str]:
        """Every key below `prefix`."""

    @abstractmethod
    def delete(self, key: str) -> None:
        """Remove a key or all below it, if there is any."""

    def free_bytes(self) -> float:
        return float("inf")

    def copy(self, key: str, target: "Objects", to: str) -> None:
        target.put(to, self.get(key))


class Folder(Objects):
    def __init__(self, path: str) -> None:
        self.address = os.path.abspath(path)

    def path(self, key: str) -> Path:
        return Path(self.address, key)

    def get(self, key: str) -> bytes:
        return self.path(key).read_bytes()

    def read_into(self, key: str, spans: Sequence[tuple[int, memoryview]]) -> None:
        with self.path(key).open("rb") as file:
            for offset, buffer in spans:
                file.seek(offset)
                if file.readinto(buffer) < len(buffer):
                    raise EOFError(key)

    def put(self, key: str, *pieces: Any, exclusive: bool = False, durable: bool = False) -> None:
        path = self.path(key)
        path.parent.mkdir(parents=True, exist_ok=True)
        partial = path.with_name(f".{uuid.uuid4().hex}{PARTIAL}")
        try:
            with partial.open("wb") as file:
                file.writelines(pieces)
                if durable:
                    file.flush()
                    os.fsync(file.fileno())
            (os.link if exclusive else os.replace)(partial, path)
        finally:
            partial.unlink(missing_ok=True)

    def children(self, prefix: str = "") -> list[str]:
        try:
            return sorted(name for name in os.listdir(self.path(prefix)) if not name.endswith(PARTIAL))
        except FileNotFoundError:
            return []

    def keys(self, prefix: str) -> list[str]:
        files = (path for path in self.path(prefix).rglob("*") if path.is_file() and path.suffix != PARTIAL)
        return sorted(str(path.relative_to(self.address)) for path in files)

    def delete(self, key: str) -> None:
        if self.path(key).is_dir():
            shutil.rmtree(self.path(key), ignore_errors=True)  # a second copy of a task may be at work in it
        else:
            self.path(key).unlink(missing_ok=True)

    def free_bytes(self) -> float:
        usage = shutil.disk_usage(next(path for path in self.path("x").parents if path.exists()))
        return usage.free if usage.total else super().free_bytes()  # some mounts report no size

    def copy(self, key: str, target: Objects, to: str) -> None:
        """A hard link costs no space, and is safe because no file is ever changed in place."""
        if isinstance(target, Folder):
            with contextlib.suppress(OSError):
                target.path(to).parent.mkdir(parents=True, exist_ok=True)
                return os.link(self.path(key), target.path(to))
        return super().copy(key, target, to)


class Bucket(Objects):
    """An S3 prefix, or with no address a store in this process's memory."""

    def __init__(self, address: str = "") -> None:
        from obstore.store import MemoryStore, S3Store

        self.address = address.rstrip("/")
        self.store: Any = MemoryStore()
        if address:
            plain = any(os.environ.get(f"AWS_{name}", "").startswith("http:") for name in ("ENDPOINT_URL", "ENDPOINT"))
            retries: Any = {"max_retries": 10, "retry_timeout": timedelta(minutes=2)}
            self.store = S3Store.from_url(self.address, client_options={"allow_http": plain}, retry_config=retries)

    def __reduce__(self) -> Any:
        """Of S3 only the address travels: a worker uses its own credentials."""
        return Bucket, (self.address,), None if self.address else {key: self.get(key) for key in self.keys("")}

    def __setstate__(self, contents: dict[str, bytes]) -> None:
        for key, value in contents.items():
            self.put(key, value)

    @contextlib.contextmanager
    def _errors(self, key: str) -> Iterator[None]:
        from obstore import exceptions

        try:
            yield
        except exceptions.AlreadyExistsError:
            raise FileExistsError(key) from None
        except exceptions.BaseError as error:
            # No access, or no such bucket, is the caller's to mend; anything else has outlasted the retries.
            refused = isinstance(error, exceptions.PermissionDeniedError | exceptions.UnauthenticatedError)
            kind = (
                InputError
                if refused or any(code in str(error) for code in ("403 Forbidden", "NoSuchBucket"))
                else BigTSNEError
            )
            raise kind(f"{self.address}/{key}: {str(error).split('Debug source')[0].strip()}") from None

    def get(self, key: str) -> bytes:
        with self._errors(key):
            return bytes(self.store.get(key).bytes())

    def size(self, key: str) -> int:
        with self._errors(key):
            return self.store.head(key)["size"]

    def read_into(self, key: str, spans: Sequence[tuple[int, memoryview]]) -> None:
        spans = [span for span in spans if len(span[1])]
        if max((offset + len(buffer) for offset, buffer in spans), default=0) > self.size(key):
            raise EOFError(key)
        with self._errors(key):
            starts, lengths = [offset for offset, _ in spans], [len(buffer) for _, buffer in spans]
            for (_, buffer), got in zip(spans, self.store.get_ranges(key, starts=starts, lengths=lengths), strict=True):
                buffer[:] = memoryview(got)

    def put(self, key: str, *pieces: Any, exclusive: bool = False, durable: bool = False) -> None:
        with self._errors(key):
            self.store.put(key, b"".join(pieces), mode="create" if exclusive else "overwrite")

    def children(self, prefix: str = "") -> list[str]:
        with self._errors(prefix):
            found = self.store.list_with_delimiter(prefix or None)
        paths = [*found["common_prefixes"], *(item["path"] for item in found["objects"])]
        return sorted(path.rsplit("/", 1)[-1] for path in paths)

    def keys(self, prefix: str) -> list[str]:
        with self._errors(prefix):
            return sorted(item["path"] for item in self.store.list(prefix or None).collect())

    def delete(self, key: str) -> None:
        with self._errors(key), contextlib.suppress(FileNotFoundError):
            self.store.delete([*self.keys(key), key])


def open_objects(address: str | os.PathLike[str]) -> Objects:
    address = os.fspath(address)
    if "://" not in address:
        return Folder(os.path.expanduser(address))
    parts = urlsplit(address)
    if parts.scheme != "s3":
        raise InputError(f"{parts.scheme}:// addresses are not supported; give a path or an s3:// address")
    if "@" in parts.netloc or ":" in parts.netloc or parts.query:
        raise InputError("an s3:// address takes no keys or options; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY")
    return Bucket(address)
