"""The automatic picture. It is put together with Pillow, because Matplotlib's import rivals a small run."""

import io
from typing import Any

from PIL import Image, ImageDraw, ImageFont

from bigtsne.outputs.colours import LEVELS, colouring
from bigtsne.outputs.fonts import Lettering, lettering
from bigtsne.outputs.raster import axes_of, shade, whole
from bigtsne.store.arrays import Array
from bigtsne.store.labels import Labels

SIDE, MARGIN, COLUMN, LINE, LETTERS = 1000, 16, 200, 20, 24
LINES = SIDE // LINE - 3


def _font(text: str) -> tuple[str, Any]:
    """Pillow takes one font for a line. Those for other scripts have Latin letters too."""
    if text.isascii():
        return Lettering([], set()).shown(text, LETTERS), ImageFont.load_default(14)
    found = lettering([text])
    found = found if len(found.paths) < 3 else Lettering(found.paths[:1], {c for c in text if not c.isascii()})
    return found.shown(text, LETTERS), ImageFont.truetype(found.paths[-1], 14)


def as_png(image: Any) -> bytes:
    buffer = io.BytesIO()
    image.save(buffer, "PNG", compress_level=1)
    return buffer.getvalue()


def draw(embedding: Array, name: str = "", values: Array | None = None, categories: list[str] | None = None) -> bytes:
    """A PNG of the first two axes."""
    axes = axes_of(embedding[:, :2])
    colours = colouring(len(embedding), None if values is None else Labels(name, values, categories))
    legend = [(text, colour) for text, colour, _ in colours.legend(3 * LINES)]
    if colours.limits:
        low, high = colours.limits
        steps = [(LEVELS - 1) * quarter // 4 for quarter in range(4, -1, -1)]
        legend = [(f"{low + (high - low) * at / (LEVELS - 1):.3g}", colours.table[at]) for at in steps] + legend
    picture = Image.new("RGB", (SIDE + COLUMN * -(-len(legend) // LINES), SIDE), "white")
    points = Image.fromarray(shade(axes[0], axes[1], colours, whole(axes, SIDE)))
    picture.paste(points, mask=points)
    pen = ImageDraw.Draw(picture)
    for at, (text, colour) in enumerate([(name, None), *legend] if legend else [], -1):
        left, top = SIDE + COLUMN * (max(at, 0) // LINES), MARGIN + LINE * (at % LINES + 1 if at >= 0 else 0)
        if colour is not None:
            pen.ellipse((left, top + 2, left + 12, top + 14), tuple(colour.astype(int).tolist()))
        text, font = _font(text)
        pen.text((left + 18 * (at >= 0), top), text, "black", font)
    return as_png(picture)
