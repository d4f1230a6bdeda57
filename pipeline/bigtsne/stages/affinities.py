"""Affinities: calibrate each partition's rows, swap edges between partitions, and write symmetric P."""

from typing import Any

import numpy as np

from bigtsne.kernels.graph import Graph, outbox, row_sums, symmetrise
from bigtsne.kernels.maths import Array, f4
from bigtsne.kernels.nearest import Neighbors, merge
from bigtsne.kernels.perplexity import conditional
from bigtsne.stages.job import Job, Step
from bigtsne.stages.match import MATCH, moving_first
from bigtsne.stages.neighbors import NEIGHBORS
from bigtsne.stages.partition import REGIONS
from bigtsne.stages.pilot import PILOT, SCORED_NEIGHBORS, judged_ids
from bigtsne.stages.prepare import unit
from bigtsne.stages.supplied import Links, weigh_distances, weigh_similarities
from bigtsne.stages.survey import SURVEY, supplied_links
from bigtsne.store.parts import Part, Segmented


def weigh(square: Array, scales: tuple[float, ...]) -> tuple[Array, Array]:
    """(P(j|i), sigma for each scale and row) from squared distances. With no scales, weights are uniform."""
    return conditional(square, scales) if scales else (np.full(square.shape, 1 / square.shape[1], f4), np.zeros((0, 0)))


def _conditional(job: Job, number: int) -> tuple[Links, Array, Array, dict[str, Any]]:
    """(neighbours, P(j|i), sigma for each scale and row, the search's record)."""
    layout, scales = job.layout, job.layout.scales
    if job.settings.kind == "similarities":
        links, p = weigh_similarities(supplied_links(job, number, None), job.part(SURVEY).record()["total"])
        return links, p, np.zeros((0, 0)), {}
    if layout.supplied:
        links = supplied_links(job, number, layout.k)
        return links, *weigh_distances(links, scales), {}
    part = job.part(NEIGHBORS, number)
    found = Neighbors(part.array("ids"), part.array("square"))
    ids, square = merge([found], layout.kept) if layout.kept < layout.k else found
    p, sigma = weigh(square, scales)
    ids = moving_first(ids, job.part(MATCH).array("moving")) if layout.updating else ids
    return Links(np.arange(len(ids) + 1) * layout.kept, ids, p), p, sigma, part.record()


def _post(job: Job, number: int) -> None:
    (links, p, sigma, record), layout = _conditional(job, number), job.layout
    found = sigma[~np.isnan(sigma)]
    record["missed"] = int(np.isnan(sigma).any(0).sum())
    record["sigma"] = [found.min(), found.max(), (found / layout.rows).sum(), len(found)] if len(found) else None
    shift, destinations = layout.partition_rows.bit_length() - 1, -(-layout.rows // layout.partition_rows)
    words, offsets = outbox(links.columns, p, shift, destinations, links.offsets)
    job.part(OUTBOX, number).commit(record, words=Segmented(words, offsets))


def _letter(part: Part, index: Array) -> Array:
    return part.segments("words", index[None], np.empty(index[1] - index[0], np.uint32))


def _symmetrise(job: Job, number: int) -> None:
    boxes, height = job.parts(OUTBOX), job.layout.partition_rows
    own, words = boxes[number], boxes[number].array("words")
    outgoing = [(to * height, words[a:b]) for to, (a, b, _) in enumerate(own.segment_index("words").tolist()) if b > a]
    incoming = [(i * height, _letter(box, box.segment_index("words")[number])) for i, box in enumerate(boxes)]
    job.check()
    graph = symmetrise(len(job.layout.partition(number)), outgoing, [mail for mail in incoming if len(mail[1])])
    commit_graph(job.part(GRAPH, number), graph, own.record())


def commit_graph(part: Part, graph: Graph, record: dict[str, Any]) -> None:
    arrays = graph._replace(weights=graph.weights.view(np.float16))._asdict()
    part.commit({**record, "edges": int(graph.offsets[-1])}, mass=row_sums(graph), **arrays)


def load_graph(part: Part) -> Graph:
    return Graph(part.array("offsets"), part.array("columns"), part.array("weights").view(np.uint16))


def in_input_units(job: Job, sigma: Array) -> Array:
    """In those of the prepared rows, before they were scaled for float32."""
    metric, scale, back = job.settings.metric, 1.0, 1.0
    has_units = metric in ("euclidean", "manhattan", "chebyshev")
    if not job.layout.supplied and (has_units or metric == "cosine"):
        scale, back = (
            job.part(REGIONS).record()["scale"],
            unit(job) if has_units and not job.settings.standardize else 1,
        )
    with np.errstate(over="ignore"):
        return np.minimum(sigma / scale / back, 1e308)


def _sigma(job: Job, records: list[dict[str, Any]]) -> dict[str, float] | None:
    stats = np.array([record["sigma"] for record in records if record.get("sigma")])
    if not len(stats):
        return None
    figures = stats[:, 0].min(), stats[:, 2].sum() / (stats[:, 3].sum() / job.layout.rows), stats[:, 1].max()
    return dict(zip(("min", "mean", "max"), in_input_units(job, np.array(figures)).tolist(), strict=True))


def _summarise(job: Job, _: int) -> None:
    records, layout = [part.record() for part in job.parts(GRAPH)], job.layout
    search = {"engine": "supplied", "graph_recall": 1.0, "dropped_entries": job.part(SURVEY).record()["dropped"]}
    if not layout.supplied:
        recall = sum(record["hits"] for record in records) / (layout.judged_rows * layout.k)
        search = {**job.part(PILOT).record(), "graph_recall": recall}
    weights = "perplexity" if layout.scales else "given" if job.settings.kind == "similarities" else "uniform"
    job.part(SUMMARY).commit(
        {
            **search,
            "neighbors": layout.kept,
            "weights": weights,
            "edges": sum(record["edges"] for record in records),
            "sigma": _sigma(job, records),
            "rows_off_perplexity": sum(record["missed"] for record in records),
        }
    )


def _judge(job: Job, number: int) -> None:
    """The judged rows' nearest in a supplied matrix, with -1 where a row has too few."""
    span, ids = job.layout.partition(number), judged_ids(job.layout)
    ids = ids[(ids >= span.start) & (ids < span.stop)]
    links = supplied_links(job, number, SCORED_NEIGHBORS)
    nearest = np.full((len(ids), min(SCORED_NEIGHBORS, job.layout.rows - 1)), -1, np.int32)
    for out, row in zip(nearest, ids - span.start, strict=True):
        span_of_row = slice(*links.offsets[row : row + 2])
        nearness = links.values[span_of_row] * (1 if job.settings.kind == "distances" else -1)
        found = links.columns[span_of_row][np.argsort(nearness, kind="stable")][: len(out)]
        out[: len(found)] = found
    job.part(JUDGED, number).commit(rows=ids, ids=nearest)


OUTBOX = Step(
    "affinities",
    "outbox",
    _post,
    lambda layout: layout.partitions,
    (SURVEY, MATCH),
    follows=NEIGHBORS,
    depends=lambda job: (job.layout.scales, job.layout.kept),
)
GRAPH = Step("affinities", "graph", _symmetrise, OUTBOX.parts, (OUTBOX,), frees=(OUTBOX,))
SUMMARY = Step("affinities", "summary", _summarise, needs=(SURVEY, REGIONS, PILOT, GRAPH))
JUDGED = Step("affinities", "judged", _judge, lambda layout: layout.partitions * layout.supplied, (SURVEY,))
