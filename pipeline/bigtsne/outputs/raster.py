"""Every row of a map as an image. A pixel has the mean colour of its rows, and is more opaque the more there are."""

from typing import NamedTuple

import numpy as np

from bigtsne.kernels.raster import splat_points
from bigtsne.outputs.colours import LEVELS, RARE, Colouring
from bigtsne.store.arrays import Array

MARGIN = 1.04
COVER = 0.22  # of the image that the markers would fill if none overlapped


class Window(NamedTuple):
    left: float
    right: float
    bottom: float
    top: float
    width: int  # in pixels
    height: int


def axes_of(embedding: Array) -> Array:
    """Up to three axes, one a row. A map of one dimension is spread upwards at random."""
    axes = np.ascontiguousarray(embedding[:, :3].T, np.float32)
    if len(axes) > 1:
        return axes
    height = (np.nanmax(axes) - np.nanmin(axes)) / 4
    return np.vstack([axes, np.random.default_rng(0).random(axes.shape, np.float32) * height])


def whole(axes: Array, side: int, pair: tuple[int, int] = (0, 1)) -> Window:
    """A square around all rows, on one scale for every pair of axes."""
    low, high = np.fmin.reduce(axes, 1).astype(float), np.fmax.reduce(axes, 1).astype(float)
    (x, y), half = ((low + high) / 2)[list(pair)].tolist(), MARGIN * (float((high - low).max()) or 1) / 2
    return Window(x - half, x + half, y - half, y + half, side, side)


def _marker(radius: float) -> Array:
    radius = round(radius)
    reach = np.arange(-radius, radius + 1)
    return np.array(
        [(a, b) for a in reach for b in reach if a * a + b * b <= radius**2 + (radius > 1) * radius], np.int64
    ).reshape(-1, 2)


class _Canvas:
    def __init__(self, x: Array, y: Array, entries: Array, window: Window) -> None:
        left, right, bottom, top, width, height = window
        self._points, self._shape = (x, y, entries), (height, width, 4)
        self._frame = float(left), float(top), width / (right - left), height / (top - bottom)

    def splat(self, table: Array, radius: float) -> tuple[int, Array]:
        """A negative radius only counts."""
        sums = np.zeros(self._shape)
        return splat_points(*self._points, table, self._frame, _marker(radius), sums), sums.reshape(-1, 4)

    def radius(self, table: Array) -> float:
        """Large for 500 rows in view, and one pixel for millions."""
        pixels, seen = self._shape[0] * self._shape[1], self.splat(table, -1)[0]
        radius = min((COVER * pixels / max(seen, 1) / np.pi) ** 0.5, max(pixels**0.5 / 240, 2.3))
        return radius if radius >= 1 else float(radius > 0.3)


def _opacity(counts: Array, faintest: float) -> Array:
    return np.minimum(faintest + np.log(counts) / np.log(1 + 2 * counts.mean()) * (1 - faintest), 1)


def shade(x: Array, y: Array, colours: Colouring, window: Window, only: int | None = None) -> Array:
    """RGBA bytes. `only` draws one entry of the colours."""
    canvas, count = _Canvas(x, y, colours.entries, window), len(colours.table)
    table = np.column_stack([colours.table, np.ones(count)])
    if colours.limits:  # the colour of the mean, not the mean of colours, which would be on no colour bar
        table[:, :2] = np.column_stack([np.arange(count), np.ones(count)]) * (np.arange(count) < LEVELS)[:, None]
    table[:, 3] = True if only is None else np.arange(count) == only
    radius, image = canvas.radius(table), np.zeros((window.height * window.width, 4), np.uint8)
    rare = (colours.counts < RARE * len(x)) & bool(colours.categories) & (only is None)
    rare &= colours.counts[rare].sum() < len(x) / 4  # where most are rare, none is
    for chosen, size in ((~rare, radius), (rare, radius + max(window.width / 1400, 1))):
        sums = canvas.splat(table * chosen[:, None], size)[1] if chosen.any() else image[:0]
        if len(inked := np.flatnonzero(sums[:, 3])):
            sums = sums[inked]
            counts, known = sums[:, 3], np.maximum(sums[:, 1], 1)
            if colours.limits:
                image[inked, :3] = colours.table[np.where(sums[:, 1], sums[:, 0] / known + 0.5, LEVELS).astype(int)]
            else:
                image[inked, :3] = sums[:, :3] / counts[:, None] + 0.5
            faintest = 0.8 if size > 1.5 or colours.limits or chosen is rare else 0.5 if counts.mean() < 8 else 0.25
            image[inked, 3] = 255 * _opacity(counts, faintest)
    return image.reshape(window.height, window.width, 4)
