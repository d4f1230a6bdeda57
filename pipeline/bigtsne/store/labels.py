"""A run's ids and labels, in input order. A column is stored in batches, so that writing it takes no memory."""

import functools
import json
import re
import uuid
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import xxhash

from bigtsne.errors import InputError
from bigtsne.store.arrays import Array, array_rows, raw
from bigtsne.store.objects import Objects
from bigtsne.store.parts import Part
from bigtsne.store.records import Record, find_record, write_record
from bigtsne.store.run import LABELS

MOST_WHOLE_CATEGORIES = 256  # whole numbers of more kinds than this are a quantity
MISSING = "(missing)"


class Column(NamedTuple):
    """Batches of numbers, or of text with None for what is missing."""

    name: str
    batches: Iterable[Array]

    def whole(self) -> Array:
        return np.concatenate(list(self.batches))


class Labels(NamedTuple):
    """A column ready to colour by: numbers, or with `categories` their codes."""

    name: str
    values: Array
    categories: list[str] | None


def _catalogue(objects: Objects) -> Record:
    return find_record(objects, LABELS) or {"ids": None, "labels": []}


def stored_labels(objects: Objects) -> list[Record]:
    return _catalogue(objects)["labels"]


def stored_ids(objects: Objects) -> Record | None:
    return _catalogue(objects)["ids"]


def _text(value: Any) -> str | None:
    return (
        value.decode(errors="replace")
        if isinstance(value, bytes)
        else None
        if value is None or value != value
        else str(value)
    )


def as_stored(column: Column) -> Column:
    """The column as a run would give it back."""

    def plain(batch: Array) -> Array:
        arrays = _encode(batch)
        text = arrays.get("text")
        return arrays["values"] if text is None else np.array(json.loads(text.tobytes()), object)[arrays["values"]]

    return Column(column.name, map(plain, column.batches))


def _encode(batch: Array) -> dict[str, Array]:
    if batch.dtype.kind in "iuf":
        return {"values": batch.astype(np.float64 if batch.dtype.itemsize > 8 else batch.dtype.newbyteorder("="))}
    values = (batch.astype(str) if batch.dtype.kind in "mM" else batch).tolist()
    codes = {value: code for code, value in enumerate(dict.fromkeys(values))}
    words = json.dumps([value if type(value) is str else _text(value) for value in codes]).encode()
    return {
        "values": np.fromiter(map(codes.__getitem__, values), np.int32, len(values)),
        "text": np.frombuffer(words, np.uint8),
    }


def _write(objects: Objects, column: Column) -> Record:
    folder, digest, count, text = uuid.uuid4().hex[:12], xxhash.xxh3_64(column.name.encode()), 0, False
    write_record(objects, f"{LABELS}/{folder}", {})
    for count, batch in enumerate(column.batches, 1):
        arrays = _encode(batch)
        text |= "text" in arrays
        for array in arrays.values():
            digest.update(raw(array).data)
        Part(objects, f"{LABELS}/{folder}/{count - 1}").commit({"text": "text" in arrays}, **arrays)
    return {"name": column.name, "folder": folder, "batches": count, "text": text, "digest": digest.hexdigest()}


def write_columns(
    objects: Objects, ids: Column | None, labels: Sequence[Column], first: bool = True, measured: Collection[str] = ()
) -> None:
    """New labels replace only those of the same name. Those `measured` are quantities, even if they are whole."""
    old = _catalogue(objects)
    kept = [entry for entry in old["labels"] if entry["name"] not in {column.name for column in labels}]
    added = [_write(objects, one) | ({"measured": True} if one.name in measured else {}) for one in labels]
    new: Record = {
        "ids": _write(objects, ids) if ids else old["ids"],
        "labels": added + kept if first else kept + added,
    }
    write_record(objects, LABELS, new)
    for name in set(objects.children(LABELS)) - {
        "zarr.json",
        *(e["folder"] for e in (new["ids"], *new["labels"]) if e),
    }:
        objects.delete(f"{LABELS}/{name}")


def _batches(
    objects: Objects, entry: Record, numbers: Iterable[int] | None = None
) -> Iterator[tuple[Array, list[str | None] | None]]:
    """(numbers, None), or in a column that has any text (codes, their words)."""
    for number in range(entry["batches"]) if numbers is None else numbers:
        part = Part(objects, f"{LABELS}/{entry['folder']}/{number}")
        values = part.array("values")
        if part.record()["text"]:
            yield values, json.loads(part.array("text").tobytes())
        else:
            yield (np.arange(len(values)), list(map(_text, values.tolist()))) if entry["text"] else (values, None)


def read_column(objects: Objects, entry: Record) -> Column:
    found = _batches(objects, entry)
    return Column(
        entry["name"], (values if words is None else np.array(words, object)[values] for values, words in found)
    )


def _from_numbers(name: str, values: Array, numeric: bool) -> Labels:
    if numeric or len(np.unique(values[:65536])) > MOST_WHOLE_CATEGORIES + 1:
        return Labels(name, values.astype(np.float64), None)
    distinct = np.unique(values)
    known = distinct[~np.isnan(distinct)]
    if len(known) > MOST_WHOLE_CATEGORIES or (known != np.round(known)).any():
        return Labels(name, values.astype(np.float64), None)
    names = [f"{value:.0f}" for value in known] + [MISSING] * (len(known) < len(distinct))
    return Labels(name, np.searchsorted(known, values).astype(np.int32), names)


def _in_counting_order(name: str) -> str:
    """Type 2 comes before type 10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(12), name)


def read_labels(objects: Objects, entry: Record, numeric: bool = False) -> Labels:
    """Whole numbers of few kinds are categories, unless `numeric`."""
    whole_too = numeric or entry.get("measured", False)
    if not entry["text"]:
        return _from_numbers(
            entry["name"], np.concatenate([values for values, _ in _batches(objects, entry)]), whole_too
        )
    places: dict[str | None, int] = {}
    found = _batches(objects, entry)
    codes = np.concatenate(
        [np.array([places.setdefault(w, len(places)) for w in words or ()], np.int32)[c] for c, words in found]
    )
    try:  # as a text file gives them
        numbers = np.array([np.nan if word in (None, "NA") else float(str(word).replace(",", ".")) for word in places])
        return _from_numbers(entry["name"], numbers[codes], whole_too)
    except ValueError:
        if numeric:
            raise InputError(f"{entry['name']!r} holds text, so it has no colour bar") from None
        names = np.array([MISSING if word is None else word for word in places], object)
        order = np.argsort(names if len(names) > 10_000 else np.array(list(map(_in_counting_order, names)), object))
        return Labels(entry["name"], np.argsort(order).astype(np.int32)[codes], names[order].tolist())


class Lookup:
    """Single rows of a stored column, as text, without loading all of it."""

    def __init__(self, objects: Objects, entry: Record) -> None:
        self._objects, self._entry = objects, entry

    def labels(self) -> Labels:
        return read_labels(self._objects, self._entry)

    def _part(self, number: int) -> Part:
        return Part(self._objects, f"{LABELS}/{self._entry['folder']}/{number}")

    @functools.cached_property
    def _starts(self) -> Array:
        paths = (f"{self._part(number).path}/values" for number in range(self._entry["batches"]))
        return np.cumsum([0, *(array_rows(self._objects, path) for path in paths)])

    def texts(self, rows: Array) -> Iterator[list[str | None]]:
        """Of rows in rising order, a batch at a time."""
        cuts = np.searchsorted(rows, self._starts)
        wanted = np.flatnonzero(np.diff(cuts)).tolist()
        for number, (values, words) in zip(wanted, _batches(self._objects, self._entry, wanted), strict=True):
            some = values[rows[cuts[number] : cuts[number + 1]] - self._starts[number]]
            yield [_text(value) for value in some] if words is None else [words[code] for code in some.tolist()]

    def find(self, text: str) -> int | None:
        """The first row that holds this."""
        for number in range(self._entry["batches"]):
            part, found = self._part(number), np.zeros(0, int)
            if part.record()["text"]:
                written = part.array("text").tobytes()
                words = json.loads(written) if json.dumps(text).encode() in written else []
                found = np.flatnonzero(part.array("values") == words.index(text)) if text in words else found
            else:
                values = part.array("values")
                try:
                    found = np.flatnonzero(values == (float if values.dtype.kind == "f" else int)(text))
                except ValueError:
                    continue
            if len(found):
                return int(self._starts[number] + found[0])
        return None
