"""Ids and labels for the rows: columns of the input, files, or the caller's arrays."""

import csv
import os
import re
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from bigtsne.errors import InputError
from bigtsne.sources.base import Array, Source, reading
from bigtsne.sources.dialect import SAVED_INDEX, split
from bigtsne.sources.files import open_file
from bigtsne.sources.memory import batches
from bigtsne.store.labels import Column
from bigtsne.store.objects import open_objects

MOST_LABELS = 30
Ids = Callable[[], Column | None]
_NUMBER = re.compile(r"[-+]?\d[\d.,]*([eE][-+]?\d+)?|NA|[Nn]a[Nn]|")


def _wishes(labels: Any) -> list[str]:
    """The names and paths in `labels`. A long list, or one with repeats, holds the labels themselves."""
    given = [labels] if isinstance(labels, str | os.PathLike) else labels
    if not isinstance(given, list | tuple) or not all(isinstance(one, str | os.PathLike) for one in given):
        return []
    return list(map(os.fspath, given)) if len(set(given)) == len(given) <= MOST_LABELS else []


def is_file(wish: str) -> bool:
    return wish.startswith("s3://") or os.path.isfile(os.path.expanduser(wish))


def label_columns(labels: Any) -> list[str]:
    return [wish for wish in _wishes(labels) if not is_file(wish)]


def _read_text(address: str, rows: int) -> tuple[list[str | None], list[str] | None]:
    """(labels, row names). One label a line, perhaps under a header, or beside the row names that pandas and R add."""
    from bigtsne.sources.text import decode, unpacked

    with unpacked(address) as file:
        text = decode(address, file.read())[0]
    for separator in ",\t;":
        lines = [line.cells for line in split(text, separator, None)]
        if all(len(cells) == 3 and not cells[2] for cells in lines):  # a separator ends each line
            lines = [cells[:2] for cells in lines]
        if (
            len(lines) > 1
            and all(len(cells) == 2 for cells in lines[1:])
            and (len(lines[0]) == 1 or lines[0][0] in ("", *SAVED_INDEX))
        ):
            return [cells[1] or None for cells in lines[1:]], [cells[0] for cells in lines[1:]]
        if (
            ".txt" not in address.lower()
            and lines[1:]
            and all(len(cells) > 1 and all(cells[:2]) for cells in lines[1:])
            and len(lines[0]) > 1
        ):
            raise InputError(f"the labels {address} have several columns; keep only the one that holds the labels")
    values = [",".join(cells).strip(" ,;\t") or None for cells in csv.reader(text.splitlines())]
    while len(values) > rows and values[-1] is None:
        values.pop()
    values = values if len(values) in (rows, rows + 1) else [value for value in values if value]
    over_numbers = len(values) == rows and not _NUMBER.fullmatch(values[0] or "")
    over_numbers = over_numbers and all(_NUMBER.fullmatch(value or "") for value in values[1:])
    header = over_numbers or (len(values) == rows + 1 and values[0] not in values[1:])
    return values[1:] if header else values, None


def _in_order_of(ids: Column | None, names: Any, label: str) -> Array | slice:
    """Labels that come with the rows' own names are matched by them. Names that only count the rows say nothing."""
    if ids is None:
        return slice(None)
    names = np.asarray(names)
    counting = (np.arange(at, len(names) + at) for at in (0, 1) if str(names[0]) == str(at))
    if any(np.array_equal(names, one if names.dtype.kind in "iu" else one.astype(str)) for one in counting):
        return slice(None)
    if np.array_equal(wanted := ids.whole(), names):
        return slice(None)
    places = {str(name): at for at, name in enumerate(names.tolist())}
    found = np.array([places.get(str(name), -1) for name in wanted.tolist()])
    if (found < 0).all() or np.array_equal(wanted.astype(str), names.astype(str)):
        return slice(None)
    if (found < 0).any() or len(places) < len(names):
        fault = f"lack the row {str(wanted[found.argmin()])!r}" if (found < 0).any() else "repeat a row's name"
        raise InputError(f"the labels {label!r} name their rows in another order than the ids, and {fault}")
    return found


def _given(name: str, values: Any, rows: int, ids: Ids, names: Any = None) -> Column:
    if not hasattr(values, "shape"):  # NumPy would turn a NaN among text into the word
        values = np.array(values, object if any(isinstance(value, str) for value in values) else None)
    if tuple(values.shape) not in ((rows,), (rows, 1)):
        found = f"{len(values):,} values" if len(values.shape) == 1 else f"shape {values.shape}"
        raise InputError(f"the labels {name!r} have {found}, but the input has {rows:,} rows")
    names = getattr(values, "index", None) if names is None else names
    if names is not None and np.ndim(names) == 1 and not isinstance(order := _in_order_of(ids(), names, name), slice):
        values = getattr(values, "iloc", values)[order]
    return Column(name, batches(values))


def _of_file(wish: str, rows: int, ids: Ids) -> Column:
    name = Path(wish).name.partition(".")[0] if wish.endswith(".gz") else Path(wish).stem
    with reading(address := open_objects(wish).address):
        if address.lower().endswith(".npy"):
            with open_file(address) as file:
                return _given(name, np.load(file), rows, ids)
        values, names = _read_text(address, rows)
    return _given(name, np.array(values, object), rows, ids, names)


def _of_source(source: Source, name: str) -> Column:
    found = source.annotation(name)

    def checked() -> Iterator[Array]:
        count = 0
        with reading(source.name):
            for batch in found:
                count += len(batch)
                yield batch
        if count != source.rows:
            raise InputError(f"{name!r} has {count:,} values, but {source.name} has {source.rows:,} rows")

    return Column(name, checked())


def gather_ids(source: Source, name: str | None) -> Column | None:
    name = name or source.ids
    return _of_source(source, name) if name else None


def gather_labels(labels: Any, source: Source, ids: Ids = lambda: None) -> list[Column]:
    """From names of columns and files, a mapping of names to values, or the values alone."""
    rows, wishes = source.rows, _wishes(labels)
    if isinstance(labels, Mapping):
        return [_given(str(name), values, rows, ids) for name, values in labels.items()]
    if labels is not None and (not wishes or len(wishes) == rows) and len(labels):
        return [_given(str(getattr(labels, "name", None) or "labels"), labels, rows, ids)]
    columns = [_of_file(wish, rows, ids) if is_file(wish) else _of_source(source, wish) for wish in wishes]
    return columns + [_of_source(source, name) for name in source.labels if name not in {one.name for one in columns}]
