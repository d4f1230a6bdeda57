"""`run` and `plan`."""

import os
import threading
from typing import TYPE_CHECKING, Any

from bigtsne.cluster import open_pool
from bigtsne.runs import Run
from bigtsne.settings import split_options
from bigtsne.sources import stated_options
from bigtsne.sources.base import listing
from bigtsne.stages.monitor import Listener
from bigtsne.stages.request import check_apart, make_request
from bigtsne.store.objects import Objects, open_objects

if TYPE_CHECKING:
    from bigtsne.stages.request import Request


def run(
    data: Any,
    out: str | os.PathLike[str] | Objects,
    *,
    labels: Any = None,
    client: Any = None,
    listener: Listener | None = None,
    stop: threading.Event | None = None,
    **options: Any,
) -> Run:
    """Map `data` into the run `out`. The same call again resumes it, or returns it if it is done.

    `data` is one or several paths or s3:// addresses; or a NumPy, SciPy sparse, Dask or zarr array, a
    data frame or an AnnData.
    `options` are the command line's, with underscores. `labels` names columns or files, or is an array, or
    a mapping of names to arrays. `client` is a Dask cluster to use. Setting `stop`, like the end of
    `time_limit`, checkpoints the run and raises `Paused`.
    """
    settings, resources = split_options(stated_options(data) | options)
    stop, listener = stop or threading.Event(), listener or Listener()
    timer = threading.Timer(resources.time_limit or threading.TIMEOUT_MAX, stop.set)
    timer.daemon = True
    timer.start()
    try:
        objects = out if isinstance(out, Objects) else open_objects(out)
        if objects.address:
            check_apart(objects, data, settings.init if settings.given_start else None)
        request = make_request(data, settings, resources, labels)
        listener.note(_describe(request))
        with open_pool(resources, client, request.source.held_bytes) as pool:
            from bigtsne.stages.pipeline import Pipeline

            Pipeline(request, objects, pool, listener, stop).run()
    finally:
        timer.cancel()
    return Run(objects)


def _describe(request: "Request") -> str:
    source = request.source
    used = source.column_names() or []
    taken = set(used)
    others = [name for name in source.names or [] if name not in taken]
    lines = [f"{source.name}: {source.rows:,} rows, {source.width:,} columns"]
    markers = {name: f"{name} ({marker})" for marker, name in source.aliases.items() if marker != name}
    for title, names in (("using", used), ("leaving out", others)):
        lines += [f"{title}: {listing([markers.get(name, name) for name in names], 64)}"] if names else []
    return "\n".join(lines)


def plan(data: Any, *, labels: Any = None, client: Any = None, **options: Any) -> dict[str, Any]:
    """Forecast the memory, disk, files and time of `run` with the same arguments. Reads no rows."""
    from bigtsne.stages.planning import make_plan

    settings, resources = split_options(stated_options(data) | options)
    return make_plan(make_request(data, settings, resources, labels), client)
