"""Arrays in a tree of groups. HDF5 and zarr look alike from here, and so AnnData is read once for both."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from bigtsne.errors import InputError
from bigtsne.settings import Settings
from bigtsne.sources import annotated, sparse
from bigtsne.sources.base import BATCH_ROWS, Array, Source, pick, reading
from bigtsne.sources.memory import anndata_key


class Tree(Protocol):
    """Pickles as an address, so that a worker opens it with its own credentials."""

    @property
    def name(self) -> str: ...

    @property
    def portable(self) -> bool: ...

    def open(self) -> contextlib.AbstractContextManager[Any]: ...

    def check_stored(self, array: Any, rows: Array, start: int, name: str) -> None:
        """Fail if these rows are only the fill value of absent chunks."""


def sparse_form(node: Any) -> tuple[str, tuple[int, ...]] | None:
    """("csr" or "csc", shape) of a group that holds a sparse matrix, in AnnData's old or new spelling."""
    form = annotated.text(node.attrs.get("encoding-type", node.attrs.get("h5sparse_format", "")))[:3]
    shape = node.attrs.get("shape", node.attrs.get("h5sparse_shape"))
    return (form, tuple(map(int, shape))) if form in ("csr", "csc") and shape is not None else None


def shapes(node: Any, path: str = "", depth: int = 8) -> dict[str, tuple[int, ...]]:
    """Every array and sparse matrix at or below a node. A field of a record array counts as one."""
    if hasattr(node, "shape"):
        fields = node.dtype.names or ()
        return {f"{path}/{field}": node.shape + node.dtype[field].shape for field in fields} or {path: node.shape or ()}
    if form := sparse_form(node):
        return {path: form[1]}
    children = ((name, node.get(name)) for name in (annotated.children(node) if depth else ()))
    below = (shapes(child, f"{path}/{name}".lstrip("/"), depth - 1) for name, child in children if child is not None)
    return {key: shape for some in below for key, shape in some.items()}


def _locate(root: Any, path: str) -> tuple[Any, str | None]:
    """(node, field of it)."""
    parent, _, last = path.rpartition("/")
    node = root[parent] if parent else root
    return (node, last or None) if hasattr(node, "shape") else (node[last] if last else node, None)


class NodeSource(Source):
    """A dense array or a sparse matrix. A matrix stored by column has to be turned over in memory."""

    def __init__(self, tree: Tree, root: Any, path: str, settings: Settings, beside: list[str]) -> None:
        name, (node, field) = f"{tree.name}/{path}".rstrip("/"), _locate(root, path)
        self._tree, self._path, self._beside, self._graph = tree, path, beside, settings.kind == "distances"
        self._anndata, self._matrix, self.portable = annotated.is_anndata(root), None, tree.portable
        names = annotated.variable_names(root, path) if self._anndata else None
        self.ids = annotated.OBS_NAMES if self._anndata else None
        if hasattr(node, "shape"):
            dtype = node.dtype[field] if field else node.dtype
            super().__init__(name, node.shape + dtype.shape, dtype.base, names)
            self.chunk_rows = (node.chunks or (1,))[0]
            return
        form, shape = sparse_form(node) or ("", ())
        super().__init__(name, shape, node["data"].dtype, names)
        self.filled = node["data"].shape[0] / max(self.rows, 1)
        if form == "csc":
            self._matrix, self.portable = sparse.whole(name, node, shape, True, self._graph), False
            self.held_bytes = 2 * int(self.rows * self.filled) * (4 + max(self.dtype.itemsize, 4))
        else:
            sparse.check_pointers(name, node["indptr"], self.rows, node["data"].shape[0], node["indices"].shape[0])
            self.chunk_rows = max(int((node["data"].chunks or (1,))[0] / max(self.filled, 1)), 1)

    def _read(self, start: int, stop: int) -> Any:
        if self._matrix is not None:
            return self._narrow(self._matrix[start:stop])
        with self._tree.open() as root:
            node, field = _locate(root, self._path)
            if self.filled is None:
                rows = np.asarray(node[start:stop])
                if not field:
                    self._tree.check_stored(node, rows, start, self.name)
                return self._narrow(rows[field] if field else rows)
            pointers = np.asarray(node["indptr"][start : stop + 1]).astype(np.int64)
            begin, end = pointers[[0, -1]].tolist()
            values, columns = (np.asarray(node[key][begin:end]) for key in ("data", "indices"))
            self._tree.check_stored(node["data"], values, begin, f"{self.name}/data")
            self._tree.check_stored(node["indices"], columns, begin, f"{self.name}/indices")
        return self._narrow(
            sparse.checked_rows(self.name, (values, columns, pointers), self.full_width, start, self._graph)
        )

    def annotations(self) -> list[str]:
        return self._beside

    def _annotation(self, name: str) -> Iterator[Array]:
        with self._tree.open() as root:
            if self._anndata:
                yield from annotated.column(root, "obs", name)
                return
            node, field = _locate(root, name)
            for at in range(0, self.rows, BATCH_ROWS):
                values = np.asarray(node[at : at + BATCH_ROWS])
                yield annotated.decoded((values[field] if field else values).reshape(-1))


def obs_column(path: Path, name: str) -> Array:
    """A column of an AnnData file on this machine; the rows' names, if it has no such column."""
    from bigtsne.sources import hdf5, zarr_array

    tree: Tree = zarr_array.Store(str(path), Settings()) if path.is_dir() else hdf5.File(str(path.absolute()))
    with reading(str(path)), tree.open() as root:
        if not annotated.is_anndata(root):
            raise InputError(f"{path} is not an AnnData file")
        name = name if name in annotated.columns(root) else annotated.OBS_NAMES
        return np.concatenate([np.zeros(0, object), *annotated.column(root, "obs", name)])


def open_tree(tree: Tree, settings: Settings) -> Source:
    with tree.open() as root:
        found: dict[str, tuple[int, ...]]
        if annotated.is_anndata(root):
            groups = [name for name in ("X", "raw", "layers", "obsm", "obsp") if name in root]
            found = {
                key: shape for name in groups for key, shape in shapes(root[name], name).items() if len(shape) == 2
            }
            found = {key: shape for key, shape in found.items() if not key.startswith("raw/var")}
            source = NodeSource(
                tree, root, key := anndata_key(tree.name, found, settings), settings, annotated.columns(root)
            )
            source.key = key
            return source
        found = shapes(root)
        key = pick(tree.name, found, settings.key)
        beside = [
            name for name, shape in found.items() if name != key and shape in (found[key][:1], (*found[key][:1], 1))
        ]
        return NodeSource(tree, root, key, settings, beside)
