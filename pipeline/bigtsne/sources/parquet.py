"""Parquet: numeric columns, or one list column of vectors."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from bigtsne.errors import InputError
from bigtsne.settings import Settings
from bigtsne.sources.base import BATCH_ROWS, Array, Source, StreamSource, listing, match, require
from bigtsne.sources.dialect import SAVED_INDEX, mostly_numbers
from bigtsne.sources.files import open_file

pa = require("pyarrow", "reading Parquet", "tables")
pq = require("pyarrow.parquet", "reading Parquet", "tables")


def _is_number(kind: Any) -> bool:
    return any(
        test(kind) for test in (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, pa.types.is_boolean)
    )


def _is_vector(kind: Any) -> bool:
    lists = pa.types.is_list, pa.types.is_large_list, pa.types.is_fixed_size_list
    return any(test(kind) for test in lists) and _is_number(kind.value_type)


def to_numpy(column: Any) -> Array:
    """Numbers with NaN for what is missing, or else text with None."""
    if pa.types.is_floating(column.type) or pa.types.is_integer(column.type):
        return column.to_numpy(zero_copy_only=False)
    return np.array(column.cast(pa.large_string()).to_pylist(), object)


class _File(StreamSource):
    def __init__(self, address: str, file: Any, width: int, dtype: Any, names: list[str] | None) -> None:
        super().__init__(address, (file.metadata.num_rows, width), dtype, names)
        sizes = [file.metadata.row_group(group).num_rows for group in range(file.num_row_groups)]
        self._starts, self.stride_rows, self._fields = (
            np.cumsum([0, *sizes]),
            max(sizes, default=1),
            file.schema_arrow.names,
        )
        saved = (file.schema_arrow.pandas_metadata or {}).get("index_columns", [])
        self._index = [name for name in self._fields if name in saved or name in SAVED_INDEX]
        self.ids = next(iter(self._index), None)

    def _decode(self, fields: list[str], start: int, height: int) -> Iterator[tuple[int, Any]]:
        with open_file(self.name) as raw:
            file = pq.ParquetFile(raw, buffer_size=1 << 18, pre_buffer=False, page_checksum_verification=True)
            for group in range(int(np.searchsorted(self._starts, start, "right")) - 1, file.num_row_groups):
                at = int(self._starts[group])
                for batch in file.iter_batches(height, [group], fields, use_threads=False):
                    if at + len(batch) > start:
                        yield at, batch
                    at += len(batch)

    @property
    def _height(self) -> int:
        return max((1 << 20) // self.full_width, 16)

    def annotations(self) -> list[str]:
        return self._fields

    def _annotation(self, name: str) -> Iterator[Array]:
        return (to_numpy(batch.column(0)) for _, batch in self._decode([name], 0, BATCH_ROWS))


class Columns(_File):
    def __init__(self, address: str, file: Any, head: Any) -> None:
        fields = file.schema_arrow
        features = [field.type for field in fields if _is_number(field.type)]
        narrow = features and all(kind == pa.float32() for kind in features)
        super().__init__(address, file, len(fields), np.float32 if narrow else np.float64, fields.names)

        def numeric(column: Any) -> bool:
            worded = pa.types.is_string(column.type) or pa.types.is_large_string(column.type)
            return _is_number(column.type) or (worded and mostly_numbers(column.drop_null().to_pylist()))

        self.spare = [name for name, column in zip(self.names or [], head.columns, strict=True) if not numeric(column)]
        self.spare += self._index

    def _batches(self, start: int) -> Iterator[tuple[int, Array]]:
        wanted = [self._fields[at] for at in self.chosen]
        repeated = len(set(self._fields)) < len(self._fields)
        for at, batch in self._decode(None if repeated else wanted, start, self._height):  # type: ignore[arg-type]
            columns = np.empty((self.width, len(batch)), self.dtype)
            for out, place, name in zip(columns, self.chosen.tolist(), wanted, strict=True):
                try:
                    column = batch.column(place if repeated else name).cast(pa.from_numpy_dtype(self.dtype), safe=False)
                except pa.ArrowException as error:
                    raise InputError(f'{self.name}: column "{name}" is not numeric: {error}') from None
                out[:] = column.to_numpy(zero_copy_only=False)
            yield at, columns.T


class Vectors(_File):
    def __init__(self, address: str, file: Any, head: Any, key: str) -> None:
        width = next((len(vector) for vector in head.column(key).drop_null()), 0)
        narrow = head.column(key).type.value_type in (pa.float16(), pa.float32())
        super().__init__(address, file, width, np.float32 if narrow else np.float64, None)
        self._key = key

    def _batches(self, start: int) -> Iterator[tuple[int, Array]]:
        for at, batch in self._decode([self._key], start, self._height):
            vectors = batch.column(0)
            lengths = vectors.value_lengths().fill_null(-1).to_numpy()
            if (odd := (lengths != self.full_width) & (lengths >= 0)).any():
                row = int(odd.argmax())
                raise InputError(
                    f'{self.name}: row {at + row} of "{self._key}" has {lengths[row]} values, not {self.full_width}'
                )
            rows = np.full((len(vectors), self.full_width), np.nan, self.dtype)
            rows[lengths >= 0] = vectors.flatten().to_numpy(zero_copy_only=False).reshape(-1, self.full_width)
            yield at, self._narrow(rows)


def read(address: str, settings: Settings) -> list[Source]:
    with open_file(address) as raw:
        file = pq.ParquetFile(raw, buffer_size=1 << 18, pre_buffer=False)
        if not file.metadata.num_rows:  # as a writer leaves for an empty partition
            return []
        head = next(file.iter_batches(256, use_threads=False))
        vectors = [field.name for field in head.schema if _is_vector(field.type)]
        key = match(settings.key, vectors) if settings.key else vectors[0] if len(vectors) == 1 else None
        named = settings.columns and not settings.key and match(settings.columns[0], head.schema.names)
        if key and not named:
            return [Vectors(address, file, head, key)]
        if settings.key or (vectors and not named):
            problem = f"has no vector column {settings.key!r}" if settings.key else "needs --key to choose its vectors"
            raise InputError(f"{address} {problem}. Its vector columns are: {listing(vectors) or 'none'}")
        return [Columns(address, file, head)]
