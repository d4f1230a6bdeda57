"""The automatic picture. It needs only NumPy and Pillow, because a plotting library's import rivals a small run."""

import colorsys
import io
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

Array = NDArray[Any]
SIDE, MARGIN, LEGEND_WIDTH, LINE = 1000, 16, 200, 20
INK = (31, 58, 110)
RAMP = np.array([(60, 20, 110), (40, 110, 150), (50, 175, 120), (235, 200, 30)])
BATCH = 1 << 21


def palette(count: int) -> Array:
    """Hues a golden angle apart, at three strengths, so that neighbours in the list differ."""
    shades = ((0.80, 0.80), (0.85, 0.95), (0.95, 0.55))
    colours = [colorsys.hsv_to_rgb((0.58 + 0.381966 * i) % 1, *shades[i % 3]) for i in range(min(count, 1024))]
    return np.resize(np.array(colours) * 255, (count, 3))


def _colours(
    values: Array | None, categories: list[str] | None, rows: int
) -> tuple[Array, Array, list[tuple[str, int]]]:
    """(table of colours, each row's entry, legend lines with their entries)."""
    if values is None:
        return np.array([INK], float), np.broadcast_to(0, rows), []
    if categories is not None:
        largest = np.argsort(-np.bincount(values, minlength=len(categories)), kind="stable")[: SIDE // LINE - 4]
        return palette(len(categories)), values, [(categories[i], i) for i in sorted(largest)]
    known = np.isfinite(values)
    low, high = np.quantile(values[known], [0.01, 0.99]) if known.any() else (0, 1)
    table = np.stack([np.interp(np.arange(256), np.linspace(0, 255, len(RAMP)), channel) for channel in RAMP.T], 1)
    entries = np.where(known, np.clip((values - low) / (high - low or 1), 0, 1) * 255, 256).astype(np.int16)
    legend = [(f"{low + (high - low) * i / 255:.3g}", i) for i in (255, 191, 128, 64, 0)]
    return np.vstack([table, (170, 170, 170)]), entries, legend


def _shade(y: Array, table: Array, entries: Array) -> Array:
    """Each pixel takes the mean colour of its points, and is more opaque the more there are."""
    radius = 3 if len(y) < 3000 else 2 if len(y) < 12_000 else 1 if len(y) < 100_000 else 0
    reach = range(-radius, radius + 1)
    marker = np.array([a * SIDE + b for a in reach for b in reach if a * a + b * b <= radius**2 + radius // 2])
    low, high = (np.array([extreme(axis) for axis in y.T]) for extreme in (np.nanmin, np.nanmax))
    middle, scale = (low + high) / 2, (SIDE - 2 * MARGIN) / (float((high - low).max()) or 1)
    sums = np.zeros((4, SIDE * SIDE), np.float32)
    for at in range(0, len(y), BATCH):
        kept = np.flatnonzero(~np.isnan(y[at : at + BATCH, 0])) + at
        across, up = (((y[kept, axis] - middle[axis]) * scale + SIDE / 2).astype(np.int64) for axis in (0, 1))
        pixels = (((SIDE - 1 - up) * SIDE + across)[:, None] + marker).reshape(-1)
        for into, channel in zip(sums, (*table.T, np.ones(len(table))), strict=True):
            into += np.bincount(pixels, channel[entries[kept]].repeat(len(marker)), SIDE * SIDE)
    inked = np.flatnonzero(sums[3])
    counts, image = sums[3, inked], np.full((SIDE * SIDE, 3), 255, np.uint8)
    faintest = 0.8 if radius > 1 else 0.45 if counts.mean() < 8 else 0.2
    opacity = np.minimum(faintest + np.log(counts) / np.log(1 + 2 * counts.mean()) * (1 - faintest), 1)
    image[inked] = (255 + (sums[:3, inked] / counts - 255) * opacity).T
    return image.reshape(SIDE, SIDE, 3)


def draw(embedding: Array, name: str = "", values: Array | None = None, categories: list[str] | None = None) -> bytes:
    """A PNG of the first two axes. A 1-D map is spread upwards at random."""
    y = embedding[:, :2]
    if y.shape[1] == 1:
        height = (np.nanmax(y) - np.nanmin(y)) / 4
        y = np.column_stack([y, np.random.default_rng(0).random(len(y), np.float32) * height])
    table, entries, legend = _colours(values, categories, len(y))
    picture = Image.new("RGB", (SIDE + LEGEND_WIDTH * bool(legend), SIDE), "white")
    picture.paste(Image.fromarray(_shade(y, table, entries)))
    if legend:
        pen, font = ImageDraw.Draw(picture), ImageFont.load_default(14)
        hidden = len(categories) - len(legend) if categories else 0
        for line, (text, entry) in enumerate([(name, -1), *legend, (f"and {hidden:,} more" if hidden else "", -1)]):
            top = MARGIN + line * LINE
            if entry >= 0:
                pen.ellipse((SIDE, top + 2, SIDE + 12, top + 14), tuple(table[entry].astype(int).tolist()))
            pen.text((SIDE + 18 * (entry >= 0), top), " ".join(text.split())[:24], "black", font)
    buffer = io.BytesIO()
    picture.save(buffer, "PNG", compress_level=1)
    return buffer.getvalue()
