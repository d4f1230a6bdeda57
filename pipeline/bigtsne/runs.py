"""A stored run, for reading."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bigtsne.errors import InputError
from bigtsne.store import run as stored
from bigtsne.store.objects import Objects, open_objects

if TYPE_CHECKING:
    from bigtsne.store.arrays import Array


class Run:
    """Every property reads the store, so it shows a running job as it is now."""

    def __init__(self, objects: Objects) -> None:
        stored.read_run(objects)
        self.objects = objects

    def __repr__(self) -> str:
        return f"<bigtsne.Run {self.path!r}, {self.state}>"

    @property
    def path(self) -> str:
        return self.objects.address

    @property
    def status(self) -> dict[str, Any]:
        """What `bigtsne status --json` prints."""
        return stored.status(self.objects)

    @property
    def state(self) -> str:
        return self.status["state"]

    @property
    def settings(self) -> dict[str, Any]:
        return self.status["settings"]

    @property
    def quality(self) -> dict[str, float]:
        return self.status["quality"]

    @property
    def picture(self) -> str:
        return f"{self.path}/{stored.PICTURE}"

    @property
    def embedding(self) -> "Array":
        """The map: float32, in input order, NaN for skipped rows."""
        from bigtsne.store.arrays import read_array

        if self.state != "done" and "zarr.json" not in self.objects.children(stored.EMBEDDING):
            raise InputError(f"{self.path} has no map yet: the run is {self.state}")
        return read_array(self.objects, stored.EMBEDDING)

    @property
    def labels(self) -> dict[str, "Array"]:
        """Each label's values, in input order."""
        import numpy as np

        from bigtsne.store.labels import read_labels, stored_labels

        found = (read_labels(self.objects, entry) for entry in stored_labels(self.objects))
        return {name: values if names is None else np.array(names, object)[values] for name, values, names in found}

    def export(self, output: str | os.PathLike[str], force: bool = False) -> None:
        from bigtsne.outputs.export import export

        export(self.embedding, Path(output), force)


def open(path: str | os.PathLike[str]) -> Run:
    """Open the run in a folder or at an s3:// address."""
    return Run(open_objects(path))
