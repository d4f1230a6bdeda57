"""`project`: new rows on a finished map, as an array or a file."""

import functools
import os
import threading
from typing import Any

import numpy as np

from bigtsne import exports
from bigtsne.cluster import open_pool
from bigtsne.errors import InputError
from bigtsne.outputs.export import Results
from bigtsne.settings import PROJECT_OPTIONS, inherited_options, split_options
from bigtsne.sources import addresses
from bigtsne.sources.base import Array
from bigtsne.sources.labels import gather_ids, gather_labels
from bigtsne.stages.finished import reopen
from bigtsne.stages.inherit import inherit, origin_of
from bigtsne.stages.monitor import Listener
from bigtsne.stages.project import placed_batches, with_input
from bigtsne.store.labels import as_stored
from bigtsne.store.objects import Objects
from bigtsne.store.run import read_run


def project(
    objects: Objects,
    data: Any,
    out: str | os.PathLike[str] | None,
    labels: Any,
    client: Any,
    listener: Listener,
    stop: threading.Event,
    options: dict[str, Any],
) -> Array | None:
    for name in options.keys() - set(PROJECT_OPTIONS):
        raise InputError(f"project takes no option {name!r}; its options are {', '.join(PROJECT_OPTIONS)}")
    run = reopen(objects)
    settings, resources = split_options(inherited_options(run.settings, options))
    source, settings, labels = inherit(origin_of(run), data, labels, settings, options)
    if not source.rows:
        raise InputError(f"{source.name} has no rows to place")
    job = with_input(run, source, settings)
    with open_pool(resources, client, source.held_bytes) as pool:
        pool.everywhere(functools.partial(read_run, objects))
        points = placed_batches(job, pool, listener, stop)
        if out is None:
            return np.concatenate(list(points))
        ids, columns = (
            gather_ids(source, settings.id),
            list(map(as_stored, gather_labels(labels, source, lambda: gather_ids(source, settings.id)))),
        )
        origin = {"inputs": addresses(data), "reference": read_run(objects)["inputs"]}
        results = Results((source.rows, settings.dims), points, as_stored(ids) if ids else None, columns)
        exports.to_file(results, origin, objects.address, exports.local(out), resources.force, source)
    return None
