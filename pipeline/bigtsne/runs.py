"""A stored run, for reading."""

import os
import threading
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bigtsne.errors import InputError
from bigtsne.store import run as stored
from bigtsne.store.objects import Objects, open_objects

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from bigtsne.outputs.export import Results
    from bigtsne.outputs.viewer.server import Viewer
    from bigtsne.stages.monitor import Listener
    from bigtsne.store.arrays import Array
    from bigtsne.store.labels import Column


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

        self._check_done()
        return read_array(self.objects, stored.EMBEDDING)

    def _check_done(self) -> None:
        if self.state != "done" and "zarr.json" not in self.objects.children(stored.EMBEDDING):
            raise InputError(f"{self.path} has no map yet: the run is {self.state}")

    @property
    def landmarks(self) -> "Array | None":
        """Under `landmarks=`, the input row numbers of the rows that were mapped directly."""
        from bigtsne.store.arrays import read_array

        return read_array(self.objects, stored.LANDMARKS) if stored.LANDMARKS in self.objects.children() else None

    def _results(self) -> "Results":
        from bigtsne.labelling import landmark_columns
        from bigtsne.outputs.export import Results

        embedding, (ids, labels) = self.embedding, self._columns()
        return Results(embedding.shape, [embedding], ids, labels + landmark_columns(self.objects, self.status))

    def _columns(self) -> tuple["Column | None", list["Column"]]:
        from bigtsne.store.labels import read_column, stored_ids, stored_labels

        ids = stored_ids(self.objects)
        return read_column(self.objects, ids) if ids else None, [
            read_column(self.objects, e) for e in stored_labels(self.objects)
        ]

    @property
    def ids(self) -> "Array | None":
        """The rows' names, in input order, if the input had any."""
        ids = self._columns()[0]
        return ids.whole() if ids else None

    @property
    def labels(self) -> dict[str, "Array"]:
        """Each label's values, in input order: numbers, or text with None for what is missing."""
        return {column.name: column.whole() for column in self._columns()[1]}

    def export(self, output: str | os.PathLike[str], force: bool = False) -> None:
        """Write a .npy, .csv, .tsv, .parquet, .zarr or .dat file; or for FCS input, a folder of copies."""
        from bigtsne import exports

        exports.to_file(self._results(), self.status, self.path, exports.local(output), force)

    def export_into(self, anndata: str | os.PathLike[str]) -> str | None:
        """Add obsm/X_tsne to an .h5ad or .zarr file. Returns the new name of an X_tsne that was there."""
        from bigtsne import exports

        return exports.into(self._results(), self.status, Path(anndata))

    def project(
        self,
        data: Any,
        out: str | os.PathLike[str] | None = None,
        *,
        labels: Any = None,
        client: Any = None,
        listener: "Listener | None" = None,
        stop: threading.Event | None = None,
        **options: Any,
    ) -> "Array | None":
        """Place new rows on this map, which does not change. Returns their positions, or streams them to `out`.

        `data`, `labels` and `client` are as for `bigtsne.run`, and `out` as for `export`. Options default to the run's.
        """
        from bigtsne.projection import project
        from bigtsne.stages.monitor import Listener

        hooks = listener or Listener(), stop or threading.Event()
        return project(self.objects, data, out, labels, client, *hooks, options)

    def add_labels(self, labels: Any) -> list[str]:
        """Store more labels: files, columns of the input, an array, or a mapping of names to arrays."""
        from bigtsne import labelling

        self._check_done()
        return labelling.add_labels(self.objects, self.status, labels)

    def plot(self, output: str | os.PathLike[str] | None = None, color: Any = None, **options: Any) -> "Figure":
        """Draw every row. Returns the Matplotlib figure, and writes it to `output` if that is given.

        `color` is a label, a column of the input, a file, an array, or False. `options` are those of `bigtsne plot`.
        """
        from bigtsne import plotting

        return plotting.plot(self.objects, self.status, self.embedding, output, color, **options)

    def report(self, output: str | os.PathLike[str], color: Any = None, labels: Any = None) -> dict[str, Any]:
        """Write the page of `bigtsne report`, and return its figures and findings."""
        from bigtsne import reporting

        return reporting.report(self.objects, self.status, self.embedding, output, color, labels)

    def viewer(self, labels: Any = None, port: int = 0) -> "Viewer":
        """The server of `bigtsne view`, listening. Call its `serve_forever`, and open its `address`."""
        from bigtsne import labelling
        from bigtsne.outputs.viewer.scene import Scene
        from bigtsne.outputs.viewer.server import Viewer
        from bigtsne.store.labels import Lookup, stored_ids

        embedding, ids = self.embedding, stored_ids(self.objects)
        columns = {name: Lookup(*held) for name, held in labelling.available(self.objects, self.status, labels).items()}
        name = self.path.rpartition("/")[2]
        return Viewer(Scene(name, embedding, Lookup(self.objects, ids) if ids else None, columns), port)


def open(path: str | os.PathLike[str]) -> Run:
    """Open the run in a folder or at an s3:// address."""
    return Run(open_objects(path))
