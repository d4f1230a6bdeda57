"""A copy of an FCS data set, with the map as added channels."""

import re
import warnings
from array import array
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bigtsne.outputs.export import replacing

# These describe the old file's bytes, and FlowIO writes its own.
LAYOUT = re.compile(r"(begin|end)(data|analysis|stext)|byteord|datatype|mode|nextdata|par|tot|p\d+[bens]")


def write_copy(
    path: Path, events: NDArray[Any], channels: list[dict[str, Any]], keywords: dict[str, str], y: NDArray[Any]
) -> None:
    """FCS 3.1 has no log scale for floats, so such channels are written as the values that they stand for."""
    import flowio

    table = np.column_stack([events, y]).astype(np.float32)
    keywords = {key: value for key, value in keywords.items() if not LAYOUT.fullmatch(key) and value}
    for at, channel in enumerate(channels):
        decades, least = channel["pne"]
        if decades:
            table[:, at] = least * 10 ** (decades * events[:, at].astype(np.float64) / channel["pnr"])
            keywords[f"p{at + 1}r"] = f"{least * 10**decades:.0f}"
    names = [channel["pnn"] for channel in channels]
    for axis in range(y.shape[1]):
        name = f"tSNE{axis + 1}"
        while name in names:
            name += "_new"
        names.append(name)
        keywords[f"p{len(names)}r"] = f"{np.ceil(np.nanmax(np.abs(y), initial=1)):.0f}"
    markers = [channel["pns"] for channel in channels] + [""] * y.shape[1]
    with replacing(path) as partial, partial.open("wb") as file, warnings.catch_warnings(action="ignore"):
        flowio.create_fcs(file, array("f", table.tobytes()), names, markers, keywords)
