"""A run's labels: for each, numbers or the codes of its categories, in input order."""

from collections.abc import Sequence
from typing import NamedTuple

import xxhash

from bigtsne.store.arrays import Array, raw
from bigtsne.store.objects import Objects
from bigtsne.store.parts import Part
from bigtsne.store.records import Record, find_record, write_record
from bigtsne.store.run import LABELS


class Labels(NamedTuple):
    """Numbers, or with `categories` their codes."""

    name: str
    values: Array
    categories: list[str] | None


def stored_labels(objects: Objects) -> list[Record]:
    """The name and digest of each. The digest is also the name of its group."""
    return (find_record(objects, LABELS) or {}).get("labels", [])


def write_labels(objects: Objects, labels: Sequence[Labels]) -> None:
    """These go first, and replace only those of the same name."""
    entries = []
    for name, values, categories in labels:
        digest = xxhash.xxh3_64_hexdigest(repr((name, categories, xxhash.xxh3_64_hexdigest(raw(values).data))).encode())
        Part(objects, f"{LABELS}/{digest}").commit({"categories": categories}, values=values)
        entries.append({"name": name, "digest": digest})
    entries += [entry for entry in stored_labels(objects) if entry["name"] not in {one.name for one in labels}]
    write_record(objects, LABELS, {"labels": entries})
    for name in set(objects.children(LABELS)) - {"zarr.json", *(entry["digest"] for entry in entries)}:
        objects.delete(f"{LABELS}/{name}")


def read_labels(objects: Objects, entry: Record) -> Labels:
    part = Part(objects, f"{LABELS}/{entry['digest']}")
    return Labels(entry["name"], part.array("values"), part.record()["categories"])
