"""A 64-bit hash of each row's values. Their type and the matrix's form, dense or sparse, make no difference."""

from typing import Any

import numpy as np

from bigtsne.kernels.compiler import helper, kernel
from bigtsne.kernels.maths import Array

u8 = np.uint64


@helper
def _term(value: Any, column: Any) -> Any:
    """SplitMix64's finaliser. Terms are added up, and a zero adds nothing."""
    x = np.float64(value).view(u8) + u8(column + 1) * u8(0x9E3779B97F4A7C15)
    x = (x ^ (x >> u8(30))) * u8(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> u8(27))) * u8(0x94D049BB133111EB)
    return x ^ (x >> u8(31)) if value != 0 else u8(0)


@kernel
def _dense(rows: Any, out: Any) -> None:
    for i in range(len(out)):
        row, result = rows[i], u8(0)
        for f in range(len(row)):
            result += _term(row[f], f)
        out[i] = result


@kernel
def _sparse(offsets: Any, columns: Any, values: Any, out: Any) -> None:
    for i in range(len(out)):
        for e in range(offsets[i], offsets[i + 1]):
            out[i] += _term(values[e], columns[e])


def row_hashes(rows: Any) -> Array:
    out = np.zeros(rows.shape[0], u8)
    if isinstance(rows, np.ndarray):
        view = rows.view()
        view.flags.writeable = False  # one compiled form serves mapped files and plain arrays
        _dense(view, out)
    else:
        _sparse(rows.indptr.astype(np.int64), rows.indices.astype(np.int32, copy=False), rows.data, out)
    return out
