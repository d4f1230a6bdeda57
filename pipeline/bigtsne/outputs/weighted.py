"""The panels of multiple maps: markers by weight, and names where they fit."""

from typing import Any

import numpy as np

from bigtsne.outputs.colours import INK, as_hex
from bigtsne.outputs.figure import Panel, Pen
from bigtsne.outputs.raster import axes_of, whole
from bigtsne.store.arrays import Array

NEAR_ROWS, MOST_NAMES = 24, 400


def _write_names(ax: Any, points: Array, rows: Array, names: list[str], focus: int | None, pen: Pen) -> None:
    renderer, taken = ax.figure.canvas.get_renderer(), list[Any]()
    for row in rows[:MOST_NAMES].tolist():
        look = {
            "size": 7 if focus is None else 10,
            **({"weight": "bold", "color": "firebrick"} if row == focus else {}),
        }
        name = pen.write(ax.annotate("", points[row], (4, 2), textcoords="offset points", **look), names[row])
        for offset, across, up in (((4, 2), "left", "bottom"), ((-4, -2), "right", "top"), ((4, -2), "left", "top")):
            name.set(position=offset, ha=across, va=up)
            box = name.get_window_extent(renderer)
            if not box.count_overlaps(taken) and (row == focus or ax.bbox.count_contains(box.corners()) == 4):
                taken.append(box)
                break
        else:
            name.remove()


def panels(points: Array, weights: Array, names: list[str] | None, least: float, focus: int | None) -> list[Panel]:
    """Rows under the `least` weight are left out of a map, and so are the maps in which the `focus` is."""
    pen = Pen(*names or ())

    def panel(number: int) -> Panel:
        y, weight = points[:, number], weights[:, number]
        rows = np.flatnonzero((weight >= min(least, weight.max())) | (np.arange(len(y)) == focus))
        rows = rows[np.argsort(-weight[rows], kind="stable")]
        if focus is not None:
            rows = rows[np.argsort(np.square(y[rows] - y[focus]).sum(1), kind="stable")[:NEAR_ROWS]]

        def draw(ax: Any, pixels: int) -> None:
            left, right, bottom, top = whole(axes_of(y[rows]), pixels)[:4]
            area = min(20_000 / len(rows), 90) * weight[rows]
            ax.scatter(*y[rows].T, s=area, color=as_hex(np.array(INK)), alpha=0.5, linewidths=0)
            more = 0.08 * (right - left) * bool(names)
            ax.set(xlim=(left - more, right + more), ylim=(bottom - more, top + more), aspect="equal")
            if names:
                _write_names(ax, y, rows, names, focus, pen)

        about = "" if focus is None or not names else f": {names[focus]} has weight {weight[focus]:.2f}"
        return Panel(draw, f"map {number + 1}{about}")

    shown = np.ones(weights.shape[1], bool) if focus is None else weights[focus] >= min(least, weights[focus].max())
    return [panel(number) for number in np.flatnonzero(shown).tolist()]
