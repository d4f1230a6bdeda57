"""MATLAB's .mat files. Those before version 7.3 can only be read whole."""

from typing import Any

import numpy as np
import scipy.io

from bigtsne.settings import Settings
from bigtsne.sources.base import Array, Source, pick
from bigtsne.sources.files import open_file
from bigtsne.sources.memory import ArraySource
from bigtsne.sources.sparse import from_matrix

TEXT = ("cell", "char")


def _column(values: Any) -> Array:
    if values.dtype == object:
        return np.array([" ".join(map(str, np.ravel(cell))) for cell in values.reshape(-1)], object)
    return np.char.rstrip(values) if values.dtype.kind == "U" else values.reshape(-1)


def read(address: str, settings: Settings) -> list[Source]:
    with open_file(address) as file:
        if scipy.io.matlab.matfile_version(file)[0] == 2:
            from bigtsne.sources.hdf5 import read_matlab

            return [read_matlab(address, settings)]
        found = {name: (shape, kind) for name, shape, kind in scipy.io.whosmat(file)}
        key = pick(
            address,
            {name: shape for name, (shape, kind) in found.items() if kind not in (*TEXT, "struct")},
            settings.key,
        )
        rows = found[key][0][0]
        beside = [
            name for name, (shape, kind) in found.items() if np.prod(shape) == rows and kind not in ("sparse", "struct")
        ]
        arrays = scipy.io.loadmat(file, variable_names=[key, *beside])
    name, array = f"{address}/{key}", arrays[key]
    array = from_matrix(name, array, settings) if hasattr(array, "tocsr") else array
    return [ArraySource(array, name, beside={name: _column(arrays[name]) for name in beside}, ours=True)]
