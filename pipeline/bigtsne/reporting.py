"""`report`: one page on whether a map can be trusted."""

import dataclasses
import os
import shlex
from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg

from bigtsne import exports, labelling
from bigtsne.cluster.machine import allowed_cores
from bigtsne.kernels.nearest import nearest
from bigtsne.kernels.team import Team
from bigtsne.outputs import figure
from bigtsne.outputs.colours import Colouring, colouring
from bigtsne.outputs.export import replacing
from bigtsne.outputs.findings import findings
from bigtsne.outputs.page import Markup, page, picture, table, tag
from bigtsne.outputs.raster import axes_of, whole
from bigtsne.outputs.units import duration, size
from bigtsne.settings import Settings, as_flags, flag_name
from bigtsne.stages.assess import Assessment, assess
from bigtsne.stages.finished import reopen
from bigtsne.stages.table import input_order
from bigtsne.store.arrays import Array
from bigtsne.store.labels import Labels
from bigtsne.store.objects import Objects
from bigtsne.store.records import Record

SIDE, DPI = 6, 150
REGIONS, REGION_ROWS = 300, 12  # across the map; judged rows whose mean colours one


def command_for(status: Record, address: str) -> str:
    """Without the options at their defaults. An update's defaults are its parent's, so it names them all."""
    update, usual, options = status.get("update"), Settings().record(), dict(status["settings"])
    if not update:
        options = {name: value for name, value in options.items() if value != usual[name]}
        options |= {"perplexity": status["settings"]["perplexity"]} if "landmarks" in options else {}
    options |= {"init": None, "restarts": None, "refit": update["refit"]} if update else {}
    if not status["inputs"]:
        arguments = "".join(f", {name}={value!r}" for name, value in options.items() if value is not None)
        return f"bigtsne.{f'''update({update['parent']!r}, ''' if update else 'run('}data, {address!r}{arguments})"
    words = ["update", update["parent"]] if update else ["run"]
    flags = as_flags({**options, "labels": status["label_columns"]})
    return shlex.join(["bigtsne", *words, *status["inputs"], "--out", address, *flags])


def _regional(axes: Array, found: Assessment) -> Colouring:
    """Each row gets the mean recall of the judged rows around it."""
    window = whole(axes, REGIONS)
    origin, step = np.array([[window.left], [window.bottom]], np.float32), (window.right - window.left) / REGIONS
    centres = ((np.indices((REGIONS, REGIONS)).reshape(2, -1) + 0.5) * step + origin).T.astype(np.float32)
    near = nearest(centres, axes[:, found.judged].T, min(REGION_ROWS, len(found.judged))).ids
    across, up = np.clip(np.nan_to_num((axes - origin) / step), 0, REGIONS - 1).astype(np.int32)
    values = found.local_recall[near].mean(1)[across * REGIONS + up]
    return colouring(len(values), Labels("share of 10 nearest neighbours kept", values, None), (0, 1))


def _chart(x_name: str, y_name: str) -> Any:
    chart = figure.MapFigure((5.5, 3.2), DPI, layout="constrained")
    FigureCanvasAgg(chart)
    ax = chart.add_subplot(xlabel=x_name, ylabel=y_name)
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def _single(axes: Array, colours: Colouring, caption: str, key: bool = True) -> Markup:
    return picture(figure.compose([figure.map_panel(axes, colours)], colours if key else None, SIDE, DPI), caption)


def _scores(status: Record, figures: dict[str, Any], labels: Labels | None) -> Iterator[tuple[str, str]]:
    for count, share in figures["recall"].items():
        yield f"Neighbour recall at {count}", f"{share:.3f}"
    if figures["trustworthiness"] is not None:
        yield f"Trustworthiness at {figures['trusted_neighbors']}", f"{figures['trustworthiness']:.4f}"
    for place, error in (figures["label_error"] or {}).items():
        yield f"1-NN error of {labels.name if labels else ''} in the {place}", f"{error:.3f}"
    yield "KL divergence", f"{status['quality']['kl']:.3f}"
    yield "The graph's recall of true neighbours", f"{status['quality']['graph_recall']:.3f}"


def _descent(found: Assessment, colours: Colouring) -> list[Markup]:
    if found.curve is None:
        return [tag("p", "An update moves only its new rows; the parent's report shows how the map formed.")]
    ax = _chart("step", "KL")
    ax.plot(*found.curve.T)
    frames = [
        figure.map_panel(
            axes_of(y.T),
            colours._replace(entries=colours.entries[rows], counts=colours.counts * 0 + len(rows)),
            title=f"step {step}",
        )
        for step, rows, y in found.frames
    ]
    curve = picture(ax.figure, "The KL, from sampled edges. It is high while the attraction is exaggerated.")
    film = picture(
        figure.compose(frames, None, 2, DPI, columns=4), "Sampled rows as the map formed, each frame at its own scale."
    )
    return [tag("div", curve, film, class_="row")]


def _the_input(found: Assessment, colours: Colouring) -> list[Markup]:
    if found.pca is None:
        return [tag("p", "Supplied distances or similarities have no rows to rank or to project.")]
    shown = [_single(axes_of(found.pca), colours, "The first two principal components, for comparison.", key=False)]
    if found.sigma is not None and len(found.sigma):
        ax = _chart("sigma, as a power of ten", "judged rows")
        ax.hist(np.log10(found.sigma + 1e-300), 40)
        low, middle, high = np.quantile(found.sigma, [0.05, 0.5, 0.95])
        caption = f"Each row's bandwidth: median {middle:.3g}, and 90% between {low:.3g} and {high:.3g}."
        shown.append(picture(ax.figure, caption))
    return [tag("div", *shown, class_="row")]


def _costs(status: Record, address: str) -> list[Markup]:
    stages = [(s["name"], duration(s["seconds"]), size(s["peak_bytes"])) for s in status["stages"]]
    values = ((flag_name(field.name), status["settings"].get(field.name)) for field in dataclasses.fields(Settings))
    settings = table(("Setting", "Value"), (pair for pair in values if pair[1] is not None))
    both = tag("div", tag("div", table(("Stage", "Time", "Peak memory"), stages)), tag("div", settings), class_="row")
    return [
        both,
        tag("p", f"This repeats the run, with bigtsne {status['version']}:"),
        tag("pre", command_for(status, address)),
    ]


def report(
    objects: Objects, status: Record, embedding: Array, output: str | os.PathLike[str], color: Any, labels: Any
) -> dict[str, Any]:
    path, job = exports.local_file(output, (".html", ".htm")), reopen(objects)
    exports.check_outside(path, objects.address, status)
    chosen = labelling.choose(objects, status, color, labels)
    with Team(allowed_cores()) as team:
        found = assess(job, embedding, input_order(job), chosen, team)
    axes, colours = axes_of(embedding[:, :2]), colouring(len(embedding), chosen)
    said = findings(status, found.figures, found.sigma, found.curve)
    maps = (
        _single(axes, colours, "Every row, on the first two axes."),
        _single(axes, _regional(axes, found), "How well each region keeps its neighbours. Dark regions are squeezed."),
    )
    judged = f"From exact search for {found.figures['judged_rows']:,} of the {job.layout.rows:,} mapped rows."
    body = [
        tag("p", f"{status['input']}: {status['rows']:,} rows, {status['columns']:,} columns", class_="note"),
        tag("h2", "Findings"),
        tag("ul", *(tag("li", text) for text in said or ["None of the checks found a problem."])),
        tag("p", "In any t-SNE, the sizes of clusters and the gaps between them mean little.", class_="note"),
        *(tag("h2", "The map"), tag("div", *maps, class_="row")),
        *(tag("h2", "Neighbours"), table(("Measure", "Value"), _scores(status, found.figures, chosen))),
        tag("p", f"{judged} Recall falls as rows grow, since a plane has little room near each.", class_="note"),
        *(tag("h2", "The descent"), *_descent(found, colours)),
        *(tag("h2", "The input"), *_the_input(found, colours)),
        *(tag("h2", "Cost and settings"), *_costs(status, objects.address)),
    ]
    with replacing(path) as partial:
        title = f"Can I trust this map? {objects.address.rpartition('/')[2]}"
        partial.write_text(page(title, *body), "utf-8", "replace")
    return {**found.figures, "findings": said}
