"""Multiple maps: each row has a position and a weight in every map, and its weights add up to 1."""

from typing import Any, NamedTuple

import numpy as np

from bigtsne.descent.loop import fresh_state
from bigtsne.descent.schedule import LONGEST_STEP
from bigtsne.kernels.exact import repel_exactly
from bigtsne.kernels.maths import Array, f4, padded, to_axes
from bigtsne.kernels.mixture import attract_mixture
from bigtsne.kernels.team import Team, ticket
from bigtsne.kernels.update import move

EARLY, EARLY_SHARE = 2.0, 0.2  # the exaggeration of the first steps
WEIGHT_RATE, LONGEST_WEIGHT_STEP, LEAST_LOG_WEIGHT = 0.05, 0.1, -20.0
LIGHTEST = 0.05  # a step is divided by the row's weight in that map, down to this
SPREAD = 1e-2


class Gradient(NamedTuple):
    """Of the KL times rows / 4."""

    points: Array
    logits: Array
    kl: float


def softmax(logits: Array) -> Array:
    weights = np.exp(np.maximum(logits - logits.max(1, keepdims=True), LEAST_LOG_WEIGHT))
    return weights / weights.sum(1, keepdims=True)


def gradient(p: Any, y: Array, weights: Array, team: Team, exaggeration: float = 1.0) -> Gradient:
    """`p` is symmetric CSR that adds up to the number of rows; `y` is row by map by axis."""
    (rows, maps, dims), shared = y.shape, ticket()
    pulls, shares, costs = np.empty(y.shape), np.empty(weights.shape), np.empty(rows)
    links = p.indptr, p.indices, p.data
    team.each(lambda _: attract_mixture(shared, links, y, weights, pulls, shares, costs, np.empty((2, maps))))
    pushes, sums = np.empty(y.shape), np.empty((maps, rows))
    for m in range(maps):
        axes = to_axes(y[:, m])
        force, masses = np.empty_like(axes), np.pad(weights[:, m], (0, padded(rows) - rows))
        repel_exactly(axes, rows, 1, force, team, masses, sums[m])
        pushes[:, m] = force[:dims, :rows].T
    crowds = sums.T * weights
    level = crowds.sum() / rows
    by_log_weight = (crowds / level - shares) / 2
    kl = ((p.data * np.log(p.data, dtype=float)).sum() + costs.sum()) / rows + np.log(level)
    by_logit = by_log_weight - weights * by_log_weight.sum(1, keepdims=True)
    return Gradient(exaggeration * pulls - pushes * weights[:, :, None] / level, by_logit, float(kl))


def fit(p: Any, maps: int, dims: int, steps: int, seed: int, team: Team) -> tuple[Array, Array, float]:
    """(points, weights, KL). Each map, and the weights' logits, take the steps of an ordinary descent."""
    rows, rng = p.shape[0], np.random.default_rng(seed)
    states = [fresh_state(rng.standard_normal((rows, dims), f4) * f4(SPREAD)) for _ in range(maps)]
    logits, mass = fresh_state(np.zeros((rows, maps), f4)), np.maximum(p.sum(1), 0.25)

    def advance(state: Any, slope: Array, masses: Array, *pace: float) -> None:
        move(
            ticket(),
            state,
            to_axes(slope),
            np.pad(masses, (0, padded(rows) - rows), constant_values=1).astype(f4),
            pace,
        )

    for step in range(steps + 1):
        y = np.ascontiguousarray(np.stack([state.y[:dims, :rows].T for state in states], 1))
        weights, early = np.ascontiguousarray(softmax(logits.y[:maps, :rows].T)), step < EARLY_SHARE * steps
        found = gradient(p, y, weights, team, exaggeration := EARLY if early else 1.0)
        for m, state in enumerate(states if step < steps else ()):
            masses = mass * np.maximum(weights[:, m], LIGHTEST)
            advance(state, found.points[:, m], masses, 1 / exaggeration, 0.8, LONGEST_STEP, LONGEST_STEP / 3, 1.0)
        if not early:
            advance(logits, found.logits, mass, WEIGHT_RATE, 0.8, LONGEST_WEIGHT_STEP, LONGEST_WEIGHT_STEP, 1.0)
    return y - (y * weights[:, :, None]).sum(0) / weights.sum(0)[:, None], weights, found.kl
