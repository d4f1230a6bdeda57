"""Finish, under --landmarks: every other row is projected onto the landmarks' map, a bucket at a time."""

import numpy as np

from bigtsne.kernels.field import Field
from bigtsne.kernels.maths import f4
from bigtsne.kernels.team import Team
from bigtsne.stages.job import Job, Step, settings_named
from bigtsne.stages.landmarks import LANDMARK_CELLS, LANDMARKS, landmark_ids
from bigtsne.stages.optimize import DESCENT, best_descent
from bigtsne.stages.partition import CELLS, ROWS
from bigtsne.stages.pilot import PILOT
from bigtsne.stages.project import place_rows
from bigtsne.stages.table import open_table

BATCH_ROWS = 8192
NEIGHBORS = 32  # landmarks, at half that perplexity: with fewer, rows heap up on single landmarks


def _place(job: Job, bucket: int) -> None:
    table, landmarks, points = (
        open_table(job),
        open_table(job, LANDMARKS, LANDMARK_CELLS),
        best_descent(job).array("points"),
    )
    cells, pieces = table.cells_of_bucket(bucket), [np.zeros((0, job.settings.dims), f4)]
    with Team(1) as team:
        field, k = Field(points, job.settings.dof, job.settings.theta, team), min(NEIGHBORS, len(points))
        for batch in table.batches(cells, BATCH_ROWS):
            rows = table.read(batch).rows
            dense = table.points(np.arange(table.starts[batch[0]], table.starts[batch[-1] + 1]), rows)
            pieces.append(place_rows(job, landmarks, field, rows, dense, k, (k / 2,)))
    placed = np.concatenate(pieces)
    own = landmark_ids(job) - (table.starts[cells[0]] if len(cells) else 0)
    here = (own >= 0) & (own < len(placed))
    placed[own[here]] = points[here]
    job.part(PLACED, bucket).commit(points=placed)


PLACED = Step(
    "finish",
    "placed",
    _place,
    lambda layout: layout.buckets * layout.landmarking,
    (ROWS, CELLS, PILOT, LANDMARKS, LANDMARK_CELLS, DESCENT),
    depends=settings_named("restarts"),
)
