"""Sparse rows as three arrays, cut into the same runs of rows as a dense table."""

from collections.abc import Callable
from typing import Any

import numpy as np

from bigtsne.store.arrays import Array
from bigtsne.store.parts import Segmented


def pack(rows: Any, offsets: Array) -> dict[str, Segmented]:
    ends = rows.indptr[offsets]
    return {
        "values": Segmented(rows.data, ends),
        "columns": Segmented(rows.indices.astype(np.int32), ends),
        "lengths": Segmented(np.diff(rows.indptr).astype(np.int32), offsets),
    }


def unpack(read: Callable[[str, Any], Array], width: int) -> Any:
    """CSR from read(name, dtype)."""
    import scipy.sparse

    lengths = read("lengths", np.int32)
    pointers = np.concatenate([[0], np.cumsum(lengths)])
    pointers = pointers.astype(np.int32 if pointers[-1] < 2**31 else np.int64)
    return scipy.sparse.csr_array(
        (read("values", np.float64), read("columns", np.int32), pointers), (len(lengths), width)
    )
