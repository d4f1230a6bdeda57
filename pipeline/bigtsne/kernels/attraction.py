"""The attractive half of the gradient, over the edges of P."""

from typing import Any

import numpy as np

from bigtsne.kernels.compiler import LANES, helper, kernel
from bigtsne.kernels.graph import WEIGHT_SCALE
from bigtsne.kernels.lanes import claim, first, gather2, gather4, load, splat, total, where
from bigtsne.kernels.maths import f4, from_half, log2, similarity

PIECE = 512

# `axes` is a tuple of two or three zeros. Its length is known when compiling, so 2-D pays nothing for z.


@helper
def _offsets(table: Any, axes: Any, row: int, columns: Any, at: int) -> Any:
    """The vectors from LANES neighbours to `row`."""
    if len(axes) == 3:
        x, y, z, _ = gather4(table, 0, columns, at)
        return table[row, 0] - x, table[row, 1] - y, table[row, 2] - z
    x, y = gather2(table, 0, columns, at)
    return table[row, 0] - x, table[row, 1] - y, splat(0.0)


@kernel
def attract(shared: Any, graph: Any, base: int, table: Any, axes: Any, dof: Any, scales: Any, force: Any) -> None:
    """Turn the repulsion in force[:, base:] into scales[0] * sum(p u (y_i - y_j)) - scales[1] * repulsion."""
    offsets, columns, weights = graph
    a, b, rows = f4(scales[0] / WEIGHT_SCALE), f4(scales[1]), len(offsets) - 1
    for _ in range(0, rows, PIECE):
        begin = claim(shared) * PIECE
        for i in range(np.uint64(begin), np.uint64(min(begin + PIECE, rows))):
            row, e, end = np.uint64(base) + i, offsets[i], offsets[i + np.uint64(1)]
            fx = fy = fz = splat(0.0)
            while e < end:
                dx, dy, dz = _offsets(table, axes, row, columns, e)
                w = where(first(end - e), load(weights, e), 0.0) * similarity(dx * dx + dy * dy + dz * dz, dof)[1]
                fx, fy, fz = fx + w * dx, fy + w * dy, fz + w * dz
                e += LANES
            force[0, row] = a * total(fx) - b * force[0, row]
            force[1, row] = a * total(fy) - b * force[1, row]
            if len(axes) == 3:
                force[2, row] = a * total(fz) - b * force[2, row]
        if begin >= rows:
            return


@kernel
def attract_any(shared: Any, graph: Any, base: int, table: Any, dof: float, scales: Any, force: Any) -> None:
    """`attract` for more than three dimensions."""
    offsets, columns, weights = graph
    while True:
        i = claim(shared)
        if i >= len(offsets) - 1:
            return
        here = table[base + i]
        for f in range(len(force)):
            force[f, base + i] *= -scales[1]
        for e in range(offsets[i], offsets[i + 1]):
            there, square = table[columns[e]], 0.0
            for f in range(len(force)):
                square += (here[f] - there[f]) ** 2
            w = scales[0] / WEIGHT_SCALE * from_half(weights[e]) / (1 + square / dof)
            for f in range(len(force)):
                force[f, base + i] += w * (here[f] - there[f])


@kernel
def divergence(graph: Any, base: int, table: Any, dof: float, squares: Any) -> Any:
    """(sum of p log(p / w), sum of p) over these rows, with p scaled to 1 a row. `squares` is scratch."""
    offsets, columns, weights = graph
    cost = mass = 0.0
    for i in range(len(offsets) - 1):
        here, end = table[base + i], offsets[i + 1]
        costs = masses = splat(0.0)
        for e in range(offsets[i], end, LANES):
            for j in range(LANES):
                there, square = table[columns[np.uint64(e + j)]], f4(0)
                for f in range(len(here)):
                    square += (here[f] - there[f]) * (here[f] - there[f])
                squares[j] = square
            p = where(first(end - e), load(weights, e) * (1 / WEIGHT_SCALE), 0.0)
            apart = load(squares, 0)
            surprise = apart * np.log2(np.e) if dof == np.inf else dof * log2(1.0 + apart * (1 / dof))
            costs += p * (log2(p + 1e-30) + surprise)
            masses += p
        cost, mass = cost + total(costs), mass + total(masses)
    return cost * np.log(2.0), mass


@kernel
def multiply(graph: Any, vectors: Any, out: Any) -> None:
    """out = P @ vectors for these rows, with p scaled to 1 a row."""
    offsets, columns, weights = graph
    for i in range(len(offsets) - 1):
        for f in range(vectors.shape[1]):
            value = 0.0
            for e in range(offsets[i], offsets[i + 1]):
                value += from_half(weights[np.uint64(e)]) * vectors[columns[np.uint64(e)], f]
            out[i, f] = value / WEIGHT_SCALE
