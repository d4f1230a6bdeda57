"""k-means cells, numbered so that near cells get near ids, and the choice of cells that a row probes."""

from typing import Any

import numpy as np

from bigtsne.kernels.compiler import kernel
from bigtsne.kernels.maths import Array
from bigtsne.kernels.nearest import Search, group, nearest

ROUNDS = 5
ROWS_PER_CENTRE = 64  # k-means trains on a sample of this many rows for each centre


@kernel
def _sum_rows(rows: Any, owner: Any, sums: Any) -> None:
    for i in range(len(rows)):
        row, into = rows[i], sums[owner[i]]
        for f in range(len(row)):
            into[f] += row[f]


def _means(rows: Array, owner: Array, groups: int) -> Array:
    """The mean of each group that has rows."""
    sums, sizes = np.zeros((groups, rows.shape[1])), np.bincount(owner, minlength=groups)
    _sum_rows(rows, owner, sums)
    return (sums[sizes > 0] / sizes[sizes > 0, None]).astype(rows.dtype)


def assign(rows: Array, centres: Array) -> Array:
    return nearest(rows, centres, 1).ids.reshape(-1)


def _chain(centres: Array) -> Array:
    """An order of the centres, by bisecting along the line between two distant ones."""
    order, pending = [], [np.arange(len(centres))]
    while pending:
        ids = pending.pop()
        if len(ids) <= 3:
            order.append(ids)
            continue
        points = centres[ids] - centres[ids].mean(0, dtype=np.float64)
        axis = points[np.einsum("ij,ij->i", points, points).argmax()]
        for _ in range(2):
            axis = np.einsum("i,ij->j", np.sign(np.einsum("ij,j->i", points, axis)), points)
        ids = ids[np.argsort(np.einsum("ij,j->i", points, axis), kind="stable")]
        pending += [ids[len(ids) // 2 :], ids[: len(ids) // 2]]
    return np.concatenate(order)


def kmeans(rows: Array, count: int) -> Array:
    """At most `count` centres, in chain order."""
    sample = rows[np.random.default_rng(0).permutation(len(rows))[: count * ROWS_PER_CENTRE]]
    centres = sample[:count]
    for _ in range(ROUNDS):
        centres = _means(sample, assign(sample, centres), len(centres))
    return centres[_chain(centres)]


def cut_into_cells(rows: Array, size: int) -> tuple[Array, Array, Array]:
    """(order, cell sizes, cell means) for cells of about `size` rows and never over four times that."""
    centres = kmeans(rows, -(-len(rows) // size))
    # Rows that face the same other cells lie side by side, so the optimiser's gathers share cache lines.
    found = nearest(rows, centres, min(3, len(centres)))
    near = found.ordered(found.square).ids
    facing = np.lexsort(near.T[:0:-1].astype(np.int16)) if len(centres) > 1 else np.arange(len(rows))
    members = group(near[facing, 0], len(centres))
    cells = []
    for begin, end in zip(members.begin, members.end, strict=True):
        cell = facing[members.askers[begin:end]]
        if len(cell) > 4 * size:  # copies, or rows so far from the others that k-means spent its centres there
            inner = kmeans(rows[cell], -(-len(cell) // size))
            parts = group(assign(rows[cell], inner), len(inner))
            for part in np.split(cell[parts.askers], parts.begin[1:]):
                cells += np.array_split(part, -(-len(part) // (2 * size))) if len(part) else []
        elif len(cell):
            cells.append(cell)
    order, sizes = np.concatenate(cells), np.array([len(cell) for cell in cells])
    owner = np.empty(len(rows), np.int32)
    owner[order] = np.repeat(np.arange(len(cells)), sizes)
    return order, sizes, _means(rows, owner, len(cells))


def variances(rows: Array, sizes: Array, centres: Array) -> Array:
    """The mean squared distance of each cell's rows from its centre. `rows` are in cell order."""
    cells = zip(np.split(rows, np.cumsum(sizes)[:-1]), centres, strict=False)
    return np.array([np.square(cell - centre, dtype=np.float64).sum() / len(cell) for cell, centre in cells])


def choose_probes(
    rows: Array, home: Array, centres: Array, probes: int, handicaps: Array | None = None, with_home: bool = False
) -> Array:
    """For each row, the `probes` nearest cells besides `home`, its own. A handicap adds to a squared distance.

    A row ranks only the cells that are near its own cell, which keeps the work linear in the rows.
    `home` must be sorted.
    """
    homes, begins = np.unique(home, return_index=True)
    width = min(len(centres), max(256, 12 * probes))
    origins = centres[homes]
    if handicaps is not None:
        centres = np.column_stack([centres, np.sqrt(handicaps).astype(centres.dtype)])
        rows, origins = (np.pad(points, ((0, 0), (0, 1))) for points in (rows, origins))
    candidates = np.sort(nearest(origins, centres, width).ids)
    chosen = np.empty((len(rows), probes), np.int32)
    for cell, near, begin, end in zip(homes, candidates, begins, [*begins[1:], len(rows)], strict=True):
        others = near if with_home else near[near != cell]
        chosen[begin:end] = others[Search(rows[begin:end], probes).scan_all(centres[others]).result().ids]
    return chosen
