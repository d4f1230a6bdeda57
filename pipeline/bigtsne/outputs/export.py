"""The map as a file of the user's choice, with its ids and labels."""

import contextlib
import csv
import importlib.util
import os
import re
import shutil
import struct
import uuid
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote

import numpy as np
from numpy.typing import NDArray

from bigtsne.errors import InputError, missing_extra
from bigtsne.store.labels import Column

Array = NDArray[Any]
BATCH = 1 << 16
MARK = "bigtsne_export"
_FORMULA = re.compile(r"(?![-+]?\d*\.?\d+([eE][-+]?\d+)?\Z)\s*[-=+@\t\r\uff1d\uff0b\uff0d\uff20]")


class Results(NamedTuple):
    """The map comes in batches too, and can be read once."""

    shape: tuple[int, int]
    points: Iterable[Array]
    ids: Column | None
    labels: list[Column]

    def embedding(self) -> Array:
        return np.concatenate(list(self.points))

    def batches(self) -> Iterator[dict[str, Array]]:
        """The ids, the axes and the labels, under names that differ."""
        ids, names = [self.ids] if self.ids else [], []
        axes = [f"tsne{axis + 1}" for axis in range(self.shape[1])]
        for name in ["id"] * len(ids) + axes + [column.name for column in self.labels]:
            while name in names:
                name += "_"
            names.append(name)
        streams = [self.points, *(column.batches for column in (*ids, *self.labels))]
        for points, *others in zip(*(_even(iter(stream)) for stream in streams), strict=True):
            yield dict(zip(names, [*others[: len(ids)], *points.T, *others[len(ids) :]], strict=True))


def _even(batches: Iterator[Array]) -> Iterator[Array]:
    rest = None
    for batch in batches:
        rest = batch if rest is None or not len(rest) else np.concatenate([rest, batch])
        while len(rest) >= BATCH:
            yield rest[:BATCH]
            rest = rest[BATCH:]
    if rest is not None and len(rest):
        yield rest


def as_cell(text: str | None) -> str:
    """A spreadsheet would run a cell that starts like a formula."""
    return "" if text is None else f"'{text}" if _FORMULA.match(text) else text


def _csv(results: Results, path: Path) -> None:
    with path.open("w", encoding="utf-8", newline="", errors="replace") as file:
        writer = csv.writer(file, delimiter="\t" if path.suffix.lower() == ".tsv" else ",")
        for number, batch in enumerate(results.batches()):
            writer.writerows([map(as_cell, batch)] if number == 0 else [])
            cells = (
                map(as_cell, values)
                if values.dtype == object
                else np.where(values != values, "", values.astype(str)).tolist()
                for values in batch.values()
            )
            writer.writerows(zip(*cells, strict=True))


def _parquet(results: Results, path: Path) -> None:
    if not importlib.util.find_spec("pyarrow"):
        raise missing_extra("writing Parquet", "tables")
    import pyarrow as pa
    import pyarrow.parquet as pq

    with contextlib.ExitStack() as stack:
        writer = None
        for batch in results.batches():
            table = pa.table(
                {name: pa.array(v, pa.string() if v.dtype == object else None) for name, v in batch.items()}
            )
            writer = writer or stack.enter_context(pq.ParquetWriter(path, table.schema))
            writer.write_table(table.cast(writer.schema))


def _zarr(results: Results, path: Path) -> None:
    import zarr

    group = zarr.create_group(path, attributes={MARK: 1})
    the_map = {"embedding": Column("", results.points)}
    named = {f"labels/{quote(column.name, safe=' ').replace('.', '%2E')}": column for column in results.labels}
    for name, column in (the_map | ({"ids": results.ids} if results.ids else {}) | named).items():
        array = None
        for number, values in enumerate(_even(iter(column.batches))):
            text = values.dtype == object
            if array is None:
                shape, chunks = ((rows, *values.shape[1:]) for rows in (results.shape[0], BATCH))
                array = group.create_array(name, shape=shape, chunks=chunks, dtype=str if text else values.dtype)
            array[number * BATCH : (number + 1) * BATCH] = [value or "" for value in values] if text else values


def _dat(results: Results, path: Path) -> None:
    """bhtsne's result.dat: the shape, the map, each row's number, and costs that bhtsne also leaves at zero."""
    with path.open("wb") as file:
        file.write(struct.pack("<ii", *results.shape))
        file.writelines(points.astype("<f8").tobytes() for points in results.points)
        rows = results.shape[0]
        file.writelines(np.arange(at, min(at + BATCH, rows), dtype="<i4").tobytes() for at in range(0, rows, BATCH))
        file.truncate(file.tell() + 8 * rows)


def _npy(results: Results, path: Path) -> None:
    with path.open("wb") as file:
        np.lib.format.write_array_header_1_0(file, {"descr": "<f4", "fortran_order": False, "shape": results.shape})
        file.writelines(points.astype("<f4", copy=False).tobytes() for points in results.points)


WRITERS = {".npy": _npy, ".csv": _csv, ".tsv": _csv, ".parquet": _parquet, ".zarr": _zarr, ".dat": _dat}


def sync(path: Path) -> None:
    for file in filter(Path.is_file, [path, *path.rglob("*")]):
        with file.open("rb") as opened:
            os.fsync(opened.fileno())


@contextlib.contextmanager
def replacing(output: Path) -> Iterator[Path]:
    """A place to write, which becomes `output` only once it is whole."""
    partial, old = (output.with_name(f".{uuid.uuid4().hex[:12]}.partial{output.suffix}") for _ in range(2))
    try:
        output.parent.mkdir(parents=True, exist_ok=True)
        yield partial
        sync(partial)
        if output.is_dir():
            output.rename(old)
        partial.replace(output)
    except (PermissionError, NotADirectoryError, FileExistsError) as error:
        raise InputError(f"cannot write {output}: {error.strerror}") from None
    finally:
        for path in (partial, old):
            shutil.rmtree(path, ignore_errors=True)
            with contextlib.suppress(OSError):
                path.unlink()


def check_replaceable(output: Path, force: bool) -> None:
    ours = (output / "zarr.json").is_file() and MARK in (output / "zarr.json").read_text()
    if output.is_dir() and not ours and any(output.iterdir()):
        raise InputError(f"{output} is a folder that bigtsne did not export; choose another name")
    if output.exists() and not force:
        raise InputError(f"{output} exists; pass --force to replace it")


def export(results: Results, output: Path, force: bool) -> None:
    writer = WRITERS.get(output.suffix.lower())
    if writer is None:
        raise InputError(
            f"cannot export to {output}; the name must end in one of {' '.join(WRITERS)}."
            " For AnnData use --into, and for FCS input give a folder"
        )
    check_replaceable(output, force)
    with replacing(output) as partial:
        writer(results, partial)
