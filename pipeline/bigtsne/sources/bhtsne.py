"""bhtsne's data.dat: settings, then float64 rows, then perhaps a seed."""

import struct
from typing import Any, NamedTuple

import numpy as np

from bigtsne.errors import InputError
from bigtsne.settings import Settings
from bigtsne.sources.base import Source
from bigtsne.sources.files import open_file, refuse_key
from bigtsne.sources.npy import Header, RawSource

MOST_STEPS = 1_000_000


class Stated(NamedTuple):
    rows: Header
    options: dict[str, Any]


def header(address: str) -> Stated:
    with open_file(address) as file:
        rows, width, theta, perplexity, dims, steps = struct.unpack("<iiddii", file.read(32))
        extra = file.seek(0, 2) - 28 - 8 * rows * width  # old files have no step count, and the seed is optional
        if min(rows, width) < 1 or extra not in (0, 4, 8):
            raise InputError(f"{address} is not bhtsne's data.dat, or is cut short: its size does not fit its header")
        counted = extra == 8 or (extra == 4 and 0 < steps <= MOST_STEPS)
        options = {"theta": theta, "perplexity": perplexity, "dims": dims} | ({"iterations": steps} if counted else {})
        if extra > 4 * counted:
            file.seek(-4, 2)
            options["seed"] = max(struct.unpack("<i", file.read(4))[0], 0)
    return Stated(Header((rows, width), False, np.dtype("<f8"), 28 + 4 * counted), options)


def read(address: str, settings: Settings) -> list[Source]:
    refuse_key(address, settings)
    return [RawSource(address, header(address).rows)]
