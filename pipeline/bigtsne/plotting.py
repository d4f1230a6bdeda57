"""`plot`: a finished run as a figure."""

import os
from typing import Any

import numpy as np

from bigtsne import exports, labelling
from bigtsne.errors import InputError
from bigtsne.outputs import figure
from bigtsne.outputs.colours import colouring
from bigtsne.outputs.raster import axes_of
from bigtsne.store.arrays import Array
from bigtsne.store.labels import Labels
from bigtsne.store.objects import Objects
from bigtsne.store.records import Record


def plot(
    objects: Objects,
    record: Record,
    embedding: Array,
    output: str | os.PathLike[str] | None = None,
    color: Any = None,
    *,
    labels: Any = None,
    numeric: bool = False,
    limits: tuple[float, float] | None = None,
    names: bool = False,
    panels: bool = False,
    depth: bool = False,
    title: str = "",
    size: float | None = None,
    dpi: float = 200,
) -> figure.MapFigure:
    path, dims = None if output is None else exports.local_file(output, figure.FORMATS), embedding.shape[1]
    if path:
        exports.check_outside(path, objects.address, record)
    if depth and (dims < 3 or color is not None):
        raise InputError("--depth colours by the third axis, so it needs a 3-D map, and no --color")
    limits = None if limits is None else (float(limits[0]), float(limits[1]))
    if limits and not -np.inf < limits[0] < limits[1] < np.inf:
        raise InputError(f"--limits is {limits[0]:g} to {limits[1]:g}; it must be two numbers, the lower first")
    axes = axes_of(embedding)
    if depth:
        axes, chosen = axes[:2], Labels("t-SNE 3", axes[2], None)
    else:
        chosen = labelling.choose(objects, record, color, labels, numeric or bool(limits))  # type: ignore[assignment]
    colours = colouring(len(embedding), chosen, limits)
    if names and not colours.categories:
        raise InputError("--names needs --color with categories")
    drawn = figure.one_for_each(axes, colours) if panels else figure.views(axes, colours, dims)
    side = size or (7 if len(drawn) == 1 else 5 if len(drawn) <= 4 else 3 if len(drawn) <= 36 else 2)
    result = figure.compose(drawn, None if panels or names else colours, side, dpi, title)
    if names and not panels:
        pen = figure.Pen(*(line[0] for line in colours.legend()))
        for ax, (a, b) in zip(result.axes, ((0, 1), (0, 2), (1, 2)), strict=False):
            figure.name_clusters(ax, axes[a], axes[b], colours, pen)
    if path:
        figure.save(result, path)
    return result
