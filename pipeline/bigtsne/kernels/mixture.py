"""Attraction for multiple maps, where a pair's similarity is s = sum over maps of weight_i weight_j w."""

from typing import Any

import numpy as np

from bigtsne.kernels.compiler import kernel
from bigtsne.kernels.lanes import claim
from bigtsne.kernels.maths import f4

PIECE = 64


@kernel
def attract_mixture(shared: Any, p: Any, y: Any, weights: Any, pulls: Any, shares: Any, costs: Any, terms: Any) -> None:
    """With r the share of a pair's s that a map gives: pulls = sum(p r w (y_i - y_j)), shares = sum(p r), and
    costs = sum(-p log s). Arrays are row by map, and then by axis. `terms` is scratch.
    """
    offsets, columns, values = p
    rows, maps, dims = y.shape
    while True:
        begin = claim(shared) * PIECE
        if begin >= rows:
            return
        for i in range(begin, min(begin + PIECE, rows)):
            for m in range(maps):
                shares[i, m] = 0
                for f in range(dims):
                    pulls[i, m, f] = 0
            cost = 0.0
            for e in range(offsets[i], offsets[i + 1]):
                j, s = columns[e], 1e-300
                for m in range(maps):
                    square = f4(1)
                    for f in range(dims):
                        square += (y[i, m, f] - y[j, m, f]) ** 2
                    terms[0, m] = 1 / square
                    terms[1, m] = np.float64(weights[i, m]) * weights[j, m] * terms[0, m]
                    s += terms[1, m]
                cost -= values[e] * np.log(s)
                for m in range(maps):
                    share = values[e] * terms[1, m] / s
                    shares[i, m] += share
                    for f in range(dims):
                        pulls[i, m, f] += share * terms[0, m] * (y[i, m, f] - y[j, m, f])
            costs[i] = cost
