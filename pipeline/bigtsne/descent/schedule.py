"""The phases of a descent."""

from itertools import accumulate
from typing import NamedTuple

import numpy as np

from bigtsne.settings import Settings

ALL, SAMPLED = 0, 32  # edges a row
LONGEST_STEP = 5.0
# Under high momentum a point that overshoots coasts far out, where attraction is too weak to fetch it
# back. Braking points that move uphill prevents that haze of strays.
UPHILL_STEP = 1.5
REFIT_STEPS, REFIT_EXAGGERATION = 80, 3.0
JITTERED = 0.7  # of the steps, over which the jitter falls to nothing
SMALL, MEDIUM = 5000, 40_000  # rows; less data can afford more steps on all of P, and needs them


class Phase(NamedTuple):
    steps: int
    edges: int
    exaggeration: tuple[float, float]  # from, to
    rate: float  # in units of rows / exaggeration, for a gradient without the factor 4
    momentum: float
    coarseness: float = 1.0  # times theta
    uphill: float = UPHILL_STEP
    growth: float = 1.0  # the map is stretched by this much over the phase


class Move(NamedTuple):
    """The settings of one step."""

    edges: int
    exaggeration: float
    theta: float
    pace: tuple[float, float, float, float, float]  # rate, momentum, longest step, longest uphill, growth
    compression: float = 0.0
    jitter: float = 0.0


def _fast(rows: int, early: float, late: float) -> list[Phase]:
    if rows < SMALL:
        return [
            Phase(250, ALL, (early, early), 1, 0.8, 0.7, LONGEST_STEP),
            Phase(25, ALL, (early, late), 1, 0.8, 0.7),
            Phase(475, ALL, (late, late), 1, 0.8, 0.7),
        ]
    # A map's size is the slowest thing to converge, so it is helped along. Exaggerated maps stay small.
    growth = 1 + min(max(1.8 * (rows / 70_000) ** 0.12 - 1, 0.5), 2) / max(late, 1) ** 2
    opening = Phase(140, SAMPLED, (early, early), 1, 0.9, 1.2, LONGEST_STEP)
    if rows < MEDIUM:
        return [
            opening,
            Phase(100, SAMPLED, (early, late), 1, 0.9, 1.2),
            Phase(300, ALL, (late, late), 1, 0.9, growth=growth),
        ]
    return [
        opening,
        Phase(80, SAMPLED, (early, late), 1.5, 0.9, 1.2),
        Phase(110, SAMPLED, (late, late), 1.5, 0.95, 1.2, growth=growth),
        Phase(25, ALL, (late, late), 1, 0.85),
    ]


def _classic(rows: int, early: float, late: float, learning_rate: float | None) -> list[Phase]:
    def phase(steps: int, exaggeration: float) -> Phase:
        rate = (learning_rate or max(200, rows / exaggeration)) * exaggeration / rows
        return Phase(steps, ALL, (exaggeration, exaggeration), rate, 0.8, uphill=LONGEST_STEP)

    return [phase(250, early), phase(500, late)]


def _refit(plan: list[Phase], late: float) -> list[Phase]:
    """A mild exaggeration lets rows cross their clusters. The early one would let the clusters change places."""
    first = plan[0]._replace(steps=REFIT_STEPS, exaggeration=(REFIT_EXAGGERATION * late, late), uphill=UPHILL_STEP)
    # The map has its size already, and must not grow with each refit.
    return [first, *(phase._replace(growth=1.0) for phase in plan[1:] if phase.exaggeration == (late, late))]


def joining(steps: int, settings: Settings) -> list[Phase]:
    """For rows that join a fixed map, each already near its place."""
    return [Phase(steps, ALL, (settings.exaggeration, settings.exaggeration), 1, 0.8, 1.2)]


def phases(rows: int, settings: Settings, refit: bool = False) -> list[Phase]:
    exaggerations = settings.early_exaggeration, settings.exaggeration
    fast = settings.schedule == "fast"
    plan = _fast(rows, *exaggerations) if fast else _classic(rows, *exaggerations, settings.learning_rate)
    plan = _refit(plan, settings.exaggeration) if refit else plan
    ends = [0, *accumulate(phase.steps for phase in plan)]
    ends = [round(end * (settings.iterations or ends[-1]) / ends[-1]) for end in ends]
    plan = [phase._replace(steps=end - begin) for phase, begin, end in zip(plan, ends, ends[1:], strict=False)]
    # A wider P needs a larger sample for the same noise.
    sampled = ALL if settings.theta == 0 else min(max(16 * round(max(settings.scales, default=0) / 15), SAMPLED), 128)
    return [phase._replace(edges=sampled) if phase.edges == SAMPLED else phase for phase in plan]


def moves(rows: int, settings: Settings, plan: list[Phase] | None = None) -> list[Move]:
    steps = []
    for phase in plan or phases(rows, settings):
        for e in np.geomspace(*phase.exaggeration, phase.steps).tolist():
            pace = phase.rate / e, phase.momentum, LONGEST_STEP, phase.uphill, phase.growth ** (1 / phase.steps)
            steps.append(Move(phase.edges, e, settings.theta * phase.coarseness, pace))
    if plan:
        return steps
    early, calm = phases(rows, settings)[0].steps, JITTERED * len(steps)
    compression, jitter = settings.early_compression or 0.0, settings.jitter or 0.0
    return [
        step._replace(compression=compression * (at < early), jitter=jitter * max(1 - at / calm, 0))
        for at, step in enumerate(steps)
    ]
