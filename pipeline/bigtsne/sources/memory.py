"""Arrays and data frames of the calling process: NumPy, SciPy sparse, pandas and the like, and Dask."""

from typing import Any

import numpy as np

from bigtsne.errors import InputError
from bigtsne.sources.base import Source


class ArraySource(Source):
    portable = False

    def __init__(self, array: Any, names: list[str] | None = None) -> None:
        super().__init__("the input", array.shape, array.dtype, names)
        self.array = array

    def _read(self, start: int, stop: int) -> Any:
        return self.array[start:stop]


class DaskSource(ArraySource):
    def __init__(self, array: Any, names: list[str] | None = None) -> None:
        super().__init__(array.compute_chunk_sizes() if np.isnan(array.shape[0]) else array, names)
        self.chunk_rows = max(int(max(self.array.chunks[0])), 1)

    def _read(self, start: int, stop: int) -> Any:
        return self.array[start:stop].compute(scheduler="synchronous")


def _frame(frame: Any) -> Source:
    names = [str(name) for name in frame.columns]
    if hasattr(frame, "to_dask_array"):
        return DaskSource(frame.to_dask_array(lengths=True), names)
    return FrameSource(frame, names)


class FrameSource(Source):
    """Converts a slice at a time, and only the chosen columns: the others may hold text."""

    portable = False

    def __init__(self, frame: Any, names: list[str]) -> None:
        super().__init__("the data frame", frame.shape, np.float64, names)
        self._frame = frame

    def _read(self, start: int, stop: int) -> Any:
        rows = np.zeros((stop - start, self.full_width))
        some = getattr(self._frame, "iloc", self._frame)[start:stop]
        for place, at in enumerate(self.chosen.tolist()):
            try:
                rows[:, at] = np.asarray(getattr(some, "iloc", some)[:, at], np.float64)
            except (TypeError, ValueError):
                raise InputError(
                    f"column {self.column_name(place)} is not numeric; choose others with columns="
                ) from None
        return rows


def wrap(data: Any) -> Source:
    if hasattr(data, "columns"):
        return _frame(data)
    if hasattr(data, "dask"):
        return DaskSource(data)
    if hasattr(data, "tocsr"):
        return ArraySource(data.tocsr())
    try:
        array = np.ma.filled(data.astype(np.float64), np.nan) if hasattr(data, "mask") else np.asarray(data)
        return ArraySource(array.astype(np.float64) if array.dtype == object else array)
    except InputError:
        raise
    except ValueError as error:
        raise InputError(f"the input is not a table of numbers: {error}") from None
