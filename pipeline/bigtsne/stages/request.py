"""What the caller asks for, checked before anything is written."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from bigtsne.errors import InputError
from bigtsne.settings import INITS, Resources, Settings
from bigtsne.sources import addresses, open_source
from bigtsne.sources.base import Array, Source
from bigtsne.sources.labels import gather_ids, gather_labels, label_columns
from bigtsne.stages.layout import Layout
from bigtsne.store.labels import Column
from bigtsne.store.objects import Objects, open_objects
from bigtsne.store.run import check_destination, read_run

FARTHEST_START = 1e15


@dataclass(frozen=True)
class Request:
    source: Source
    layout: Layout
    resources: Resources
    inputs: list[str]
    label_columns: list[str]
    ids: Column | None
    labels: list[Column]
    start: Array | None
    donor: Objects | None
    parent: Objects | None = None  # the run that this one updates
    digests: dict[str, str] = field(default_factory=dict)  # of what it takes from that run
    passed_on: dict[str, Any] = field(default_factory=dict)  # what that run knew of its columns
    lends_neighbors: bool = False  # the raw neighbours stay, however large, until the run is done


def about_columns(request: Request) -> dict[str, Any]:
    """For reading later input in the same way. What today's input does not say is the parent's."""
    source, old = request.source, request.passed_on
    names = source.column_names()
    return {
        "key": source.key or old.get("key"),
        "label_columns": list(dict.fromkeys(request.label_columns + old.get("label_columns", []))),
        "names": names or old.get("names"),
        "scales": {n: repr(source.scales[n]) for n in names or () if n in source.scales} or old.get("scales", {}),
    }


def _read_start(settings: Settings, rows: int) -> Array:
    init = settings.init
    if isinstance(init, str) and not os.path.exists(init):
        raise InputError(f"--init is {init!r}; it must be one of {', '.join(INITS)}, or a file that exists")
    source = open_source(init, Settings())
    if (source.rows, source.width) != (rows, settings.dims):
        raise InputError(f"--init is {source.rows:,} x {source.width}, and the map will be {rows:,} x {settings.dims}")
    with np.errstate(over="ignore"):
        points = np.array(source.dense(0, rows), np.float32, order="C")
    unusable = ~(np.abs(points) < FARTHEST_START).all(1)
    if unusable.any() and settings.bad_rows == "fail":
        raise InputError(f"row {unusable.argmax()} of --init is NaN or beyond {FARTHEST_START:g}")
    points[unusable] = 0
    return points


def check_outside_inputs(objects: Objects, *inputs: Any) -> None:
    """A run must not lie in an input, nor an input in a run, where it could be replaced."""
    for given in (one for some in inputs for one in (some if isinstance(some, list | tuple) else [some])):
        if isinstance(given, str | os.PathLike):
            ours, theirs = (
                Path(a if "://" in a else os.path.realpath(a)) for a in (objects.address, open_objects(given).address)
            )
            if ours.is_relative_to(theirs) or theirs.is_relative_to(ours):
                raise InputError(
                    f"--out {objects.address} and the input {given} overlap; choose a folder outside the input"
                )


def check_apart(objects: Objects, *inputs: Any) -> None:
    check_outside_inputs(objects, *inputs)
    check_destination(objects)


def make_request(data: Any, settings: Settings, resources: Resources, labels: Any = None) -> Request:
    return request_for(open_source(data, settings, label_columns(labels)), data, settings, resources, labels)


def request_for(source: Source, data: Any, settings: Settings, resources: Resources, labels: Any) -> Request:
    layout = Layout.of(source, settings).check()
    donor = open_objects(resources.reuse) if resources.reuse else None
    if donor is not None:
        read_run(donor)
    start = _read_start(settings, source.rows) if settings.given_start else None
    columns = gather_ids(source, settings.id), gather_labels(labels, source, lambda: gather_ids(source, settings.id))
    return Request(source, layout, resources, addresses(data), label_columns(labels), *columns, start, donor)
