"""`sweep`: an ordinary run for each of several settings, from one neighbour search, and a contact sheet."""

import dataclasses
import functools
import itertools
import math
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from bigtsne import api
from bigtsne.cluster import open_pool
from bigtsne.errors import InputError
from bigtsne.runs import Run
from bigtsne.settings import Settings, split_options
from bigtsne.sources import stated_options
from bigtsne.sources.labels import gather_ids, gather_labels
from bigtsne.stages import forecast
from bigtsne.stages.layout import Layout
from bigtsne.stages.monitor import Listener
from bigtsne.stages.pipeline import GraphOnly, Pipeline
from bigtsne.stages.request import Request, check_outside_inputs, make_request
from bigtsne.store.objects import Folder, Objects, open_objects
from bigtsne.store.records import find_record, write_record

SWEPT = ("perplexity", "exaggeration", "dof", "seed")
MOST_MAPS = 100
SHEET = "sheet.png"


class _Named(Listener):
    """One map's part of the progress."""

    def __init__(self, listener: Listener, name: str) -> None:
        self._listener, self._name = listener, name

    def note(self, text: str) -> None:
        self._listener.note(f"{self._name}: {text}")

    def detail(self, text: str) -> None:
        self._listener.detail(f"{text} ({self._name})")

    def progress(self, stage: str, fraction: float) -> None:
        if stage != "ingest":  # every map checks the input again, which is not worth a line
            self._listener.progress(f"{self._name} {stage}", fraction)


def _values(value: Any) -> list[Any]:
    values = list(value) if hasattr(value, "__iter__") and not isinstance(value, str) else [value]
    return [piece for one in values for piece in (one.split(",") if isinstance(one, str) else [one])]


def _variants(options: dict[str, Any]) -> dict[str, Settings]:
    lists = {name: _values(options[name]) for name in SWEPT if options.get(name) is not None}
    varied, count = [name for name, values in lists.items() if len(values) > 1], math.prod(map(len, lists.values()))
    if not varied or not 1 < count <= MOST_MAPS:
        flags = ", ".join(f"--{name}" for name in SWEPT)
        raise InputError(
            f"that is {count:,} maps, and a sweep makes 2 to {MOST_MAPS}; give lists such as 1,2,4 to {flags}"
        )
    every = (
        split_options(options | dict(zip(lists, one, strict=True)))[0] for one in itertools.product(*lists.values())
    )
    return {"_".join(f"{name}-{str(one.record()[name]).removesuffix('.0')}" for name in varied): one for one in every}


def _requests(folder: Objects, data: Any, labels: Any, options: dict[str, Any]) -> dict[str, Request]:
    variants = _variants(options)
    resources = split_options({name: value for name, value in options.items() if name not in SWEPT})[1]
    first = make_request(data, next(iter(variants.values())), resources, labels)
    layouts = {name: Layout.of(first.source, settings).check() for name, settings in variants.items()}
    widest, requests = max(layout.k for layout in layouts.values()), {}
    shared = len({layout.scales for layout in layouts.values()}) > 1
    ids = functools.partial(gather_ids, first.source, first.layout.settings.id)
    for name, layout in layouts.items():
        # A map of an earlier sweep, with other perplexities, keeps the search that it had.
        earlier = (find_record(folder, name) or {}).get("settings") or {}
        searched = earlier.get("search_neighbors", widest if layout.k < widest and not layout.supplied else None)
        layout = Layout.of(
            first.source,
            dataclasses.replace(layout.settings, search_neighbors=layout.settings.search_neighbors or searched),
        )
        columns: Any = {
            "ids": ids(),
            "labels": gather_labels(labels, first.source, ids),
        }
        requests[name] = dataclasses.replace(first, layout=layout, lends_neighbors=shared, **columns)
    return requests


def _open_folder(out: str | os.PathLike[str], data: Any) -> Objects:
    folder = open_objects(out)
    check_outside_inputs(folder, data)
    is_file = isinstance(folder, Folder) and folder.path("").is_file()
    if is_file or (folder.children() and "sweep" not in (find_record(folder, "") or {})):
        raise InputError(
            f"--out {folder.address} holds files that are not a bigtsne sweep; choose a new or empty folder"
        )
    return folder


def _sheet(runs: dict[str, Run]) -> bytes:
    from bigtsne import labelling
    from bigtsne.outputs import figure
    from bigtsne.outputs.colours import colouring
    from bigtsne.outputs.raster import axes_of

    first = next(iter(runs.values()))
    colours = colouring(first.status["rows"], labelling.choose(first.objects, first.status, None))

    def panel(name: str, run: Run) -> figure.Panel:
        def draw(ax: Any, pixels: int) -> None:
            figure.map_panel(axes_of(run.embedding[:, :2]), colours).draw(ax, pixels)

        settings = ", ".join(part.replace("-", " ", 1) for part in name.split("_"))
        return figure.Panel(draw, f"{settings}\0KL {run.quality['kl']:.3f}, recall {run.quality['recall']:.3f}")

    return figure.compose([panel(*pair) for pair in runs.items()], colours, 4.5, 150)._repr_png_()


def sweep(
    data: Any,
    out: str | os.PathLike[str],
    *,
    labels: Any = None,
    client: Any = None,
    listener: Listener | None = None,
    stop: threading.Event | None = None,
    **options: Any,
) -> dict[str, Run]:
    """A run in the folder `out` for each combination of the lists `perplexity`, `exaggeration`, `dof` and `seed`.

    Returns them by name, and writes sheet.png beside them. The other arguments are those of `bigtsne.run`.
    """
    folder, listener = _open_folder(out, data), listener or Listener()
    requests = _requests(folder, data, labels, stated_options(data) | options)
    first = next(iter(requests.values()))
    places = {name: api.destination(f"{folder.address}/{name}") for name in requests}
    listener.note(api.describe(first))
    write_record(folder, "", find_record(folder, "") or {"sweep": {}})
    with (
        api.time_limited(first.resources, stop) as stop,
        open_pool(first.resources, client, first.source.held_bytes) as pool,
    ):
        lenders: dict[Any, Objects] = {}  # the run that holds each P
        for name, request in requests.items():
            donor = lenders.get(request.layout.scales) or next(reversed(lenders.values()), request.donor)
            GraphOnly(dataclasses.replace(request, donor=donor), places[name], pool, _Named(listener, name), stop).run()
            lenders.setdefault(request.layout.scales, places[name])

        def finish(name: str) -> None:
            request = dataclasses.replace(requests[name], ids=None, labels=[], lends_neighbors=False)
            Pipeline(request, places[name], pool, _Named(listener, name), stop).run()

        need = max(forecast.descent_bytes(r.layout, 1) + forecast.graph_bytes(r.layout) for r in requests.values())
        with ThreadPoolExecutor(pool.divide(len(requests), int(need))) as lanes:
            try:
                list(lanes.map(finish, requests))
            except BaseException:
                stop.set()
                raise
    runs = {name: Run(place) for name, place in places.items()}
    folder.put(SHEET, _sheet(runs))
    write_record(folder, "", {"sweep": {name: run.quality for name, run in runs.items()}})
    return runs
