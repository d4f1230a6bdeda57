"""Arrays and data frames of the calling process: NumPy, SciPy sparse, pandas and the like, AnnData and Dask."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from bigtsne.errors import InputError
from bigtsne.settings import Settings
from bigtsne.sources.base import BATCH_ROWS, Array, Source, pick
from bigtsne.sources.dialect import SAVED_INDEX, mostly_numbers

INDEX = "index"


def batches(values: Any) -> Iterator[Array]:
    """A column of any array library as NumPy arrays, with None for what is missing from text."""
    for at in range(0, len(values), BATCH_ROWS):
        some = getattr(values, "iloc", values)[at : at + BATCH_ROWS]
        array = np.asarray(some).reshape(-1)
        yield np.where(some.isna(), np.array(None), array) if array.dtype == object and hasattr(some, "isna") else array


class ArraySource(Source):
    portable = False

    def __init__(
        self,
        array: Any,
        name: str = "the input",
        names: list[str] | None = None,
        beside: Mapping[str, Any] | None = None,
        ours: bool = False,
    ) -> None:
        """`ours` if a reader loaded it, so that it counts against the budget."""
        super().__init__(name, array.shape, array.dtype, names)
        self.array, self._beside = array, beside or {}
        self.filled = array.nnz / max(self.rows, 1) if hasattr(array, "nnz") else None
        self.held_bytes = ours * (array.nbytes if self.filled is None else array.data.nbytes + array.indices.nbytes)

    def _read(self, start: int, stop: int) -> Any:
        return self._narrow(self.array[start:stop])

    def annotations(self) -> list[str]:
        return list(self._beside)

    def _annotation(self, name: str) -> Iterator[Array]:
        return batches(self._beside[name])


class DaskSource(ArraySource):
    def __init__(self, array: Any, names: list[str] | None = None) -> None:
        super().__init__(array.compute_chunk_sizes() if np.isnan(array.shape[0]) else array, names=names)
        self.chunk_rows = max(int(max(self.array.chunks[0])), 1)

    def _read(self, start: int, stop: int) -> Any:
        rows = self._narrow(self.array[start:stop].compute(scheduler="synchronous"))
        return rows.toarray() if hasattr(rows, "toarray") else rows


class FrameSource(Source):
    """Converts a slice at a time. Columns of text are annotations; numbers with a stray word are an error."""

    portable = False

    def __init__(self, frame: Any) -> None:
        super().__init__("the data frame", frame.shape, np.float64, [str(name) for name in frame.columns])
        cells = getattr(frame, "iloc", frame)
        self._columns = {name: cells[:, at] for at, name in enumerate(self.names or [])}
        self.spare = [name for name, column in self._columns.items() if not _numeric(column) or name in SAVED_INDEX]
        index = getattr(frame, "index", None)
        if index is not None and not np.array_equal(index[:BATCH_ROWS], np.arange(min(self.rows, BATCH_ROWS))):
            self.ids = str(index.name or INDEX)
            self._columns.setdefault(self.ids, index.to_flat_index())

    def _read(self, start: int, stop: int) -> Any:
        columns = np.empty((self.width, stop - start))
        for out, name in zip(columns, self.column_names() or [], strict=True):
            try:
                out[:] = getattr(self._columns[name], "iloc", self._columns[name])[start:stop]
            except (TypeError, ValueError) as error:
                raise InputError(f'column "{name}" is not numeric: {error}') from None
        return columns.T

    def annotations(self) -> list[str]:
        return list(self._columns)

    def _annotation(self, name: str) -> Iterator[Array]:
        return batches(self._columns[name])


def _numeric(column: Any) -> bool:
    head = next(batches(getattr(column, "iloc", column)[:1000]), np.zeros(0))
    if str(column.dtype).lower().startswith("categor") or head.dtype.kind in "mM":
        return False
    return head.dtype.kind in "biuf" or mostly_numbers([str(value) for value in head if value is not None])


def anndata_key(name: str, shapes: dict[str, tuple[int, ...]], settings: Settings) -> str:
    usual = {
        "features": ("obsm/X_pca", "X"),
        "distances": ("obsp/distances",),
        "similarities": ("obsp/connectivities",),
    }
    key = settings.key or next((key for key in usual[settings.kind] if key in shapes), usual[settings.kind][-1])
    return pick(
        name,
        shapes,
        next((f"{group}/{key}" for group in ("obsm", "layers", "obsp") if f"{group}/{key}" in shapes), key),
    )


def _from_anndata(data: Any, settings: Settings) -> Source:
    arrays = {
        f"{group}/{key}": array for group in ("obsm", "layers", "obsp") for key, array in getattr(data, group).items()
    }
    arrays |= {} if data.X is None else {"X": data.X}
    key = anndata_key("the AnnData", {key: array.shape for key, array in arrays.items()}, settings)
    names = None if key.startswith("obs") else list(map(str, data.var_names))
    beside = {"obs_names": data.obs_names, **{str(name): data.obs[name] for name in data.obs}}
    source = ArraySource(_plain(arrays[key], settings), key, names, beside)
    source.ids, source.key = "obs_names", key
    return source


def _plain(data: Any, settings: Settings) -> Any:
    if hasattr(data, "tocsr"):
        from bigtsne.sources.sparse import from_matrix

        return from_matrix("the input", data, settings)
    try:
        array = np.ma.filled(data.astype(np.float64), np.nan) if hasattr(data, "fill_value") else np.asarray(data)
        return array.astype(np.float64) if array.dtype == object else array
    except (TypeError, ValueError) as error:
        raise InputError(f"the input is not a table of numbers: {error}") from None


def wrap(data: Any, settings: Settings) -> Source:
    if isinstance(data, Source):
        return data
    if type(data).__module__.split(".")[0] == "zarr":
        from bigtsne.sources.zarr_array import wrap_zarr

        return wrap_zarr(data, settings)
    if hasattr(data, "obsm"):
        return _from_anndata(data, settings)
    if hasattr(data, "to_dask_array"):
        return DaskSource(data.to_dask_array(lengths=True), [str(name) for name in data.columns])
    if hasattr(data, "columns"):
        return FrameSource(data)
    return DaskSource(data) if hasattr(data, "dask") else ArraySource(_plain(data, settings))
