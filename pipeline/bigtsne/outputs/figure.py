"""Maps as Matplotlib figures: panels of equal axes, with the rows as an image, and a legend or a colour bar."""

import io
import itertools
import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from matplotlib import font_manager
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.cm import ScalarMappable
from matplotlib.colors import ListedColormap, Normalize
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patheffects import withStroke

from bigtsne.errors import InputError
from bigtsne.outputs.colours import DISTINCT, GREY, LEVELS, Colouring, as_hex
from bigtsne.outputs.export import replacing
from bigtsne.outputs.fonts import lettering
from bigtsne.outputs.raster import Window, shade, whole
from bigtsne.store.arrays import Array

FORMATS = (".png", ".pdf", ".svg", ".jpg", ".jpeg", ".tif", ".tiff")
EDGE, GAP, HEADING = 0.1, 0.3, 0.3  # inches
MOST_PIXELS = 1 << 26


class MapFigure(Figure):
    """It belongs to no pyplot window, so it tells a notebook itself how to show it."""

    def _repr_png_(self) -> bytes:
        self.savefig(buffer := io.BytesIO(), format="png", pil_kwargs={"compress_level": 3})
        return buffer.getvalue()


class Panel(NamedTuple):
    """`draw(axes, pixels)` fills a square."""

    draw: Callable[[Any, int], None]
    title: str = ""
    axis_names: tuple[str, str] | None = None


class Pen:
    """Users' text: never mathematics, and in fonts that have its letters."""

    def __init__(self, *texts: str) -> None:
        self._lettering, families = lettering(texts), ["DejaVu Sans"]
        for path in self._lettering.paths[1:]:
            font_manager.fontManager.addfont(path)
            families.append(font_manager.get_font(path).family_name)
        self._style = {"parse_math": False, "usetex": False, "fontfamily": families}

    def write(self, artist: Any, text: str, longest: int = 100) -> Any:
        artist.set(text="\n".join(self._lettering.shown(line, longest) for line in text.split("\0")), **self._style)
        return artist


def show(ax: Any, image: Array, window: Window) -> None:
    ax.imshow(image, extent=window[:4], interpolation="none", aspect="equal")


def map_panel(axes: Array, colours: Colouring, pair: tuple[int, int] = (0, 1), title: str = "") -> Panel:
    def draw(ax: Any, pixels: int) -> None:
        window = whole(axes, pixels, pair)
        show(ax, shade(axes[pair[0]], axes[pair[1]], colours, window), window)

    return Panel(draw, title)


def views(axes: Array, colours: Colouring, dims: int) -> list[Panel]:
    """One, or three for a map of three or more dimensions."""
    return [
        map_panel(axes, colours, (a, b))._replace(axis_names=(f"t-SNE {a + 1}", f"t-SNE {b + 1}" if dims > 1 else ""))
        for a, b in itertools.combinations(range(len(axes)), 2)
    ]


def one_for_each(axes: Array, colours: Colouring) -> list[Panel]:
    """Each category in its colour, on all rows in grey, along the first two axes."""
    if colours.categories is None or len(colours.categories) > DISTINCT:
        found = "no categories" if colours.categories is None else f"{len(colours.categories):,} categories"
        raise InputError(f"--panels needs --color with up to {DISTINCT} categories, and {colours.name!r} has {found}")
    grounds: dict[int, tuple[Window, Array]] = {}

    def panel(entry: int, name: str) -> Panel:
        def draw(ax: Any, pixels: int) -> None:
            if pixels not in grounds:
                grey = Colouring("", np.tile(np.add(GREY, 35.0), (len(colours.table), 1)), *colours[2:4])
                grounds[pixels] = (window := whole(axes[:2], pixels)), shade(axes[0], axes[1], grey, window)
            window, ground = grounds[pixels]
            ours = shade(axes[0], axes[1], colours, window, entry)
            show(ax, np.where(ours[..., 3:] > 0, ours, ground), window)

        return Panel(draw, f"{name}\0{colours.counts[entry]:,} rows")

    return [panel(*pair) for pair in enumerate(colours.categories)]


def _densest(x: Array, y: Array) -> tuple[float, float]:
    """A category in two pieces has nothing at its middle, so its name goes where most of it is."""
    points = np.column_stack([x, y])[:: max(len(x) // 400, 1)]
    square = np.square(points[:, None] - points).sum(2)
    return tuple(points[np.median(square, axis=1).argmin()].tolist())


def name_clusters(ax: Any, x: Array, y: Array, colours: Colouring, pen: Pen) -> None:
    renderer, taken, lines = ax.figure.canvas.get_renderer(), list[Any](), colours.legend()
    size = 10 if len(lines) <= 30 else 7
    for text, _, entry in sorted(lines, key=lambda line: -colours.counts[line[2]]):
        if len(rows := np.flatnonzero((colours.entries == entry) & ~np.isnan(x))):
            look = {
                "ha": "center",
                "va": "center",
                "size": size,
                "path_effects": [withStroke(linewidth=2.5, foreground="w")],
            }
            name = pen.write(
                ax.annotate("", _densest(x[rows], y[rows]), (0, 0), textcoords="offset points", **look), text
            )
            box = name.get_window_extent(renderer)
            tries = (box.translated(0, box.height * step) for step in (0, 1, -1, 2, -2, 3, -3))
            clear = next((one for one in tries if not one.count_overlaps(taken)), box)
            name.set_position((0, (clear.y0 - box.y0) * 72 / ax.figure.dpi))
            taken.append(clear)


def _legend(figure: Figure, colours: Colouring, pen: Pen, height: float) -> Any:
    lines = colours.legend()
    size = 9 if len(lines) <= 40 else 7
    dots = [
        Line2D([], [], ls="", marker="" if c is None else "o", color="k" if c is None else as_hex(c))
        for _, c, _ in lines
    ]
    columns = math.ceil(len(lines) / max(int(height * 72 / (size * 1.45)) - 2, 1))
    look = {"frameon": False, "fontsize": size, "labelspacing": 0.35, "handletextpad": 0.1, "columnspacing": 0.8}
    # Matplotlib would drop a label that starts with an underscore, so the texts go in afterwards.
    legend = figure.legend(dots, ["x"] * len(dots), loc="upper left", ncols=columns, alignment="left", **look)
    for artist, (text, _, _) in zip(legend.get_texts(), lines, strict=True):
        pen.write(artist, text)
    if colours.categories:
        legend.set_title("x")
        pen.write(legend.get_title(), colours.name)
    return legend


def compose(
    panels: Sequence[Panel], key: Colouring | None, side: float, dpi: float, title: str = "", columns: int | None = None
) -> MapFigure:
    """A grid of panels `side` inches wide, and the key to their colours on the right."""
    columns = min(columns or (3 if len(panels) <= 3 else math.ceil(len(panels) ** 0.5)), len(panels))
    rows, pixels = -(-len(panels) // columns), round(side * dpi) if math.isfinite(side * dpi) else 0
    if not 32 <= pixels <= (MOST_PIXELS / len(panels)) ** 0.5:
        raise InputError(
            f"a panel would be {pixels:,} pixels wide; it must be 32 to {(MOST_PIXELS / len(panels)) ** 0.5:,.0f}"
        )
    figure = MapFigure(dpi=dpi, facecolor="white")
    figure.set_layout_engine("none")
    renderer = FigureCanvasAgg(figure).get_renderer()
    keyed = [key.name, *(line[0] for line in key.legend())] if key else []
    pen, side = Pen(title, *keyed, *(panel.title for panel in panels)), pixels / dpi
    named, heading = (
        GAP * any(p.axis_names for p in panels),
        max(0.2 * (p.title.count("\0") + 1.3) * bool(p.title) for p in panels),
    )
    cell = side + named + EDGE, side + named + heading + EDGE
    grid, top = (EDGE + columns * cell[0], EDGE + rows * cell[1]), HEADING * bool(title)
    legend = _legend(figure, key, pen, grid[1]) if key and key.legend() else None
    beside = max(legend.get_window_extent(renderer).width / dpi + EDGE if legend else 0, 1.1 * bool(key and key.limits))
    width, height = (math.ceil(inches * dpi) / dpi for inches in (grid[0] + beside, grid[1] + top))
    figure.set_size_inches(width, height)

    def place(left: float, bottom: float, wide: float, tall: float) -> Any:
        left, bottom = (round(inches * dpi) / dpi for inches in (left, bottom))  # an image's pixels are the figure's
        return figure.add_axes((left / width, bottom / height, wide / width, tall / height))

    for at, panel in enumerate(panels):
        ax = place(
            EDGE + named + at % columns * cell[0], EDGE + named + (rows - 1 - at // columns) * cell[1], side, side
        )
        panel.draw(ax, pixels)
        ax.set(xticks=[], yticks=[])
        ax.spines[:].set(color="0.8", linewidth=0.6)
        if panel.axis_names:
            ax.set(xlabel=panel.axis_names[0], ylabel=panel.axis_names[1])
        if panel.title:
            pen.write(ax.set_title("x", size=9), panel.title, int(14 * side))
    if legend:
        legend.set_bbox_to_anchor((grid[0] / width - 0.1 / width, (grid[1] - heading) / height))
    if key and key.limits:
        scale = ScalarMappable(Normalize(*key.limits), ListedColormap(key.table[:LEVELS] / 255))
        bar = figure.colorbar(scale, place(grid[0], grid[1] * 0.25, 0.15, grid[1] * 0.5), label="x")
        pen.write(bar.ax.yaxis.label, key.name)
    if title:
        pen.write(figure.suptitle("x", y=1 - EDGE / height), title, 120)
    return figure


def save(figure: Figure, path: Path) -> None:
    quick: dict[str, Any] = {"pil_kwargs": {"compress_level": 3}} if path.suffix.lower() == ".png" else {}
    with replacing(path) as partial:
        figure.savefig(partial, dpi=figure.dpi, **quick)
