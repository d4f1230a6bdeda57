"""Repulsion in two dimensions on a mesh, for maps with many points to the unit of area.

Points spread their mass with cubic B-splines, an FFT convolves it with the kernel, and the same splines
read back the kernel sum and its gradient. Masses are integers, so their sum has no order to depend on.
"""

import functools
from typing import Any, NamedTuple

import numpy as np

from bigtsne.kernels.compiler import LANES, helper, kernel
from bigtsne.kernels.lanes import (
    claim,
    first,
    gather4,
    load,
    maximum,
    minimum,
    splat,
    store,
    total,
    truncate,
    where,
    widen,
)
from bigtsne.kernels.maths import Array, f4
from bigtsne.kernels.team import Team, ticket
from bigtsne.kernels.update import PIECE

UNIT = 1 << 12  # the weights of one point add up to exactly this on each axis
FEWEST_NODES = 48
MARGIN = 8  # nodes between the largest distance and the place where the kernel wraps round
SIZES = sorted(m << e for m in (16, 18, 20, 24, 25, 27, 30) for e in range(1, 24))  # quick for an FFT


class Grid(NamedTuple):
    x: float  # the position of node (1, 1)
    y: float
    spacing: float
    rows: int
    columns: int


def lay_out(low: Array, high: Array, spacing: float) -> Grid:
    """A grid over the box, finer than `spacing` by halves where the box is small."""
    extent = (high - low).astype(np.float64)
    spacing *= 2.0 ** min(np.floor(np.log2(max(extent.max(), 1e-12) / (FEWEST_NODES * spacing))), 0)
    rows, columns = (int(min(length / spacing, 2**24)) + 5 for length in extent)
    return Grid(float(low[0]), float(low[1]), float(spacing), rows, columns)


@helper
def _locate(values: Any, origin: float, spacing: float, nodes: int) -> Any:
    """The first of the four nodes around each value, and the place between the middle two."""
    place = minimum(maximum((values - origin) * (1 / spacing), 0.0), nodes - 4.0)
    whole = widen(truncate(place))
    return whole, place - whole


@helper
def _weights(t: Any) -> Any:
    s = 1.0 - t
    return s * s * s * (1 / 6), 2 / 3 - t * t * (1.0 - 0.5 * t), 2 / 3 - s * s * (1.0 - 0.5 * s), t * t * t * (1 / 6)


@helper
def _slopes(t: Any) -> Any:
    s = 1.0 - t
    return -0.5 * s * s, t * (1.5 * t - 2.0), s * (2.0 - 1.5 * s), 0.5 * t * t


@helper
def _dot(a: Any, b: Any) -> Any:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2] + a[3] * b[3]


@kernel
def _spread(shared: Any, y: Any, rows: int, grid: Any, mass: Any, scratch: Any) -> None:
    for i in range(len(mass)):
        mass[i] = 0
    while True:
        begin = claim(shared) * PIECE
        if begin >= rows:
            return
        for at in range(begin, min(begin + PIECE, rows), LANES):
            row, s = _locate(load(y, at), grid.x, grid.spacing, grid.rows)
            column, t = _locate(load(y, y.shape[1] + at), grid.y, grid.spacing, grid.columns)
            store(scratch, 8 * LANES, truncate(row))
            store(scratch, 9 * LANES, truncate(column))
            for axis, weights in enumerate((_weights(s), _weights(t))):
                rest = splat(UNIT)
                for a in range(4):
                    whole = widen(truncate(weights[a] * UNIT + 0.5)) if a < 3 else rest
                    store(scratch, (4 * axis + a) * LANES, truncate(whole))
                    rest -= whole
            for j in range(min(LANES, rows - at)):
                node = np.int64(scratch[8, j]) * grid.columns + scratch[9, j]
                across = scratch[4, j], scratch[5, j], scratch[6, j], scratch[7, j]
                for a in range(4):
                    weight = scratch[a, j]
                    for b in range(4):
                        mass[np.uint64(node + a * grid.columns + b)] += weight * across[b]


@kernel
def _add_up(masses: Any, begin: int, out: Any) -> None:
    """Sum the threads' masses for the grid rows from `begin`."""
    for i in range(len(out)):
        row = masses[0, begin + i]
        for other in range(1, len(masses)):
            more = masses[other, begin + i]
            for j in range(len(row)):
                row[j] += more[j]
        for j in range(len(row)):
            out[i, j] = f4(row[j]) * f4(1 / UNIT**2)


@kernel
def _read(shared: Any, y: Any, rows: int, grid: Any, field: Any, force: Any, sums: Any, nodes: Any) -> None:
    stride, scale = y.shape[1], -0.5 / grid.spacing
    while True:
        piece = claim(shared)
        if piece >= len(sums):
            return
        kernel_sum = 0.0
        for at in range(piece * PIECE, min((piece + 1) * PIECE, rows), LANES):
            row, s = _locate(load(y, at), grid.x, grid.spacing, grid.rows)
            column, t = _locate(load(y, stride + at), grid.y, grid.spacing, grid.columns)
            store(nodes, 0, truncate(row))
            store(nodes, LANES, truncate(column))
            for j in range(LANES):
                nodes[j] = nodes[j] * grid.columns + nodes[LANES + j]
            down, across, fall, slope = _weights(s), _weights(t), _slopes(s), _slopes(t)
            value = fx = fy = splat(0.0)
            for a in range(4):
                line = gather4(field, a * grid.columns, nodes, 0)
                middle = _dot(line, across)
                value, fx, fy = value + down[a] * middle, fx + fall[a] * middle, fy + down[a] * _dot(line, slope)
            inside = first(rows - at)
            store(force, at, where(inside, fx * scale, 0.0))
            store(force, stride + at, where(inside, fy * scale, 0.0))
            kernel_sum += total(where(inside, value, 0.0))
        sums[piece] = kernel_sum


def _spectrum(shape: tuple[int, int], spacing: float, dof: float) -> tuple[Array, float]:
    """The transform of the kernel less its least value, with both splines divided out, and that value.

    Without the subtraction, float32 would lose the gradient of a map far smaller than the kernel.
    """
    import scipy.fft

    down, across = (np.arange(size // 2 + 1) for size in shape)
    below_one = np.expm1(-dof * np.log1p((down[:, None] ** 2 + across**2) * (spacing**2 / dof)))
    half = scipy.fft.dctn(below_one - below_one[-1, -1], 1)
    blur = [((2 + np.cos(2 * np.pi * k / size)) / 3) ** 2 for k, size in zip((down, across), shape, strict=True)]
    half = (half / blur[0][:, None] / blur[1]).astype(f4)
    return np.vstack([half, half[-2:0:-1]]), 1 + below_one[-1, -1]


class Mesh:
    def __init__(self, rows: int, dof: float, team: Team) -> None:
        self._rows, self._team = rows, team
        self._spectrum = functools.lru_cache(2)(lambda shape, spacing: _spectrum(shape, spacing, dof))

    def repel(self, y: Array, grid: Grid, force: Array) -> float:
        """Write sum(w u (y_i - y_j)) to `force` and return the sum of w over all pairs."""
        rows, team, nodes = self._rows, self._team, grid.rows * grid.columns
        # A thread's own copy of the grid must not cost more than the points that it spreads.
        masses = np.empty((min(team.size, max(8 * rows // nodes, 1)), grid.rows, grid.columns), np.int64)
        spreading, reading, sums = ticket(), ticket(), np.empty(-(-rows // PIECE))
        team.each(
            lambda i: _spread(spreading, y, rows, grid, masses[i].reshape(-1), np.empty((10, LANES), np.int32)),
            len(masses),
        )
        field, floor = self._convolve(masses, grid)
        team.each(lambda _: _read(reading, y, rows, grid, field.reshape(-1, 1), force, sums, np.empty(2 * LANES, "i4")))
        return float(sums.sum()) + rows * (rows * floor - 1)

    def _convolve(self, masses: Array, grid: Grid) -> tuple[Array, float]:
        """Strips skip the rows that hold only padding. They are whole vectors wide, so any width rounds alike."""
        import scipy.fft

        tall, wide = (next(s for s in SIZES if s >= 2 * (n + MARGIN)) for n in (grid.rows, grid.columns))
        spectrum, floor = self._spectrum((tall, wide), grid.spacing)
        field, waves = np.empty((grid.rows, grid.columns), f4), np.empty((grid.rows, wide // 2 + 1), np.complex64)
        step = max(16, min((1 << 16) // max(tall, wide), grid.rows // self._team.size) // 16 * 16)

        def forward(at: int) -> None:
            _add_up(masses, at, field[at : at + step])
            waves[at : at + step] = scipy.fft.rfft(field[at : at + step], wide, workers=1)

        def multiply(at: int) -> None:
            strip = scipy.fft.fft(waves[:, at : at + step], tall, axis=0, workers=1)
            strip *= spectrum[:, at : at + step]
            waves[:, at : at + step] = scipy.fft.ifft(strip, axis=0, overwrite_x=True, workers=1)[: grid.rows]

        def backward(at: int) -> None:
            field[at : at + step] = scipy.fft.irfft(waves[at : at + step], wide, workers=1)[:, : grid.columns]

        for work, length in ((forward, grid.rows), (multiply, waves.shape[1]), (backward, grid.rows)):
            self._team.map(work, range(0, length, step))
        return field, floor
