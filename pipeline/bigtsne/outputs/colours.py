"""How rows are coloured: by category, by number or all alike. Every picture and the viewer share this."""

from typing import NamedTuple

import numpy as np

from bigtsne.store.arrays import Array
from bigtsne.store.labels import MISSING, Labels

INK, GREY = (31, 58, 110), (170, 170, 170)
FIRST = "1f77b4 ff7f0e 2ca02c d62728 9467bd 8c564b e377c2 17becf bcbd22 1a2a6c"  # mostly Tableau's ten
VIRIDIS = "440154 472d7b 3b528b 2c728e 21918c 28ae80 5ec962 addc30 fde725"
DISTINCT = 256  # colours, and lines of a legend
RARE = 0.002  # a category with under this share of the rows is drawn larger, and on top
LEVELS = 256


def _parse(colours: str) -> Array:
    return np.array([list(bytes.fromhex(colour)) for colour in colours.split()], float)


def as_hex(colour: Array) -> str:
    return "#" + bytes(np.round(colour).astype(np.uint8)).hex()


def _perceived(rgb: Array) -> Array:
    """Björn Ottosson's Oklab, in which distance is difference to the eye."""
    to_cones = np.array([[0.4122, 0.5363, 0.0514], [0.2119, 0.6807, 0.1074], [0.0883, 0.2817, 0.6300]])
    to_lab = np.array([[0.2105, 0.7936, -0.0041], [1.9780, -2.4286, 0.4506], [0.0259, 0.7828, -0.8087]])
    return np.cbrt((rgb / 255) ** 2.2 @ to_cones.T) @ to_lab.T


def palette(count: int) -> Array:
    """After the first ten, each colour is the one farthest from all before it. None is pale or grey."""
    chosen = list(_parse(FIRST))
    if count > len(chosen):
        cube = np.indices((18, 18, 18)).reshape(3, -1).T * 15.0
        lab = _perceived(cube)
        usable = (lab[:, 0] > 0.33) & (lab[:, 0] < 0.86) & (np.hypot(lab[:, 1], lab[:, 2]) > 0.05)
        cube, lab = cube[usable], lab[usable]
        apart = np.square(lab[:, None] - _perceived(np.array(chosen))).sum(2).min(1)
        while len(chosen) < min(count, DISTINCT):
            chosen.append(cube[at := apart.argmax()])
            apart = np.minimum(apart, np.square(lab - lab[at]).sum(1))
    return np.resize(np.array(chosen), (count, 3))


def ramp() -> Array:
    anchors = _parse(VIRIDIS)
    return np.stack([np.interp(range(LEVELS), np.linspace(0, LEVELS - 1, len(anchors)), c) for c in anchors.T], 1)


class Colouring(NamedTuple):
    name: str
    table: Array  # of colours; for numbers the ramp, and then the colour of what is missing
    entries: Array  # int32, for each row
    counts: Array  # of each entry
    categories: list[str] | None = None
    limits: tuple[float, float] | None = None

    def legend(self, most: int = DISTINCT) -> list[tuple[str, Array | None, int]]:
        """(text, colour, entry). Past `most` lines, the largest categories and a count of the others."""
        if self.categories is None:
            return [(MISSING, self.table[-1], LEVELS)] if self.limits and self.counts[-1] else []
        hidden = len(self.categories) - most + 1 if len(self.categories) > most else 0
        shown = np.sort(np.argsort(-self.counts, kind="stable")[: len(self.categories) - hidden]).tolist()
        lines: list[tuple[str, Array | None, int]] = [(self.categories[at], self.table[at], at) for at in shown]
        return lines + [(f"and {hidden:,} more", None, -1)] * bool(hidden)


def _limits(values: Array) -> tuple[float, float]:
    """The middle 98%. For a gene that few cells have, that is all zeros, so the others set the top."""
    some = values[:: max(len(values) >> 20, 1)]
    if not (known := some[np.isfinite(some)]).size:
        return 0.0, 1.0
    low, high = np.quantile(known, [0.01, 0.99])
    if low == high and (others := values[np.isfinite(values) & (values != low)]).size:
        low, high = min(low, np.quantile(others, 0.05)), max(high, np.quantile(others, 0.95))
    return float(low), float(high if high > low else low + max(abs(low), 1))


def colouring(rows: int, labels: Labels | None, limits: tuple[float, float] | None = None) -> Colouring:
    if labels is None:
        return Colouring("", np.array([INK], float), np.zeros(rows, np.int32), np.array([rows]))
    name, values, categories = labels
    if categories is not None:
        table, entries = palette(len(categories)), values.astype(np.int32, copy=False)
        table[[text == MISSING for text in categories]] = GREY
        return Colouring(name, table, entries, np.bincount(entries, minlength=len(table)), categories)
    low, high = limits or _limits(values)
    levels = np.clip((values / 2 - low / 2) / (high / 2 - low / 2), 0, 1) * (LEVELS - 1) + 0.5
    entries = np.where(np.isnan(values), LEVELS, levels).astype(np.int32)
    counts = np.bincount(entries, minlength=LEVELS + 1)
    return Colouring(name, np.vstack([ramp(), GREY]), entries, counts, None, (low, high))
