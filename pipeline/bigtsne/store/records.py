"""Small JSON records, kept as the attributes of zarr groups, each with a checksum."""

import json
import zlib
from typing import Any

from bigtsne.errors import Damaged
from bigtsne.store.objects import Objects

Record = dict[str, Any]
METADATA = "zarr.json"


def metadata_key(group: str) -> str:
    return f"{group}/{METADATA}" if group else METADATA


def _checksum(record: Record) -> int:
    return zlib.crc32(json.dumps(record, sort_keys=True).encode())


def write_record(objects: Objects, group: str, record: Record, **how: bool) -> None:
    attributes = {"bigtsne": record, "crc32": _checksum(record)}
    document = {"zarr_format": 3, "node_type": "group", "attributes": attributes}
    objects.put(metadata_key(group), json.dumps(document, allow_nan=False).encode(), **how)


def read_record(objects: Objects, group: str) -> Record:
    try:
        attributes = json.loads(objects.get(metadata_key(group)))["attributes"]
        if attributes["crc32"] == _checksum(attributes["bigtsne"]):
            return attributes["bigtsne"]
    except (FileNotFoundError, NotADirectoryError, KeyError, TypeError, ValueError):
        pass
    raise Damaged(metadata_key(group))


def find_record(objects: Objects, group: str) -> Record | None:
    try:
        return read_record(objects, group)
    except Damaged:
        return None
