"""Affinities: calibrate each partition's rows, swap edges between partitions, and write symmetric P."""

from typing import Any

import numpy as np

from bigtsne.kernels.graph import Graph, outbox, row_sums, symmetrise
from bigtsne.kernels.maths import Array, f4
from bigtsne.kernels.perplexity import conditional
from bigtsne.stages.job import Job, Step, settings_named
from bigtsne.stages.neighbors import NEIGHBORS
from bigtsne.stages.partition import REGIONS
from bigtsne.stages.pilot import PILOT
from bigtsne.stages.prepare import unit
from bigtsne.stages.survey import SURVEY
from bigtsne.store.parts import Part, Segmented


def _post(job: Job, number: int) -> None:
    part, layout, scales = job.part(NEIGHBORS, number), job.layout, job.settings.scales
    record, ids = part.record(), part.array("ids")
    if scales:
        p, sigma = conditional(part.array("square"), scales)
        found = sigma[~np.isnan(sigma)]
        record["missed"] = int(np.isnan(sigma).any(0).sum())
        record["sigma"] = [found.min(), found.max(), found.sum(), len(found)] if len(found) else None
    else:
        p = np.full(ids.shape, 1 / layout.k, f4)
    words, offsets = outbox(ids, p, layout.partition_rows.bit_length() - 1, layout.partitions)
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
    record = {**own.record(), "edges": int(graph.offsets[-1])}
    arrays = graph._replace(weights=graph.weights.view(np.float16))._asdict()
    job.part(GRAPH, number).commit(record, mass=row_sums(graph), **arrays)


def load_graph(part: Part) -> Graph:
    return Graph(part.array("offsets"), part.array("columns"), part.array("weights").view(np.uint16))


def _sigma(job: Job, records: list[dict[str, Any]]) -> dict[str, float] | None:
    """In the units of the prepared rows, before they were scaled for float32."""
    stats = np.array([record["sigma"] for record in records if record.get("sigma")])
    if not len(stats):
        return None
    metric, scale = job.settings.metric, job.part(REGIONS).record()["scale"]
    has_units = metric in ("euclidean", "manhattan", "chebyshev")
    scale = scale if has_units or metric == "cosine" else 1
    back = unit(job) if has_units and not job.settings.standardize else 1
    figures = stats[:, 0].min(), stats[:, 2].sum() / stats[:, 3].sum(), stats[:, 1].max()
    return {name: min(float(f) / scale / back, 1e308) for name, f in zip(("min", "mean", "max"), figures, strict=True)}


def _summarise(job: Job, _: int) -> None:
    records, layout = [part.record() for part in job.parts(GRAPH)], job.layout
    job.part(SUMMARY).commit(
        {
            **job.part(PILOT).record(),
            "neighbors": layout.k,
            "graph_recall": sum(record["hits"] for record in records) / (layout.judged_rows * layout.k),
            "edges": sum(record["edges"] for record in records),
            "sigma": _sigma(job, records),
            "rows_off_perplexity": sum(record.get("missed", 0) for record in records),
        }
    )


OUTBOX = Step("affinities", "outbox", _post, NEIGHBORS.parts, follows=NEIGHBORS, depends=settings_named("perplexity"))
GRAPH = Step("affinities", "graph", _symmetrise, NEIGHBORS.parts, (OUTBOX,), frees=(OUTBOX,))
SUMMARY = Step("affinities", "summary", _summarise, needs=(SURVEY, REGIONS, PILOT, GRAPH))
