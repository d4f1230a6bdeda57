"""What every reader offers."""

import contextlib
import copy
import importlib
import re
import threading
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from bigtsne.errors import BigTSNEError, InputError, missing_extra

Array = NDArray[Any]
MOST_COLUMNS = 1 << 21
BATCH_ROWS = 1 << 16  # of an annotation
_last = threading.local()


def forget_band() -> None:
    """Free the rows that this thread decoded last."""
    _last.__dict__.clear()


def listing(names: Sequence[str], most: int = 40) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")


def require(module: str, what: str, extra: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError:
        raise missing_extra(what, extra) from None


@contextlib.contextmanager
def reading(name: str) -> Iterator[None]:
    """Each library fails on a damaged file in ways of its own; all of them name the file."""
    try:
        yield
    except (BigTSNEError, MemoryError):
        raise
    except Exception as error:
        reason = getattr(error, "strerror", None) or str(error).split("\n")[0][:300] or "it is cut short or damaged"
        raise InputError(f"cannot read {name}: {reason}") from None


def told_apart(names: Sequence[str]) -> list[str]:
    """The second column called CD4 becomes CD4.1."""
    taken, seen, unique = set(names), Counter[str](), []
    for name in names:
        new = name
        while seen[name] and (new := f"{name}.{seen[name]}") in taken:
            seen[name] += 1
        seen[name] += 1
        taken.add(new)
        unique.append(new)
    return unique


def match(name: str, known: Sequence[str]) -> str | None:
    """The one known name that is `name`, or else differs from it only in case or outer spaces."""
    alike = [name] if name in known else [one for one in known if one.strip().lower() == name.strip().lower()]
    return alike[0] if len(alike) == 1 else None


def pick(name: str, shapes: dict[str, tuple[int, ...]], key: str | None) -> str:
    """The array that --key names in a container, or else the only one, or the only table."""
    if key and (found := match(key.strip("/"), list(shapes))):
        return found
    tables = [path for path, shape in shapes.items() if len(shape) == 2 and min(shape) > 1] or list(shapes)
    if not key and len(tables) == 1:
        return tables[0]
    problem = f"has no array {key!r}" if key else "needs --key to choose an array"
    raise InputError(f"{name} {problem}. Its arrays are: {listing(sorted(shapes)) or 'none'}")


class Source(ABC):
    """A table of numbers, with annotations beside it. It pickles without its data unless `portable` is false."""

    portable = True
    sequential = False  # it can only be read from the top, so the run takes a copy
    chunk_rows = 1  # rows that are decoded together
    stride_rows = 1  # rows between the places where reading can start
    filled: float | None = None  # stored values in a row, if it is sparse
    held_bytes = 0  # that stay in the driver's memory
    key: str | None = None  # of the array that was read, in an AnnData
    ids: str | None = None  # the annotation that names the rows, unless --id names another
    labels: tuple[str, ...] = ()  # the annotations that label them, unless --labels names others
    spare: Collection[str] = ()  # columns that are no features unless --columns names them

    def __init__(self, name: str, shape: tuple[int, ...], dtype: Any, names: Sequence[str] | None = None) -> None:
        if len(shape) not in (1, 2):
            raise InputError(f"{name} has shape {shape}; bigtsne needs a table with a row for each item")
        if np.dtype(dtype).kind not in "biuf":
            raise InputError(f"{name} holds values of type {dtype}; bigtsne needs real numbers")
        self.name, self.rows, self.dtype = name, int(shape[0]), np.dtype(dtype)
        self.full_width = int(shape[1]) if len(shape) == 2 else 1
        if not 0 < self.full_width <= MOST_COLUMNS:
            raise InputError(f"{name} has {self.full_width:,} columns; it must have 1 to {MOST_COLUMNS:,}")
        self.names, self.chosen = None if names is None else told_apart(names), np.arange(self.full_width)
        self.origins = [name], [0]  # each file, and its first row
        self.aliases: dict[str, str] = {}
        self.scales: dict[str, Any] = {}  # how a column's values were recorded; joined inputs must agree

    @abstractmethod
    def _read(self, start: int, stop: int) -> Any:
        """The chosen columns of these rows, dense or CSR."""

    def _narrow(self, rows: Any) -> Any:
        """The chosen columns of whole rows."""
        rows = rows[:, None] if rows.ndim == 1 else rows
        return rows if np.array_equal(self.chosen, np.arange(self.full_width)) else rows[:, self.chosen]

    @property
    def width(self) -> int:
        return len(self.chosen)

    @property
    def row_bytes(self) -> int:
        """Of a row while it is decoded."""
        return self.full_width * self.dtype.itemsize if self.filled is None else int(16 * self.filled) + 8

    def column_names(self) -> list[str] | None:
        return None if self.names is None else [self.names[at] for at in self.chosen]

    def column_name(self, column: int) -> str:
        at = self.chosen[column]
        return str(at) if self.names is None else f'"{self.names[at]}"'

    def locate(self, row: int) -> tuple[str, int]:
        """The file that holds a row, and its number there."""
        at = int(np.searchsorted(self.origins[1], row, "right")) - 1
        return self.origins[0][at], row - self.origins[1][at]

    def select(self, columns: Sequence[str] | None, reserved: Collection[str] = ()) -> Self:
        """Choose the features. `reserved` names the id and the labels, which never are."""
        names = self.names or []
        skipped = {self.column_called(name) for name in reserved} | (set(self.spare) if columns is None else set())
        wanted = range(self.full_width) if columns is None else [at for column in columns for at in self._find(column)]
        self.chosen = np.array([at for at in wanted if not names or names[at] not in skipped], np.int64)
        if len(np.unique(self.chosen)) < len(self.chosen):
            raise InputError("--columns names a column twice")
        if not self.width:
            raise InputError(f"{self.name} has no numeric column to map; its columns are {listing(names)}")
        return self

    def column_called(self, column: str) -> str | None:
        alias = match(column, list(self.aliases))
        return match(column, self.names or []) or (self.aliases[alias] if alias else None)

    def _find(self, column: str) -> Sequence[int]:
        if self.names and (name := self.column_called(column)):
            return [self.names.index(name)]
        span = re.fullmatch(r"\s*(\d+)(?:-(\d+))?\s*", column)
        if span and int(span[1]) <= int(span[2] or span[1]) < self.full_width:
            return range(int(span[1]), int(span[2] or span[1]) + 1)
        known = listing([*self.names, *self.aliases], 100) if self.names else f"numbered 0 to {self.full_width - 1}"
        raise InputError(f"{self.name} has no column {column!r}; its columns are {known}")

    def annotations(self) -> list[str]:
        """The names that `_annotation` knows."""
        return []

    def _annotation(self, name: str) -> Iterator[Array]:
        raise NotImplementedError

    def annotation(self, name: str) -> Iterator[Array]:
        """A column beside the features, or one of them, in batches. An unknown name fails at once."""
        if found := match(name, self.annotations()):
            return self._annotation(found)
        if self.column_called(name) is None:
            known = (
                listing(list(dict.fromkeys([*self.annotations(), *(self.names or []), *self.aliases])), 100) or "none"
            )
            raise InputError(f"{name!r} is neither a file nor a column of {self.name}. Its named columns are: {known}")
        one, height = copy.copy(self).select([name]), min(max((1 << 24) // self.row_bytes, 1), BATCH_ROWS)
        return (one.dense(at, min(at + height, self.rows))[:, 0] for at in range(0, self.rows, height))

    def slice(self, start: int, stop: int) -> Any:
        """The chosen columns of these rows. A thread that reads on in order decodes each stored chunk once."""
        source, low, high, band = getattr(_last, "band", None) or (None, 0, 0, np.empty(0))
        if source is not self or not low <= start < high:
            _last.band = band = None
            low, high = start, min(-(-stop // self.chunk_rows) * self.chunk_rows, self.rows)
            with reading(self.name):
                band = self._read(low, high)
            _last.band = self, low, high, band
        rows = band if (start, stop) == (low, high) else band[start - low : stop - low]
        return rows if stop <= high else stack([rows, self.slice(high, stop)])

    def dense(self, start: int, stop: int) -> Array:
        rows = self.slice(start, stop)
        return rows if isinstance(rows, np.ndarray) else rows.toarray()


def stack(pieces: list[Any]) -> Any:
    """Rows one under another; sparse if any piece is."""
    if len(pieces) == 1 or all(isinstance(piece, np.ndarray) for piece in pieces):
        return pieces[0] if len(pieces) == 1 else np.concatenate(pieces)
    import scipy.sparse

    return scipy.sparse.vstack([scipy.sparse.csr_array(piece) for piece in pieces], format="csr")


class StreamSource(Source):
    """A format that is decoded in order. Each thread keeps its place, so reading on costs nothing extra."""

    @abstractmethod
    def _batches(self, start: int) -> Iterator[tuple[int, Array]]:
        """(first row, chosen columns) of each batch, from `start` or before."""

    def _read(self, start: int, stop: int) -> Array:
        source, batches, at, batch = getattr(_last, "place", None) or (None, iter(()), 0, np.empty(0))
        if source is not self or start < at:
            batches, at, batch = self._batches(start), 0, np.empty((0, self.width))
        pieces = []
        while True:
            pieces += [batch[max(start - at, 0) : stop - at]] if at + len(batch) > start else []
            if at + len(batch) >= stop:
                break
            at, batch = next(batches)
        _last.place = self, batches, at, batch
        return stack(pieces)
