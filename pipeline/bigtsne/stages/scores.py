"""How good a map is, by the exact neighbours of the judged rows."""

import numpy as np

from bigtsne.kernels.field import Field
from bigtsne.kernels.maths import Array, log_kernel
from bigtsne.kernels.nearest import Neighbors, Search
from bigtsne.kernels.team import Team
from bigtsne.stages.affinities import JUDGED, weigh
from bigtsne.stages.job import Job
from bigtsne.stages.pilot import SCORED_NEIGHBORS, TRUTH


def true_neighbors(job: Job) -> tuple[Array, Array]:
    """(the judged rows, their nearest in order). A supplied matrix has -1 where a row has too few."""
    parts = job.parts(JUDGED) + job.parts(TRUTH)
    judged, truth = (np.concatenate([part.array(name) for part in parts]) for name in ("rows", "ids"))
    return judged, truth


def map_neighbors(points: Array, rows: Array, k: int, team: Team) -> Array:
    """The k nearest to each of these rows in the map, in order."""

    def search(ids: Array) -> Array:
        found: Neighbors = Search(points[ids], k, ids).scan_all(points).result()
        return found.ordered(found.square).ids

    return np.concatenate(team.map(search, np.array_split(rows, min(team.size, 8, len(rows)))))


def kept(near: Array, truth: Array, k: int) -> Array:
    """For each row, how many of its k nearest are among its k nearest in the map."""
    both = np.sort(np.hstack([near[:, :k], truth[:, :k]]))
    return ((both[:, 1:] == both[:, :-1]) & (both[:, 1:] >= 0)).sum(1)


def recall(near: Array, truth: Array, k: int) -> float:
    return float(kept(near, truth, k).sum() / max((truth[:, :k] >= 0).sum(), 1))


def map_recall(job: Job, points: Array, team: Team) -> float:
    judged, truth = true_neighbors(job)
    k = min(truth.shape[1], SCORED_NEIGHBORS)
    return recall(map_neighbors(points, judged, k, team), truth, k)


def sampled_kl(job: Job, points: Array, team: Team) -> float:
    """For a run that has only part of P: the mean KL of the judged rows, with their own one-sided P."""
    (judged, truth), settings, k = true_neighbors(job), job.settings, job.layout.kept
    p = weigh(np.ascontiguousarray(job.part(TRUTH).array("square")[:, :k]), job.layout.scales)[0].astype(np.float64)
    log_w = log_kernel(np.square(points[judged, None] - points[truth[:, :k]]).sum(2), settings.dof)
    level = Field(points, settings.dof, settings.theta, team).level
    return float((p * (np.log(p + 1e-300) - log_w)).sum(1).mean() + np.log(level))
