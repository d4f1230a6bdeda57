"""Exact repulsion, in any number of dimensions."""

from typing import Any

import numpy as np

from bigtsne.kernels.compiler import LANES, kernel
from bigtsne.kernels.lanes import claim, first, load, splat, store, total, where
from bigtsne.kernels.maths import Array, f4, kernel_dof, similarity
from bigtsne.kernels.team import Team, ticket


@kernel
def _repel(shared: Any, y: Any, dof: Any, masses: Any, force: Any, sums: Any, scratch: Any) -> None:
    rows, stride = len(sums), y.shape[1]
    while True:
        i = claim(shared)
        if i >= rows:
            return
        kernel_sum = splat(0.0)
        for j in range(0, rows, LANES):
            square = splat(0.0)
            for f in range(len(y)):
                gap = y[f, i] - load(y, f * stride + j)
                square += gap * gap
            w, u = similarity(square, dof)
            w = where(first(rows - j) & ~(first(i - j + 1) & ~first(i - j)), w, 0.0)
            if masses is not None:
                w *= load(masses, j)
            kernel_sum += w
            store(scratch, j, w * u)
        sums[i] = total(kernel_sum)
        for f in range(len(y)):
            push = splat(0.0)
            for j in range(0, rows, LANES):
                push += load(scratch, j) * (y[f, i] - load(y, f * stride + j))
            force[f, i] = total(push)


def repel_exactly(
    y: Array, rows: int, dof: float, force: Array, team: Team, masses: Array | None = None, sums: Array | None = None
) -> float:
    """Write sum(w u (y_i - y_j)) to `force` and return the sum of w over all pairs. Arrays are axis by row.

    Each w is multiplied by the mass of row j, if there are `masses`. `sums` gets the sum for each row.
    """
    sums, shared = np.empty(rows) if sums is None else sums, ticket()
    team.each(lambda _: _repel(shared, y, kernel_dof(dof), masses, force, sums, np.empty(y.shape[1], f4)))
    return float(sums.sum())
