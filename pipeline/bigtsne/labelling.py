"""What a finished run can be coloured by: its own labels, a file, or a column of its input."""

import contextlib
import copy
import numbers
import os
from typing import Any, NamedTuple

import numpy as np

from bigtsne import exports
from bigtsne.errors import InputError
from bigtsne.sources.annotated import OBS_NAMES
from bigtsne.sources.base import BATCH_ROWS, Source, listing, match
from bigtsne.sources.labels import gather_labels, is_file, label_columns
from bigtsne.sources.memory import ArraySource
from bigtsne.store.arrays import read_array
from bigtsne.store.labels import Column, Labels, read_column, read_labels, stored_ids, stored_labels, write_columns
from bigtsne.store.lease import Lease
from bigtsne.store.objects import Bucket, Objects
from bigtsne.store.records import Record
from bigtsne.store.run import LANDMARKS


class Held(NamedTuple):
    """A column in a store: the run's, or one in memory."""

    objects: Objects
    entry: Record


def _in_input(source: Source, record: Record, name: str) -> Column:
    """Beside the features or among them. For AnnData, also a gene of X, whichever array was mapped."""
    try:
        return Column(name, source.annotation(name))
    except InputError:
        if source.ids == OBS_NAMES:
            for key in ("X", "raw/X"):
                with contextlib.suppress(InputError):
                    genes = exports.reopen_input(record, key=key, columns=None)
                    return Column(name, (batch.astype(float) for batch in genes.annotation(name)))
        if not name.isdigit():
            raise
    one, starts = copy.copy(source).select([name]), range(0, source.rows, BATCH_ROWS)
    return Column(name, (one.dense(at, min(at + BATCH_ROWS, one.rows))[:, 0] for at in starts))


def _is_feature(source: Source, name: str) -> bool:
    return not match(name, source.annotations()) or source.column_called(name) in (source.column_names() or ())


def gather(objects: Objects, record: Record, labels: Any) -> list[Column]:
    """From names, files or arrays."""

    def ids() -> Column | None:
        return read_column(objects, entry) if (entry := stored_ids(objects)) else None

    rows = ArraySource(np.broadcast_to(0, (record["rows"], 1)))
    if not label_columns(labels):
        return gather_labels(labels, rows, ids)
    source, wishes = exports.open_input(record), [labels] if isinstance(labels, str) else map(os.fspath, labels)

    def column(name: str) -> Column:
        measured = {"measured": True, "arcsinh": record["settings"]["arcsinh"]} if _is_feature(source, name) else {}
        return _in_input(source, record, name)._replace(about={"from_input": not measured, **measured})

    return [gather_labels(one, rows, ids)[0] if is_file(one) else column(one) for one in wishes]


def add_labels(objects: Objects, record: Record, labels: Any) -> list[str]:
    columns, lease = gather(objects, record, labels), Lease(objects)
    try:
        write_columns(objects, None, columns, first=False)
    finally:
        lease.release()
    return [column.name for column in columns]


def landmark_columns(objects: Objects, record: Record) -> list[Column]:
    if LANDMARKS not in objects.children():
        return []
    return [
        Column("landmark", [np.bincount(read_array(objects, LANDMARKS), minlength=record["rows"]).astype(np.uint8)])
    ]


def _held(columns: list[Column]) -> dict[str, Held]:
    if not columns:
        return {}
    write_columns(memory := Bucket(), None, columns)
    return {entry["name"]: Held(memory, entry) for entry in stored_labels(memory)}


def available(objects: Objects, record: Record, labels: Any) -> dict[str, Held]:
    """The labels given, which are not stored, and then the run's own."""
    given = _held(gather(objects, record, labels))
    own = {entry["name"]: Held(objects, entry) for entry in stored_labels(objects)}
    return given | own | _held(landmark_columns(objects, record)) | own | given


def choose(objects: Objects, record: Record, color: Any, labels: Any = None, numeric: bool = False) -> Labels | None:
    """`color` is a name, a file or values; by default the first labels, and False for none."""
    known = available(objects, record, labels)
    if color is False or (color is None and not known.keys() - {"landmark"}):
        return None
    color = str(color) if isinstance(color, numbers.Integral) else color
    if color is not None and not isinstance(color, os.PathLike) and not len(color):
        raise InputError("--color is empty; give the name of a label, or none")
    name = next(iter(known)) if color is None else match(color, list(known)) if isinstance(color, str) else None
    if name is None and isinstance(color, str) and color.lower() == "none":
        return None
    try:
        held = known[name] if name else next(iter(_held(gather(objects, record, color)).values()))
    except InputError as error:
        if not isinstance(color, str) or is_file(color):
            raise
        raise InputError(
            f"{color!r} is not among the run's labels ({listing(list(known)) or 'none'}). {error}"
        ) from None
    return read_labels(*held, numeric)
