"""Adding the map to an AnnData file, so that a kill at any moment leaves the file whole."""

import itertools
import json
import shutil
import warnings
from collections.abc import Collection
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bigtsne.outputs.export import replacing, sync

KEY = "X_tsne"
ARRAY, MAPPING = (
    {"encoding-type": "array", "encoding-version": "0.2.0"},
    {"encoding-type": "dict", "encoding-version": "0.1.0"},
)


def _spare_name(taken: Collection[str]) -> str:
    return next(name for n in itertools.count(1) if (name := f"{KEY}_previous{n if n > 1 else ''}") not in taken)


def _add_field(root: Any, embedding: NDArray[Any]) -> str | None:
    """Before AnnData 0.7, obsm was one record array."""
    old = root["obsm"][:] if "obsm" in root else None
    fields = {} if old is None else {name: old[name] for name in old.dtype.names}
    spare = _spare_name(fields) if KEY in fields else None
    fields |= ({spare: fields[KEY]} if spare else {}) | {KEY: embedding}
    new = np.empty(len(embedding), [(name, values.dtype, values.shape[1:]) for name, values in fields.items()])
    for name, values in fields.items():
        new[name] = values
    if old is not None:
        del root["obsm"]
    root["obsm"] = new
    return spare


def _into_hdf5(path: Path, embedding: NDArray[Any]) -> str | None:
    """HDF5 has no safe change in place, so the work is done on a copy."""
    import h5py

    with replacing(path) as copy:
        shutil.copy2(path, copy)
        with h5py.File(copy, "r+", locking=False) as root:
            if isinstance(root.get("obsm", root["obs"]), h5py.Dataset):
                return _add_field(root, embedding)
            if "obsm" not in root:
                root.create_group("obsm").attrs.update(MAPPING)
            spare = _spare_name(root["obsm"]) if KEY in root["obsm"] else None
            if spare:
                root["obsm"].move(KEY, spare)
            root["obsm"].create_dataset(KEY, data=embedding).attrs.update(ARRAY)
            return spare


def _unconsolidate(path: Path) -> bool:
    """A store without consolidated metadata is readable at every step; one with stale metadata is not."""
    if (path / ".zmetadata").exists():
        (path / ".zmetadata").unlink()
        return True
    document = json.loads((path / "zarr.json").read_text()) if (path / "zarr.json").exists() else {}
    if not document.pop("consolidated_metadata", None):
        return False
    with replacing(path / "zarr.json") as partial:
        partial.write_text(json.dumps(document))
    return True


def _into_zarr(path: Path, embedding: NDArray[Any]) -> str | None:
    """New nodes are written beside obsm, and enter it by renaming."""
    import zarr

    version: Any = 3 if (path / "zarr.json").exists() else 2
    obsm, draft = path / "obsm", path / ".bigtsne-draft" / "obsm"  # zarr passes over a folder with no metadata
    shutil.rmtree(draft.parent, ignore_errors=True)
    how: Any = {"config": {"write_empty_chunks": True}, "attributes": ARRAY}
    zarr.create_group(draft, zarr_format=version, attributes=MAPPING).create_array(KEY, data=embedding, **how)  # type: ignore[arg-type]
    sync(draft)
    consolidated = _unconsolidate(path)
    spare = _spare_name([child.name for child in obsm.iterdir()]) if (obsm / KEY).exists() else None
    if spare:
        (obsm / KEY).rename(obsm / spare)
    source, target = (draft / KEY, obsm / KEY) if obsm.exists() else (draft, obsm)
    source.rename(target)
    shutil.rmtree(draft.parent, ignore_errors=True)
    if consolidated:
        with warnings.catch_warnings(action="ignore"):
            zarr.consolidate_metadata(path)
    return spare


def add_map(path: Path, embedding: NDArray[Any]) -> str | None:
    """Returns the name under which an earlier X_tsne is kept."""
    return (_into_zarr if path.is_dir() else _into_hdf5)(path.resolve(), embedding)
