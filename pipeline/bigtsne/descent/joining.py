"""Where rows begin that join a map whose other rows stand still.

A row with old neighbours starts where they draw it. Rows of a kind that the map has never seen are first mapped
by themselves; each of their clusters is then set down where it costs the least, which is where there is room.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

from bigtsne.descent.edges import normalised
from bigtsne.kernels.field import Field
from bigtsne.kernels.maths import Array, f4, log_kernel
from bigtsne.kernels.team import Team, one_blas_thread
from bigtsne.settings import Settings

UNFAMILIAR = 0.5  # a row may be of a new kind if old rows have under this much of the weight that chance gives them
LEAST_CLUSTER, MOST_CLUSTERS = 8, 256  # that look for room; other rows start beside their neighbours
SPOTS, SAMPLE, NEARNESS = 1500, 24, 0.1


class Start(NamedTuple):
    points: Array  # of every row, the moving ones first
    p: Any  # the moving rows' edges
    unfamiliar: int


def _familiarity(p: Any, known: Array) -> Array:
    """The old rows' share of the weight around each moving row, over their share of all rows."""
    walk, share = normalised(p), known.astype(f4)
    # An old row has no edges of its own here, so those to it have half their weight.
    half = walk @ share
    share = 2 * half / (1 + half)
    inner = normalised(p[:, : p.shape[0]] + scipy.sparse.eye_array(p.shape[0], dtype=f4) * f4(0.05))
    for _ in range(3):
        share = inner @ share
    return share / max(known.mean(), 1e-9)


def _clusters(p: Any) -> list[Array]:
    """Groups of rows joined by strong edges, largest first. Each other row joins its heaviest neighbour's."""
    from scipy.sparse.csgraph import connected_components

    heaviest = p.max(1).toarray().ravel()
    strong = p.copy()
    strong.data[p.data < 0.2 * heaviest.repeat(np.diff(p.indptr))] = 0
    strong.eliminate_zeros()
    owner = connected_components(strong, directed=False)[1]
    groups = np.split(np.argsort(owner, kind="stable"), np.cumsum(np.bincount(owner))[:-1])
    return sorted((group for group in groups if len(group) >= LEAST_CLUSTER), key=len, reverse=True)[:MOST_CLUSTERS]


def _is_new_kind(edges: Any, known: Array, familiarity: Array) -> bool:
    """Many more rows of a known kind have old rows all through them, and as their very nearest too.

    A large new kind has them only along its edge, and a small one only among its farther neighbours.
    """
    edges = edges.copy()
    edges.data[known[edges.indices]] *= 2
    nearest_is_old, old_share = known[edges.argmax(1)].mean(), (normalised(edges) @ known.astype(f4)).mean()
    return bool(
        np.quantile(familiarity, 0.25) <= 0.45 * familiarity.mean() + 0.003 or nearest_is_old < 0.64 * old_share
    )


def _radius(points: Array) -> float:
    return float(np.median(np.linalg.norm(points - np.median(points, axis=0), axis=1))) or 1.0


class _Room:
    """Sets clusters down on a map, one after another."""

    def __init__(self, old: Array, field: Field, settings: Settings) -> None:
        self._old, self._field, self._settings, self._rng = old, field, settings, np.random.default_rng(settings.seed)
        some = old[self._rng.integers(len(old), size=8192)]
        self._radius, (self._low, self._high) = _radius(some), np.quantile(some, [0.001, 0.999], axis=0)
        self._taken: list[tuple[Array, float]] = []  # a sample of each cluster so far, and the rows for each point

    def _apart(self, ours: Array, theirs: Array) -> Array:
        return -log_kernel(np.square(ours[:, None] - theirs).sum(2), self._settings.dof)

    def set_down(self, shape: Array, anchors: Any) -> Array:
        """`shape` is the cluster's own map, and `anchors` its edges to the old rows, as COO."""
        rng, (rows, dims) = self._rng, shape.shape
        radius = 0.8 * self._radius * (rows / len(self._old)) ** (1 / min(dims, 2))
        shape = (shape - np.median(shape, axis=0)) * (radius / _radius(shape))
        weight, body = float(anchors.data.sum()), shape[rng.integers(rows, size=SAMPLE)]
        drawn: Any = rng.choice(anchors.nnz, 256, p=(w := anchors.data.astype(float)) / w.sum()) if weight else []
        targets, count = self._old[anchors.col[drawn]], max(SPOTS // (1 + len(self._taken) // 8), 128)
        near = targets[:: 1 + 1024 // count]
        far = rng.uniform(self._low - 2 * radius, self._high + 2 * radius, (count, dims))
        spots = np.vstack([far, near, near + rng.normal(size=near.shape) * 2 * radius]).astype(f4)
        places = (spots[:, None] + body).reshape(-1, dims)
        crowd = self._field.sums(places) + sum(
            each * np.exp(-self._apart(places, some)).sum(1) for some, each in self._taken
        )
        cost = rows * crowd.reshape(len(spots), -1).mean(1) / self._field.level
        # Repulsion alone would send it as far away as it may go.
        reach = (self._high - self._low).max() / 2 + radius
        cost += rows * NEARNESS * np.square((spots - (self._low + self._high) / 2) / reach).sum(1)
        if weight:
            stretched = np.square(spots[:, None] - targets).sum(2) + radius**2
            cost -= self._settings.exaggeration * weight * log_kernel(stretched, self._settings.dof).mean(1)
        spot = spots[cost.argmin()]
        if weight:  # turn each part of it towards its own anchors
            u, _, v = np.linalg.svd(shape[anchors.row[drawn]].T @ (targets - spot))
            shape = shape @ u @ v
        self._taken.append((shape[rng.integers(rows, size=SAMPLE)] + spot, rows / SAMPLE))
        return shape + spot


def _spread_inwards(p: Any, points: Array, old: Array) -> None:
    """Rows still without a place take the mean of their neighbours that have one."""
    while len(lost := np.flatnonzero(np.isnan(points[: p.shape[0], 0]))):
        placed, edges = ~np.isnan(points[:, 0]), p[lost]
        reached = (weight := edges @ placed.astype(f4)) > 0
        if not reached.any():
            points[lost] = old.max(0)
            return
        points[lost[reached]] = (edges @ np.nan_to_num(points))[reached] / weight[reached, None]


def begin(p: Any, points: Array, settings: Settings, team: Team, map_alone: Callable[[Array, Any], Array]) -> Start:
    """`p` has the edges of the first rows, and `points` is NaN for those of them that have no place yet.

    `map_alone(rows, their P)` is an ordinary t-SNE.
    """
    moving, known, points = p.shape[0], ~np.isnan(points[:, 0]), points.copy()
    if known.sum() < 3:
        points[:moving] = map_alone(np.arange(moving), p[:, :moving]) if moving > 2 else 0
        return Start(points, p, moving)
    old, to_old = points[known], p[:, known]
    field, homeless = Field(old, settings.dof, settings.theta, team), ~known[:moving]
    familiarity, unfamiliar = _familiarity(p, known), np.zeros(moving, bool)
    links = normalised(to_old[homeless])
    points[:moving][homeless] = field.place(links.indptr, links.indices, links.data, settings.exaggeration)
    strangers = np.flatnonzero(homeless & (familiarity < UNFAMILIAR))
    clusters = _clusters(own := p[strangers][:, strangers]) if len(strangers) >= LEAST_CLUSTER else []
    if clusters := [one for one in clusters if _is_new_kind(p[strangers[one]], known, familiarity[strangers[one]])]:
        alone, room = map_alone(strangers, own), _Room(old, field, settings)
        with one_blas_thread():
            for members in clusters:
                points[strangers[members]] = room.set_down(alone[members], to_old[strangers[members]].tocoo())
                unfamiliar[strangers[members]] = True
    _spread_inwards(p, points, old)
    # Copies of one row must not start at one point, where nothing could part them.
    points[:moving] += np.random.default_rng(settings.seed).standard_normal((moving, points.shape[1]), f4) * f4(1e-3)
    # An old row would most likely return a familiar row's edge, but not a stranger's.
    p = p.copy()
    p.data[(p.indices >= moving) & (~unfamiliar).repeat(np.diff(p.indptr))] *= 2
    return Start(points, p, int(unfamiliar.sum()))
