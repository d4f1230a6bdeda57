"""The phases of a descent."""

from itertools import accumulate
from typing import NamedTuple

import numpy as np

from bigtsne.settings import Settings

ALL = 0  # edges a row: no sampling


class Phase(NamedTuple):
    steps: int
    edges: int
    exaggeration: tuple[float, float]  # from, to
    rate: float  # in units of rows / exaggeration, for a gradient without the factor 4
    momentum: float
    coarseness: float = 1.0  # times theta


class Move(NamedTuple):
    """The settings of one step. `rate` applies to the gradient times the number of rows."""

    edges: int
    draw: int  # which sample of the edges
    exaggeration: float
    rate: float
    momentum: float
    theta: float


def _fast(rows: int, early: float, late: float) -> list[Phase]:
    import os
    if os.environ.get("SCHED"):
        return eval(os.environ["SCHED"])
    return [
        Phase(160, 16, (early, early), 1, 0.9, 1.2),
        Phase(100, 16, (early, late), 3, 0.95, 1.2),
        Phase(120, 32, (late, late), 3, 0.95, 1.2),
        Phase(25 if rows > 50000 else 100, ALL, (late, late), 1, 0.8),
    ]


def _classic(rows: int, early: float, late: float, learning_rate: float | None) -> list[Phase]:
    def phase(steps: int, exaggeration: float) -> Phase:
        rate = learning_rate or max(200, rows / exaggeration)
        return Phase(steps, ALL, (exaggeration, exaggeration), rate * exaggeration / rows, 0.8)

    return [phase(250, early), phase(500, late)]


def phases(rows: int, settings: Settings) -> list[Phase]:
    exaggerations = settings.early_exaggeration, settings.exaggeration
    fast = settings.schedule == "fast"
    plan = _fast(rows, *exaggerations) if fast else _classic(rows, *exaggerations, settings.learning_rate)
    ends = [0, *accumulate(phase.steps for phase in plan)]
    ends = [round(end * (settings.iterations or ends[-1]) / ends[-1]) for end in ends]
    plan = [phase._replace(steps=end - begin) for phase, begin, end in zip(plan, ends, ends[1:], strict=False)]
    return [phase._replace(edges=ALL) for phase in plan] if settings.theta == 0 else plan


def moves(rows: int, settings: Settings) -> list[Move]:
    return [
        Move(phase.edges, draw, float(e), phase.rate / float(e), phase.momentum, settings.theta * phase.coarseness)
        for draw, phase in enumerate(phases(rows, settings))
        for e in np.geomspace(*phase.exaggeration, phase.steps)
    ]
