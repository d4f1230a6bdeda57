"""What every reader offers."""

import re
import threading
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from bigtsne.errors import InputError

Array = NDArray[Any]
_last = threading.local()


def forget_band() -> None:
    """Free the rows that this thread decoded last."""
    _last.band = None


def listing(names: Sequence[str], most: int = 40) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")


class Source(ABC):
    """A table of numbers. It pickles without its data unless `portable` is false."""

    portable = True
    chunk_rows = 1  # rows that can only be decoded together

    def __init__(self, name: str, shape: tuple[int, ...], dtype: Any, names: Sequence[str] | None = None) -> None:
        if len(shape) not in (1, 2):
            raise InputError(f"{name} has shape {shape}; bigtsne needs a table with a row for each item")
        if np.dtype(dtype).kind not in "biuf":
            raise InputError(f"{name} holds values of type {dtype}; bigtsne needs real numbers")
        self.name, self.rows, self.dtype = name, int(shape[0]), np.dtype(dtype)
        self.full_width = int(shape[1]) if len(shape) == 2 else 1
        self._names, self.chosen = names, np.arange(self.full_width)
        if not self.full_width:
            raise InputError(f"{name} has no columns")

    @abstractmethod
    def _read(self, start: int, stop: int) -> Any:
        """All columns of these rows, dense or sparse."""

    @property
    def width(self) -> int:
        return len(self.chosen)

    @property
    def row_bytes(self) -> int:
        """Of a row as `_read` gives it."""
        return self.full_width * self.dtype.itemsize

    def column_name(self, column: int) -> str:
        at = self.chosen[column]
        return str(at) if self._names is None else f'"{self._names[at]}"'

    def select(self, columns: Sequence[str] | None) -> Self:
        if columns is not None:
            self.chosen = np.array([at for column in columns for at in self._find(column)])
            if len(set(self.chosen.tolist())) < len(self.chosen):
                raise InputError("--columns names a column twice")
        return self

    def _find(self, column: str) -> Sequence[int]:
        names = list(self._names or ())
        if column in names:
            return [at for at, name in enumerate(names) if name == column]
        span = re.fullmatch(r"\s*(\d+)(?:-(\d+))?\s*", column)
        if span and int(span[1]) <= int(span[2] or span[1]) < self.full_width:
            return range(int(span[1]), int(span[2] or span[1]) + 1)
        known = listing(names) if names else f"numbered 0 to {self.full_width - 1}"
        raise InputError(f"{self.name} has no column {column!r}; its columns are {known}")

    def slice(self, start: int, stop: int) -> Array:
        """The chosen columns of these rows. A thread that reads on in order decodes each stored chunk once."""
        source, low, high, band = getattr(_last, "band", None) or (None, 0, 0, np.empty(0))
        if source is not self or not low <= start < high:
            forget_band()
            low, high = start, min(-(-stop // self.chunk_rows) * self.chunk_rows, self.rows)
            band = self._read(low, high)
            _last.band = self, low, high, band
        rows = band[start - low : stop - low].reshape(-1, self.full_width)
        if not np.array_equal(self.chosen, np.arange(self.full_width)):
            rows = rows[:, self.chosen]
        rows = rows if isinstance(rows, np.ndarray) else rows.toarray()
        return rows if stop <= high else np.concatenate([rows, self.slice(high, stop)])
