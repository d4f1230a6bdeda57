"""A matrix that the user supplies in place of features: distances or similarities between the rows."""

from typing import Any, NamedTuple

import numpy as np

from bigtsne.errors import InputError
from bigtsne.kernels.graph import WEIGHT_SCALE
from bigtsne.kernels.maths import Array, f4
from bigtsne.kernels.perplexity import conditional

ROUNDING = 1e-6  # a distance this far under zero, against the row's largest, is zero


class Links(NamedTuple):
    """The usable entries of consecutive rows, as CSR."""

    offsets: Array
    columns: Array
    values: Array

    @property
    def owners(self) -> Array:
        return np.repeat(np.arange(len(self.offsets) - 1), np.diff(self.offsets))

    def only(self, keep: Array) -> "Links":
        return Links(np.concatenate([[0], np.cumsum(keep)])[self.offsets], self.columns[keep], self.values[keep])

    def strongest(self, k: int, kind: str) -> "Links":
        """Each row's k nearest or most similar."""
        degrees, keep = np.diff(self.offsets), np.ones(len(self.values), bool)
        for row in np.flatnonzero(degrees > k).tolist():
            span = slice(*self.offsets[row : row + 2])
            keep[span][np.argpartition(self.values[span] * (1 if kind == "distances" else -1), k)[k:]] = False
        return self.only(keep)


def join(pieces: list[Links]) -> Links:
    degrees = np.concatenate([[0], *(np.diff(piece.offsets) for piece in pieces)])
    return Links(np.cumsum(degrees), *(np.concatenate([piece[at] for piece in pieces]) for at in (1, 2)))  # type: ignore[arg-type]


def clean(rows: Any, start: int, kind: str, name: str, square: bool = True) -> tuple[Links, int]:
    """The entries without the diagonal, and how many others were unusable: -1, infinity or repeats."""
    dense = isinstance(rows, np.ndarray)
    if dense:
        links = Links(
            np.arange(len(rows) + 1) * rows.shape[1],
            np.tile(np.arange(rows.shape[1], dtype=np.int32), len(rows)),
            rows.ravel(),
        )
    else:
        links = Links(rows.indptr.astype(np.int64), rows.indices.astype(np.int32), rows.data)
        order = np.lexsort((np.where(links.values < 0, np.inf, links.values), links.columns, links.owners))
        links = Links(links.offsets, links.columns[order], links.values[order])
    owners, values = links.owners, links.values.astype(np.float64)
    diagonal = (links.columns == owners + start) & square
    bad = ~diagonal & (np.isnan(values) if kind == "distances" else ~(np.isfinite(values) & (values >= 0)))
    if bad.any():
        at = int(bad.argmax())
        raise InputError(
            f"{name}: row {start + owners[at]}, column {links.columns[at]} is {values[at]}, which {kind} cannot be"
        )
    if kind == "similarities":  # repeats add up, as in any sparse matrix
        return links._replace(values=values).only(~diagonal & (values > 0)), 0
    usable = np.isfinite(values)
    usable &= (values >= 0) | ((values != -1) & (values >= -ROUNDING * values.max(initial=0, where=usable)))
    usable[1:] &= (links.columns[1:] != links.columns[:-1]) | (owners[1:] != owners[:-1])
    dropped = ~usable & ~diagonal if dense else ~usable | diagonal
    return links._replace(values=np.maximum(values, 0)).only(usable & ~diagonal), int(dropped.sum())


def weigh_distances(links: Links, scales: tuple[float, ...]) -> tuple[Array, Array]:
    """(P(j|i) for each link, sigma for each scale and row). Rows with too few links weigh them alike."""
    degrees = np.diff(links.offsets)
    p, sigma = (1 / degrees.repeat(degrees)).astype(f4), np.full((len(scales), len(degrees)), np.nan)
    for degree in np.unique(degrees[degrees >= max(scales, default=np.inf)]).tolist():
        rows = np.flatnonzero(degrees == degree)
        places = links.offsets[rows, None] + np.arange(degree)
        distances = links.values[places]
        units = np.partition(distances, degree // 2)[:, degree // 2, None]
        units = np.where(units > 0, units, np.maximum(distances.max(1, keepdims=True), 1e-300))
        p[places], found = conditional(np.square(np.minimum(distances, units * 1e15) / units).astype(f4), scales)
        sigma[:, rows] = found * units.T
    return p, sigma


def weigh_similarities(links: Links, mean_row_sum: float) -> tuple[Links, Array]:
    """Scaled to 1 a row on average. A weight too small to store is dropped, not rounded up."""
    links = links.only(links.values / mean_row_sum >= 2.0**-14 / WEIGHT_SCALE)
    return links, (links.values / mean_row_sum).astype(f4)
