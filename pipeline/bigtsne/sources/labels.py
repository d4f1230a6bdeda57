"""Labels for the rows, from a file or from the caller."""

import csv
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from bigtsne.errors import InputError
from bigtsne.store.labels import Labels

MOST_INTEGER_CATEGORIES = 256


def encode(name: str, values: Any, rows: int) -> Labels:
    values = np.asarray(values)
    values = values[:, 0] if values.shape[1:] == (1,) else values
    if values.shape != (rows,):
        found = f"{len(values):,} values" if values.ndim == 1 else f"shape {values.shape}"
        raise InputError(f"the labels {name!r} have {found}, but the input has {rows:,} rows")
    if values.dtype.kind in "iuf":
        distinct = np.unique(values)
        if len(distinct) > MOST_INTEGER_CATEGORIES or (distinct != np.round(distinct)).any():
            return Labels(name, values.astype(np.float64), None)
        return Labels(name, np.searchsorted(distinct, values).astype(np.int32), [f"{value:.0f}" for value in distinct])
    distinct, codes = np.unique(values.astype(str), return_inverse=True)
    return Labels(name, codes.astype(np.int32), distinct.tolist())


def _read_file(path: Path, rows: int) -> Any:
    try:
        if path.suffix.lower() == ".npy":
            return np.load(path)
        with path.open(encoding="utf-8-sig", newline="") as file:
            lines = list(csv.reader(file))
    except (OSError, ValueError, EOFError, csv.Error) as error:
        raise InputError(f"cannot read the labels {path}: {getattr(error, 'strerror', None) or error}") from None
    values = [",".join(line).strip() for line in lines]
    values = values if len(values) == rows else [value for value in values if value]
    return values[1:] if len(values) == rows + 1 else values


def gather_labels(labels: Any, rows: int) -> list[Labels]:
    """From a path, a list of paths, a mapping of names to values, or the values alone."""
    if labels is None:
        return []
    if isinstance(labels, Mapping):
        return [encode(str(name), values, rows) for name, values in labels.items()]
    paths = [labels] if isinstance(labels, str | os.PathLike) else labels
    if isinstance(paths, list | tuple) and len(paths) != rows and all(isinstance(p, str | os.PathLike) for p in paths):
        return [encode(Path(path).stem, _read_file(Path(path), rows), rows) for path in paths]
    return [encode(str(getattr(labels, "name", None) or "labels"), labels, rows)]
