"""FCS 2.0, 3.0 and 3.1. FlowIO parses the keywords; events are read by range, as they are stored."""

import re
import warnings
from typing import Any

import numpy as np
from numpy.lib.recfunctions import structured_to_unstructured

from bigtsne.errors import InputError
from bigtsne.settings import Settings
from bigtsne.sources.base import Array, Source, require, told_apart
from bigtsne.sources.files import fill, open_file, refuse_key
from bigtsne.sources.joined import FILE

flowio = require("flowio", "reading FCS", "fcs")

TIME = re.compile(r"(hdr-t|time)($|[^a-z])", re.IGNORECASE)
TRAILER = 8  # bytes of checksum that may follow a data set


def _keywords(address: str, offset: int) -> Any:
    """FlowIO checks one pair of data offsets against the file's size; either may be the sound one."""
    for from_header in (True, False):
        try:
            with open_file(address) as file, warnings.catch_warnings(action="ignore"):
                how = {"ignore_offset_discrepancy": True, "use_header_offsets": from_header, "only_text": True}
                return flowio.FlowData(file, nextdata_offset=offset, **how)
        except flowio.exceptions.FCSParsingError:
            continue
    raise InputError(f"{address} is cut short: its events end beyond the end of the file")


def _event_type(name: str, text: dict[str, str], count: int) -> Any:
    order = {"1,2,3,4": "<", "1,2": "<", "4,3,2,1": ">", "2,1": ">"}.get(text["byteord"].replace(" ", ""))
    kind = {"I": "u", "F": "f", "D": "f"}.get(text["datatype"].strip().upper())
    bits = [text[f"p{channel}b"].strip() for channel in range(1, count + 1)]
    if not order or not kind or text.get("mode", "L").strip().upper() != "L" or set(bits) - {"8", "16", "32", "64"}:
        raise InputError(f"{name} is not list-mode FCS with whole bytes in a plain byte order; export it as FCS 3.1")
    return np.dtype([(str(at), f"{order}{kind}{int(size) // 8}") for at, size in enumerate(bits)])


def _events(name: str, data: Any, size: int, room: int) -> tuple[int, int]:
    """(first byte, number) of the events, where the offsets, $TOT and the `room` in the file leave no doubt."""
    text, total = data.text, data.event_count
    spans = {
        (data.header["data_start"], data.header["data_stop"]),
        (int(text.get("begindata", 0)), int(text.get("enddata", 0))),
    }
    lengths = [(start, stop - start + 1) for start, stop in spans if start > 0]
    readings = (
        {(start, total) for start, length in lengths if length == total * size},
        {(start, total) for start, length in lengths if -1 <= length - total * size < size},  # off by one, or padded
        {(start, total) for start, _ in lengths if 0 <= room - start - total * size <= min(TRAILER, size - 1)},
        {(start, length // size) for start, length in lengths if total == 0 and length % size <= 1},
    )
    for found in readings:
        found = {(start, count) for start, count in found if count > 0 and start + count * size <= room}
        if len(found) == 1:
            return found.pop()
        if found:
            break
    if total == 0:
        raise InputError(f"{name} holds no events")
    offsets = " or ".join(f"{length / size:,.1f} from byte {start:,}" for start, length in sorted(lengths)) or "none"
    raise InputError(f"{name} is cut short or damaged: $TOT says {total:,} events, and its offsets say {offsets}")


class DataSet(Source):
    labels = (FILE,)

    def __init__(self, address: str, name: str, data: Any, offset: int, room: int) -> None:
        self.address, self.keywords, self.channels = (
            address,
            data.text,
            [data.channels[n] for n in sorted(data.channels)],
        )
        self._type = _event_type(name, data.text, data.channel_count)
        start, count = _events(name, data, self._type.itemsize, room)
        self._start, kinds = offset + start, [self._type[at] for at in range(data.channel_count)]
        super().__init__(name, (count, len(kinds)), np.result_type(*kinds), [c["pnn"].strip() for c in self.channels])
        names, markers = self.names or [], [channel["pns"].strip() for channel in self.channels]
        self.aliases = {
            marker: name for marker, name in zip(told_apart(markers), names, strict=True) if marker.strip(".0123456789")
        }
        self.spare = [
            name for name, marker in zip(names, markers, strict=True) if TIME.match(name) or TIME.match(marker)
        ]
        self.scales = {name: (c["pne"], c["png"]) for name, c in zip(names, self.channels, strict=True)}

    def events(self, start: int, stop: int) -> Array:
        """With every channel."""
        with open_file(self.address) as file:
            file.seek(self._start + start * self._type.itemsize)
            events = fill(file, np.empty(stop - start, self._type), self.name)
        rows = structured_to_unstructured(events, self.dtype)
        if self.dtype.kind == "u":  # instruments leave stray bits above a channel's range
            needed = [(max(int(channel["pnr"]), 2) - 1).bit_length() for channel in self.channels]
            rows = rows & np.array([(1 << min(bits, 8 * self.dtype.itemsize)) - 1 for bits in needed], self.dtype)
        return rows

    def _read(self, start: int, stop: int) -> Array:
        return self._narrow(self.events(start, stop))


def read(address: str, settings: Settings) -> list[Source]:
    refuse_key(address, settings)
    with open_file(address) as file:
        if file.read(3) != b"FCS":
            raise InputError(f"{address} is not an FCS file")
        size, offset = file.seek(0, 2), 0
    sets: list[tuple[Any, int, int]] = []
    while True:
        data = _keywords(address, offset)
        step = int(data.text.get("nextdata", 0))
        if not 0 <= step < size - offset:
            raise InputError(f"{address} is cut short: data set {len(sets) + 2} lies beyond the end of the file")
        sets.append((data, offset, step or size - offset))
        offset += step
        if not step:
            return [DataSet(address, address + f"#{i}" * (len(sets) > 1), *one) for i, one in enumerate(sets, 1)]
