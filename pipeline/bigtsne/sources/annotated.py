"""AnnData's tables on disk, in today's encodings and the older ones.

The anndata package reads `obs` whole; this reads one column a batch at a time, so memory does not grow.
"""

import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np

from bigtsne.sources.base import BATCH_ROWS, Array

OBS_NAMES = "obs_names"


def text(value: Any) -> str:
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)


def decoded(values: Array) -> Array:
    return values if values.dtype.kind in "biuf" else np.array([text(value) for value in values.tolist()], object)


def children(group: Any) -> list[str]:
    with warnings.catch_warnings(action="ignore"):  # zarr's, about files that are not its own
        return sorted(group.keys())


def is_anndata(root: Any) -> bool:
    if hasattr(root, "shape") or "obs" not in root or "var" not in root:
        return False
    return bool(root["obs"].dtype.names) if hasattr(root["obs"], "shape") else "_index" in root["obs"].attrs


def _fields(table: Any) -> list[str]:
    """The index first. Before AnnData 0.7 a table was one record array."""
    if hasattr(table, "shape"):
        return list(table.dtype.names)
    return [text(table.attrs["_index"]), *map(text, table.attrs.get("column-order", ()))]


def columns(root: Any) -> list[str]:
    return [OBS_NAMES, *_fields(root["obs"])[1:]]


def _parts(root: Any, table: Any, name: str) -> tuple[Any, Any, Any]:
    """(values, categories, mask) of a column."""
    if hasattr(table, "shape"):
        return table, root.get(f"uns/{name}_categories"), None
    node = table[name]
    if hasattr(node, "shape"):
        return node, table.get(f"__categories/{name}") if "categories" in node.attrs else None, None
    return (node["codes"], node["categories"], None) if "codes" in node else (node["values"], None, node["mask"])


def column(root: Any, path: str, name: str) -> Iterator[Array]:
    table = root[path]
    name = _fields(table)[0] if name == OBS_NAMES else name
    values, categories, mask = _parts(root, table, name)
    if categories is not None:
        categories = categories if hasattr(categories, "shape") else categories["values"]
        categories = np.array([*map(text, np.asarray(categories[:]).tolist()), None], object)  # code -1 is missing
    for at in range(0, values.shape[0], BATCH_ROWS):
        some = np.asarray(values[at : at + BATCH_ROWS])
        some = decoded(some[name] if some.dtype.names else some)
        if mask is not None:
            some = np.where(mask[at : at + BATCH_ROWS], None if some.dtype == object else np.nan, some)  # type: ignore[arg-type]
        yield some if categories is None else categories[some]


def variable_names(root: Any, path: str) -> list[str] | None:
    table = "raw/var" if path == "raw/X" else "var" if path.split("/")[0] in ("X", "layers") else None
    return None if table is None else [str(name) for some in column(root, table, OBS_NAMES) for name in some]
