"""Reading new input as a finished run read its own."""

import dataclasses
import itertools
import json
from typing import Any, NamedTuple

from bigtsne.errors import InputError
from bigtsne.settings import Settings
from bigtsne.sources import open_source
from bigtsne.sources.annotated import OBS_NAMES
from bigtsne.sources.base import Source
from bigtsne.sources.labels import label_columns
from bigtsne.stages.job import Job
from bigtsne.stages.layout import Layout
from bigtsne.stages.survey import SURVEY
from bigtsne.store.labels import stored_labels


class Origin(NamedTuple):
    """How a run read its input."""

    layout: Layout
    key: str | None  # within an AnnData, even if it was not asked for
    label_columns: list[str]
    names: list[str] | None  # of the columns that were mapped
    scales: dict[str, str]  # on which some of them were recorded


def origin_of(run: Job) -> Origin:
    origin = Origin(run.layout, **json.loads(run.part(SURVEY).array("columns").tobytes()))
    added = [entry["name"] for entry in stored_labels(run.objects) if entry.get("from_input")]
    return origin._replace(label_columns=list(dict.fromkeys(origin.label_columns + added)))


class Inherited(NamedTuple):
    source: Source
    settings: Settings  # these open the same source again
    labels: Any


def _has(source: Source, name: str) -> bool:
    try:
        source.annotation(name)
    except InputError:
        return False
    return True


def is_bare(source: Source) -> bool:
    parts: list[Source] = getattr(source, "parts", [source])
    return all(part.names is None and not part.annotations() for part in parts)


def _open(data: Any, settings: Settings, given: dict[str, Any], reserved: list[str]) -> tuple[Source, Settings]:
    """An inherited key or choice of columns gives way where the input has no keys, or no names."""
    errors = []
    choices = ([getattr(settings, name), *([] if name in given else [None])] for name in ("key", "columns"))
    for key, columns in dict.fromkeys(itertools.product(*choices)):
        tried = dataclasses.replace(settings, key=key, columns=columns)
        try:
            source = open_source(data, tried, reserved)
        except InputError as error:
            errors.append(error)
            continue
        keyless = is_bare(source) or (source.names is not None and source.ids != OBS_NAMES)
        if (key == settings.key or keyless) and (columns == settings.columns or source.names is None):
            return source, tried
    raise errors[0]


def _line_up(source: Source, settings: Settings, names: list[str], reserved: list[str]) -> Settings:
    """Choose the run's columns by name, in the run's order."""
    by_marker = settings.columns is not None and all(map(source.column_called, settings.columns))
    moved = by_marker and (not set(settings.columns or ()) <= set(names))  # a marker may be on another detector
    if source.column_names() == names or moved:
        return settings
    source.select(names, reserved)
    places = zip(names, source.chosen.tolist(), strict=False)
    return dataclasses.replace(settings, columns=tuple(str(at) if "," in name else name for name, at in places))


def inherit(run: Origin, data: Any, labels: Any, settings: Settings, given: dict[str, Any]) -> Inherited:
    """`settings` are the run's, with those `given` in their place. Inherited labels that the input lacks are left."""
    theirs = run.label_columns
    reserved = [
        *label_columns(labels),
        *(name for name in theirs if "columns" not in given and name not in (run.names or ())),
    ]
    settings = dataclasses.replace(settings, key=settings.key or run.key)
    source, settings = _open(data, settings, given, reserved)
    if settings.id and "id" not in given and not _has(source, settings.id):
        settings = dataclasses.replace(settings, id=None)
    if run.names and source.names and ("columns" not in given or set(source.column_names() or ()) == set(run.names)):
        settings = _line_up(source, settings, run.names, [*reserved, *filter(None, [settings.id])])
    if source.width != run.layout.input_width:
        wanted = "a column for each of its rows" if run.layout.supplied else f"{run.layout.input_width:,}"
        raise InputError(f"{source.name} has {source.width:,} columns, and the run needs {wanted}")
    for ours, old in zip(source.column_names() or (), run.names or (), strict=False):
        if ours in source.scales and run.scales.get(old, repr(source.scales[ours])) != repr(source.scales[ours]):
            raise InputError(f'"{ours}" has another gain or log scale in {source.name} than in the run')
    unasked = labels is None or (isinstance(labels, list | tuple) and not labels)
    return Inherited(source, settings, [name for name in theirs if _has(source, name)] if unasked else labels)
