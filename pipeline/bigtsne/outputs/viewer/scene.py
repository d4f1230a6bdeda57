"""The viewer's answers: images, legends, single rows and selections."""

import contextlib
import csv
import functools
import io
import threading
from collections.abc import Iterator
from typing import Any

import numpy as np
from PIL import Image

from bigtsne.errors import BigTSNEError
from bigtsne.outputs.colours import LEVELS, Colouring, as_hex, colouring
from bigtsne.outputs.export import as_cell
from bigtsne.outputs.picture import as_png
from bigtsne.outputs.raster import Window, axes_of, shade, whole
from bigtsne.store.arrays import Array
from bigtsne.store.labels import MISSING, Lookup

Pair = tuple[int, int]


class Scene:
    def __init__(self, title: str, embedding: Array, ids: Lookup | None, labels: dict[str, Lookup]) -> None:
        self._title, self._axes, self._ids, self._labels = title, axes_of(embedding), ids, list(labels.items())
        self._known, self._lock = functools.lru_cache(3)(self._colouring), threading.Lock()
        threading.Thread(target=self._warm, daemon=True).start()

    def _warm(self) -> None:
        """While the browser loads the page. A fault shows when it asks."""
        with contextlib.suppress(BigTSNEError):
            self.image((0, 1), 0 if self._labels else -1, Window(0, 1, 0, 1, 1, 1))

    def _colours(self, label: int) -> Colouring:
        with self._lock:
            return self._known(label)

    def _colouring(self, label: int) -> Colouring:
        return colouring(self._axes.shape[1], self._labels[label][1].labels() if label >= 0 else None)

    def about(self, pair: Pair) -> dict[str, Any]:
        count, rows = self._axes.shape
        names = [name for name, _ in self._labels]
        return {
            "title": self._title,
            "rows": rows,
            "axes": count,
            "labels": names,
            "bounds": whole(self._axes, 1, pair)[:4],
        }

    def image(self, pair: Pair, label: int, window: Window) -> bytes:
        return as_png(Image.fromarray(shade(self._axes[pair[0]], self._axes[pair[1]], self._colours(label), window)))

    def legend(self, label: int) -> dict[str, Any]:
        colours = self._colours(label)
        lines = [
            {"text": text}
            if colour is None
            else {"text": text, "colour": as_hex(colour), "rows": int(colours.counts[at])}
            for text, colour, at in colours.legend()
        ]
        ramp = list(map(as_hex, colours.table[: LEVELS : LEVELS // 16 + 1])) if colours.limits else None
        return {"lines": lines, "limits": colours.limits, "ramp": ramp}

    def _row(self, pair: Pair, row: int) -> dict[str, Any]:
        def text(column: Lookup) -> str:
            return next(column.texts(np.array([row])))[0] or MISSING

        place = self._axes[list(pair), row].tolist()
        labels = [[name, text(column)] for name, column in self._labels]
        found = {"row": row, "id": text(self._ids) if self._ids else str(row), "labels": labels}
        return {**found, "place": None if np.isnan(place[0]) else place}

    def _within(self, pair: Pair, low: Array, high: Array) -> tuple[Array, Array]:
        x, y = self._axes[pair[0]], self._axes[pair[1]]
        rows = np.flatnonzero((x >= np.float32(low[0])) & (x <= np.float32(high[0])))
        rows = rows[(y[rows] >= low[1]) & (y[rows] <= high[1])]
        return rows, np.column_stack([x[rows], y[rows]])

    def nearest(self, pair: Pair, place: Array, reach: float) -> dict[str, Any] | None:
        rows, points = self._within(pair, place - reach, place + reach)
        return self._row(pair, int(rows[np.square(points - place).sum(1).argmin()])) if len(rows) else None

    def find(self, pair: Pair, name: str) -> dict[str, Any] | None:
        """Rows with no ids go by their numbers."""
        if self._ids:
            row = self._ids.find(name)
        else:
            row = int(name) if name.isdecimal() and int(name) < self._axes.shape[1] else None
        return None if row is None else self._row(pair, row)

    def select(self, pair: Pair, corners: Array) -> Array:
        from matplotlib.path import Path

        rows, points = self._within(pair, corners.min(0), corners.max(0))
        return rows[Path(corners).contains_points(points)] if len(rows) else rows

    def as_csv(self, rows: Array) -> Iterator[bytes]:
        yield b"id\r\n"
        numbers = (list(map(str, some.tolist())) for some in np.array_split(rows, len(rows) // 65536 + 1))
        for texts in self._ids.texts(rows) if self._ids else numbers:
            csv.writer(buffer := io.StringIO()).writerows([as_cell(text)] for text in texts)
            yield buffer.getvalue().encode(errors="replace")
