"""Finish: the map in input order, its score and its picture."""

import numpy as np

from bigtsne.kernels.maths import Array, f4
from bigtsne.kernels.nearest import Search
from bigtsne.kernels.team import Team
from bigtsne.outputs.picture import draw
from bigtsne.stages.affinities import JUDGED
from bigtsne.stages.job import Job, Step
from bigtsne.stages.optimize import DESCENT
from bigtsne.stages.partition import ROWS
from bigtsne.stages.pilot import SCORED_NEIGHBORS, TRUTH
from bigtsne.stages.table import input_order
from bigtsne.store.arrays import write_array
from bigtsne.store.labels import read_labels, stored_labels
from bigtsne.store.parts import Part
from bigtsne.store.run import EMBEDDING

CHUNK_ROWS = 1 << 20


def _best(job: Job) -> Part:
    return min(job.parts(DESCENT), key=lambda part: part.record()["kl"])


def _recall(job: Job, points: Array, team: Team) -> float:
    """The share of the judged rows' 10 nearest neighbours that are among their 10 nearest in the map."""
    parts = job.parts(JUDGED) + job.parts(TRUTH)
    judged, truth = (np.concatenate([part.array(name) for part in parts]) for name in ("rows", "ids"))
    truth = truth[:, :SCORED_NEIGHBORS]

    def search(ids: Array) -> Array:
        return Search(points[ids], truth.shape[1], ids).scan_all(points).result().ids

    near = np.concatenate(team.map(search, np.array_split(judged, min(team.size, 8, len(judged)))))
    return float((near[:, :, None] == truth[:, None, :]).any(2).sum() / max((truth >= 0).sum(), 1))


def _finish(job: Job, _: int) -> None:
    best, part = _best(job), job.part(FINISH)
    points = best.array("points")
    embedding = np.full((job.layout.input_rows, job.settings.dims), np.nan, f4)
    embedding[input_order(job)] = points
    write_array(job.objects, f"{part.path}/{EMBEDDING}", embedding, CHUNK_ROWS, durable=True)
    with Team(job.share.threads) as team:
        part.commit({**best.record(), "recall": _recall(job, points, team)})


def _picture(job: Job, _: int) -> None:
    labels = [read_labels(job.objects, entry) for entry in stored_labels(job.objects)[:1]]
    png = draw(job.part(FINISH).array(EMBEDDING), *(labels[0] if labels else ()))
    job.part(DRAWING).commit(png=np.frombuffer(png, np.uint8))


FINISH = Step(
    "finish",
    "finish",
    _finish,
    needs=(ROWS, TRUTH, JUDGED, DESCENT),
    depends=lambda job: job.settings.restarts,
    large=True,
)
DRAWING = Step(
    "finish", "drawing", _picture, needs=(FINISH,), depends=lambda job: job.digests.get("labels"), large=True
)
