"""Where a descent begins."""

import warnings

import numpy as np

from bigtsne.descent.edges import Edges
from bigtsne.descent.schedule import ALL
from bigtsne.kernels.attraction import multiply
from bigtsne.kernels.graph import Graph
from bigtsne.kernels.maths import Array, f4
from bigtsne.kernels.team import one_blas_thread

SPREAD = 1e-4
JITTER = 0.02  # of the spread: enough for each seed to give its own map, and to part copies


def settle(points: Array, rng: np.random.Generator) -> Array:
    """Shrink a layout to the usual spread, which outliers do not set, and shake it a little."""
    sample = points[:: max(len(points) // 8192, 1)].astype(np.float64)
    centre = np.median(sample, axis=0)
    spread = np.quantile(np.abs(sample[:, 0] - centre[0]), 0.68) or sample.std() or 1
    points = np.clip((points - centre.astype(f4)) / f4(spread), -10, 10).astype(f4, copy=False)
    return (points + rng.standard_normal(points.shape, f4) * f4(JITTER)) * f4(SPREAD)


def spectral(guess: Array, mass: Array, edges: Edges) -> Array:
    """The leading eigenvectors of the random walk on P after the constant one, refined from `guess`."""
    from scipy.sparse.linalg import lobpcg

    mass = np.maximum(mass, 1e-6)
    root = np.sqrt(mass, dtype=np.float64)[:, None]
    steady = root / np.sqrt(mass.sum(dtype=np.float64))

    def walk(vectors: Array) -> Array:
        vectors = np.asarray(vectors, np.float64).reshape(len(root), -1)
        scaled, out = np.ascontiguousarray(vectors / root), np.empty(vectors.shape)

        def rows(graph: Graph, base: int) -> None:
            multiply(graph, scaled, out[base : base + len(graph.offsets) - 1])

        edges.each(rows)
        return out / root - 2 * steady * (steady.T @ vectors)

    edges.use(ALL)
    with one_blas_thread(), warnings.catch_warnings(action="ignore"):  # a start need not have converged
        values, vectors = lobpcg(walk, guess / SPREAD * root, tol=1e-4, maxiter=100)[:2]
    return vectors[:, np.argsort(-values)] / root
