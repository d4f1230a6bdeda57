"""Finish: the map in input order, its score and its picture."""

import numpy as np

from bigtsne.kernels.maths import f4
from bigtsne.kernels.team import Team
from bigtsne.outputs.picture import draw
from bigtsne.stages.affinities import JUDGED
from bigtsne.stages.job import Job, Step
from bigtsne.stages.optimize import DESCENT, best_descent, fitted_ids
from bigtsne.stages.partition import ROWS
from bigtsne.stages.pilot import TRUTH
from bigtsne.stages.placed import PLACED
from bigtsne.stages.scores import map_recall
from bigtsne.stages.table import input_order
from bigtsne.store.arrays import write_array
from bigtsne.store.labels import read_labels, stored_labels
from bigtsne.store.run import EMBEDDING, LANDMARKS

CHUNK_ROWS = 1 << 20


def _finish(job: Job, _: int) -> None:
    best, part = best_descent(job), job.part(FINISH)
    points, order = np.concatenate([one.array("points") for one in job.parts(PLACED) or [best]]), input_order(job)
    landmarks = {LANDMARKS: np.sort(order[fitted_ids(job)]).astype(np.int64)} if job.layout.landmarking else {}
    embedding = np.full((job.layout.input_rows, job.settings.dims), np.nan, f4)
    embedding[order] = points
    write_array(job.objects, f"{part.path}/{EMBEDDING}", embedding, CHUNK_ROWS, durable=True)
    with Team(job.share.threads) as team:
        part.commit({**best.record(), "recall": map_recall(job, points, team)}, **landmarks)


def _picture(job: Job, _: int) -> None:
    labels = [read_labels(job.objects, entry) for entry in stored_labels(job.objects)[:1]]
    png = draw(job.part(FINISH).array(EMBEDDING), *(labels[0] if labels else ()))
    job.part(DRAWING).commit(png=np.frombuffer(png, np.uint8))


FINISH = Step(
    "finish",
    "finish",
    _finish,
    needs=(ROWS, TRUTH, JUDGED, DESCENT, PLACED),
    depends=lambda job: job.settings.restarts,
    large=True,
)
DRAWING = Step(
    "finish", "drawing", _picture, needs=(FINISH,), depends=lambda job: job.digests.get("labels"), large=True
)
