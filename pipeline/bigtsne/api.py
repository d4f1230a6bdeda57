"""`run`, `update` and `plan`."""

import contextlib
import os
import threading
from collections.abc import Iterator
from typing import Any

from bigtsne.cluster import open_pool
from bigtsne.runs import Run
from bigtsne.settings import Resources, inherited_options, split_options
from bigtsne.sources import stated_options
from bigtsne.sources.base import listing
from bigtsne.stages.monitor import Listener
from bigtsne.stages.request import Request, check_apart, make_request
from bigtsne.store.objects import Objects, open_objects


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
    with time_limited(resources, stop) as stop:
        objects = destination(out, data, settings.init if settings.given_start else None)
        request = make_request(data, settings, resources, labels)
        from bigtsne.stages.pipeline import Pipeline

        return _carry_out(Pipeline, request, objects, client, listener, stop)


def update(
    run: "str | os.PathLike[str] | Run",
    data: Any,
    out: str | os.PathLike[str],
    *,
    refit: bool = False,
    labels: Any = None,
    client: Any = None,
    listener: Listener | None = None,
    stop: threading.Event | None = None,
    **options: Any,
) -> Run:
    """Put today's `data` on the map of `run`, as the new run `out`. `run` is not changed.

    Unchanged rows keep their positions, unless `refit` moves every row from there. The other arguments are those
    of `bigtsne.run`, and options default to the run's.
    """
    from bigtsne.stages.finished import reopen
    from bigtsne.stages.update import Update, update_request

    parent = reopen(run.objects if isinstance(run, Run) else open_objects(run))
    # An update starts from its parent's map, once. A nightly script may pass these all the same.
    options = {name: v for name, v in options.items() if v is not None and name not in ("init", "restarts")}
    settings, resources = split_options(inherited_options(parent.settings, options))
    with time_limited(resources, stop) as stop:
        objects = destination(out, data, parent.objects.address)
        request = update_request(parent, data, labels, settings, resources, options, refit)
        return _carry_out(Update, request, objects, client, listener, stop)


@contextlib.contextmanager
def time_limited(resources: Resources, stop: threading.Event | None) -> Iterator[threading.Event]:
    stop = stop or threading.Event()
    timer = threading.Timer(resources.time_limit or threading.TIMEOUT_MAX, stop.set)
    timer.daemon = True
    timer.start()
    try:
        yield stop
    finally:
        timer.cancel()


def destination(out: str | os.PathLike[str] | Objects, *inputs: Any) -> Objects:
    objects = out if isinstance(out, Objects) else open_objects(out)
    if objects.address:
        check_apart(objects, *inputs)
    return objects


def _carry_out(
    pipeline: Any, request: Request, objects: Objects, client: Any, listener: Listener | None, stop: threading.Event
) -> Run:
    listener = listener or Listener()
    listener.note(describe(request))
    with open_pool(request.resources, client, request.source.held_bytes) as pool:
        pipeline(request, objects, pool, listener, stop).run()
    return Run(objects)


def describe(request: Request) -> str:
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
