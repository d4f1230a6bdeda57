"""A run's ids and labels, in input order. A column is stored in batches, so that writing it takes no memory."""

import functools
import json
import re
import uuid
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from types import MappingProxyType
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
FEW_FRACTIONS = 50  # text such as 1.1 and 1,2 of no more kinds than this names clusters
MISSING = "(missing)"
# A label may be `from_input`; `measured`, so never categories; and shown under the run's `arcsinh`.
ABOUT = ("from_input", "measured", "arcsinh")
_PADDED = re.compile(r"_|^\s*[-+]?0\d")


class Column(NamedTuple):
    """Batches of numbers, or of text with None for what is missing."""

    name: str
    batches: Iterable[Array]
    about: Mapping[str, Any] = MappingProxyType({})  # any of ABOUT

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


def _encoded(column: Column, digest: Any) -> Iterator[dict[str, Array]]:
    digest.update(column.name.encode(errors="replace"))
    for arrays in map(_encode, column.batches):
        for array in arrays.values():
            digest.update(raw(array).data)
        yield arrays


def column_digest(column: Column) -> str:
    deque(_encoded(column, digest := xxhash.xxh3_64()), maxlen=0)
    return digest.hexdigest()


def _write(objects: Objects, column: Column) -> Record:
    folder, digest, count, text = uuid.uuid4().hex[:12], xxhash.xxh3_64(), 0, False
    write_record(objects, f"{LABELS}/{folder}", {})
    for count, arrays in enumerate(_encoded(column, digest), 1):
        text |= "text" in arrays
        Part(objects, f"{LABELS}/{folder}/{count - 1}").commit({"text": "text" in arrays}, **arrays)
    stored = {"name": column.name, "folder": folder, "batches": count, "text": text, "digest": digest.hexdigest()}
    return stored | dict(column.about)


def write_columns(objects: Objects, ids: Column | None, labels: Sequence[Column], first: bool = True) -> None:
    """New labels replace only those of the same name. Unless they go `first`, they take those ones' places."""
    if len(names := {column.name for column in labels}) < len(labels):
        twice = next(name for name in names if [column.name for column in labels].count(name) > 1)
        raise InputError(f"two of the labels are called {twice!r}; rename one")
    old, added = _catalogue(objects), {column.name: _write(objects, column) for column in labels}
    entries = (added if first else {}) | {entry["name"]: entry for entry in old["labels"]} | added
    new: Record = {"ids": _write(objects, ids) if ids else old["ids"], "labels": list(entries.values())}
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
    batches = (
        values if words is None else np.array(words, object)[values] for values, words in _batches(objects, entry)
    )
    return Column(entry["name"], batches, {key: entry[key] for key in ABOUT if key in entry})


def _from_numbers(name: str, values: Array, numeric: bool) -> Labels:
    if numeric or len(np.unique(values[:65536])) > MOST_WHOLE_CATEGORIES + 1:
        return Labels(name, values.astype(np.float64), None)
    distinct = np.unique(values)
    known = distinct[~np.isnan(distinct)]
    if len(known) > MOST_WHOLE_CATEGORIES or (known != np.round(known)).any():
        return Labels(name, values.astype(np.float64), None)
    names = [f"{value:.0f}" if isinstance(value, float) else str(value) for value in known.tolist()] + [MISSING] * (
        len(known) < len(distinct)
    )
    return Labels(name, np.searchsorted(known, values).astype(np.int32), names)


def _in_counting_order(name: str) -> str:
    """Type 2 comes before type 10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(12), name)


def _as_numbers(words: list[str | None], rows: int, forced: bool) -> Array | None:
    """Numbers as a text file gives them, unless they are names: 007, 1_1, or a few such as 1.1 and 1.10."""
    try:
        numbers = np.array([np.nan if word in (None, "NA") else float(str(word).replace(",", ".")) for word in words])
    except ValueError:
        return None
    known = numbers[~np.isnan(numbers)]
    if forced or len(words) > MOST_WHOLE_CATEGORIES:
        return numbers
    few_fractions = len(known) <= min(FEW_FRACTIONS, rows / 4) and (known != np.round(known)).any()
    names = few_fractions or len(np.unique(known)) < len(known) or any(_PADDED.search(word or "") for word in words)
    return None if names else numbers


def _read_labels(objects: Objects, entry: Record, numeric: bool) -> Labels:
    name, quantity, found = entry["name"], numeric or entry.get("measured", False), _batches(objects, entry)
    if not entry["text"]:
        return _from_numbers(name, np.concatenate([values for values, _ in found]), quantity)
    places: dict[str | None, int] = {}
    codes = np.concatenate(
        [np.array([places.setdefault(w, len(places)) for w in words or ()], np.int32)[c] for c, words in found]
    )
    if (numbers := _as_numbers(list(places), len(codes), quantity)) is not None:
        return _from_numbers(name, numbers[codes], quantity)
    if numeric:
        raise InputError(f"{name!r} holds text, so it has no colour bar")
    names = np.array([MISSING if word is None else word for word in places], object)
    order = np.argsort(names if len(names) > 10_000 else np.array(list(map(_in_counting_order, names)), object))
    return Labels(name, np.argsort(order).astype(np.int32)[codes], names[order].tolist())


def read_labels(objects: Objects, entry: Record, numeric: bool = False) -> Labels:
    """Whole numbers of few kinds are categories, unless `numeric`."""
    labels = _read_labels(objects, entry, numeric)
    if (cofactor := entry.get("arcsinh")) and labels.categories is None:
        return Labels(f"arcsinh({labels.name} / {cofactor:g})", np.arcsinh(labels.values / cofactor), None)
    return labels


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
