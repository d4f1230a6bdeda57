"""Compressed sparse rows, checked before any library follows their pointers."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from bigtsne.errors import InputError
from bigtsne.settings import Settings
from bigtsne.sources.base import BATCH_ROWS, Array, Source
from bigtsne.sources.memory import ArraySource


def check_pointers(name: str, pointers: Any, lines: int, values: int, indices: int, line: str = "row") -> None:
    """`pointers` may be on disk."""
    if pointers.shape != (lines + 1,):
        raise InputError(f"{name} has {pointers.shape[0]:,} {line} pointers for {lines:,} {line}s; it needs one more")
    for at in range(0, lines, 16 * BATCH_ROWS):
        some = np.asarray(pointers[at : at + 16 * BATCH_ROWS + 1]).astype(np.int64)
        bad = (np.diff(some) < 0) | (some[1:] > min(values, indices))
        bad[0] |= at == 0 and some[0] != 0
        bad[-1] |= at + len(bad) == lines and not some[-1] == values == indices
        if bad.any():
            first = int(bad.argmax())
            raise InputError(
                f"{name} is damaged: {line} {at + first} runs from value {some[first]:,} to {some[first + 1]:,},"
                f" and the matrix holds {values:,} values and {indices:,} indices"
            )


def checked_rows(
    name: str, arrays: tuple[Array, Array, Array], width: int, start: int, graph: bool, line: str = "row"
) -> Any:
    """CSR from (values, columns, pointers). A graph's -1, a neighbour not found, becomes a negative distance."""
    import scipy.sparse

    values, columns, pointers = arrays
    values = np.asarray(values, np.float32 if np.can_cast(values.dtype, np.float32) else np.float64)
    if len(columns) and (columns.min() < 0 or columns.max() >= width):
        outside = (columns < (-1 if graph else 0)) | (columns >= width)
        if outside.any():
            at = int(outside.argmax())
            row = start + int(np.searchsorted(pointers - pointers[0], at, "right")) - 1
            raise InputError(
                f"{name} is damaged: {line} {row} has the index {columns[at]:,}, outside 0 to {width - 1:,}"
            )
        values, columns = np.where(columns < 0, -np.inf, values).astype(values.dtype), np.maximum(columns, 0)
    kind = np.int32 if len(columns) < 2**31 else np.int64
    arrays = values, columns.astype(kind, copy=False), (pointers - pointers[0]).astype(kind)
    return scipy.sparse.csr_array(arrays, (len(pointers) - 1, width))


def whole(name: str, arrays: Mapping[str, Any], shape: Any, by_column: bool, graph: bool) -> Any:
    """A checked CSR matrix from the data, indices and indptr of CSR or CSC."""
    values, indices, pointers = (np.asarray(arrays[key][:]) for key in ("data", "indices", "indptr"))
    (lines, width), line = (shape[::-1], "column") if by_column else (shape, "row")
    check_pointers(name, pointers, int(lines), len(values), len(indices), line)
    matrix = checked_rows(name, (values, indices, pointers), int(width), 0, graph, line)
    return matrix.T.tocsr() if by_column else matrix


def from_matrix(name: str, matrix: Any, settings: Settings) -> Any:
    graph = settings.kind == "distances"
    if matrix.format == "coo":  # converting would add up repeated edges
        order, rows = np.argsort(matrix.row, kind="stable"), matrix.shape[0]
        pointers = np.searchsorted(matrix.row[order], np.arange(rows + 1))
        return whole(
            name,
            {"data": matrix.data[order], "indices": matrix.col[order], "indptr": pointers},
            matrix.shape,
            False,
            graph,
        )
    matrix = matrix if matrix.format in ("csr", "csc") else matrix.tocsr()
    return whole(name, vars(matrix), matrix.shape, matrix.format == "csc", graph)


def from_archive(address: str, arrays: Any, settings: Settings) -> Source:
    import scipy.sparse

    form = arrays["format"].astype(str).item()
    if form in ("csr", "csc"):
        matrix = whole(address, arrays, arrays["shape"], form == "csc", settings.kind == "distances")
    else:
        arrays.zip.fp.seek(0)
        matrix = from_matrix(address, scipy.sparse.load_npz(arrays.zip.fp), settings)
    return ArraySource(matrix, address, ours=True)
