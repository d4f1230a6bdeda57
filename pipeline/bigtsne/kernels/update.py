"""One step of gradient descent, with momentum and one adaptive gain for each point."""

from typing import Any, NamedTuple

import numpy as np

from bigtsne.kernels.compiler import LANES, kernel
from bigtsne.kernels.lanes import claim, first, least, load, maximum, minimum, most, splat, sqrt, store, total, where
from bigtsne.kernels.maths import HUGE, Array

PIECE = 4096


class State(NamedTuple):
    """All that a descent carries from step to step. Arrays are axis by row, with padded rows."""

    y: Array
    velocity: Array
    gains: Array


@kernel
def move(shared: Any, state: Any, gradient: Any, mass: Any, pace: Any) -> None:
    """Steps are divided by `mass`. A gain for each axis, in place of one a point, would square off the map."""
    y, velocity, gains = state
    rate, momentum, longest, uphill, growth = pace
    stride = y.shape[1]
    while True:
        begin = claim(shared) * PIECE
        if begin >= stride:
            return
        for at in range(begin, min(begin + PIECE, stride), LANES):
            slope = square = splat(0.0)
            for f in range(at, y.size, stride):
                slope += load(gradient, f) * load(velocity, f)
            gain = where(slope < 0.0, load(gains, at) + 0.2, load(gains, at) * 0.8 + 0.01)
            store(gains, at, gain)
            gain *= rate / load(mass, at)
            for f in range(at, y.size, stride):
                step = momentum * load(velocity, f) - gain * load(gradient, f)
                store(velocity, f, step)
                square += step * step
            cap = where(slope < 0.0, longest, uphill)
            clip = cap / maximum(sqrt(square), cap)
            for f in range(at, y.size, stride):
                store(velocity, f, load(velocity, f) * clip)
                store(y, f, load(y, f) * growth + load(velocity, f))


@kernel
def tabulate(shared: Any, y: Any, table: Any, bounds: Any) -> None:
    """Copy y to `table`, a point a row, and write each piece's (least, greatest, sum) on each axis."""
    rows, stride = len(table), y.shape[1]
    while True:
        piece = claim(shared)
        if piece >= len(bounds):
            return
        begin, end = piece * PIECE, min((piece + 1) * PIECE, rows)
        for f in range(len(y)):
            low, high, sums = splat(HUGE), splat(-HUGE), splat(0.0)
            for at in range(begin, end, LANES):
                values = where(first(end - at), load(y, f * stride + at), y[f, begin])
                low, high, sums = minimum(low, values), maximum(high, values), sums + values
            bounds[piece, f, 0], bounds[piece, f, 1], bounds[piece, f, 2] = least(low), most(high), total(sums)
            for i in range(np.uint64(begin), np.uint64(end)):
                table[i, f] = y[f, i]
