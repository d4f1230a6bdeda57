"""Ingest: arcsinh, standardising and PCA, from sums over blocks, and a sample of the prepared rows."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from bigtsne.kernels.team import one_blas_thread
from bigtsne.settings import FLAT_METRICS
from bigtsne.sources.base import Array
from bigtsne.stages.job import Job, Step, settings_named
from bigtsne.stages.layout import PCA_PASSES, Layout
from bigtsne.stages.survey import SURVEY, good_slices

SCALE_FREE_METRICS = (*FLAT_METRICS, "manhattan", "chebyshev", "canberra", "braycurtis", "correlation")
OVERSAMPLING = 30  # spare directions of the randomised PCA


class Recipe(NamedTuple):
    """Prepared rows are ((arcsinh(x / cofactor) * unit - mean) * weights) @ axes, without the parts that are None."""

    unit: float  # a power of two that brings any input within 1, so that no square overflows
    mean: Array | None = None
    weights: Array | None = None
    axes: Array | None = None


def unit(job: Job) -> float:
    settings, largest = job.settings, job.part(SURVEY).record()["largest"]
    if settings.metric not in SCALE_FREE_METRICS and not (settings.standardize or settings.pca):
        return 1.0
    return math.ldexp(
        1, min(-math.frexp(math.asinh(largest / settings.arcsinh) if settings.arcsinh else largest)[1], 1023)
    )


def apply(job: Job, recipe: Recipe, rows: Array) -> Array:
    rows = np.arcsinh(rows / np.float64(job.settings.arcsinh)) if job.settings.arcsinh else rows
    rows = rows * np.float64(recipe.unit)
    if recipe.mean is not None:
        rows -= recipe.mean
    if recipe.weights is not None:
        rows *= recipe.weights
    if recipe.axes is not None:
        with one_blas_thread():
            rows = rows @ recipe.axes
    return rows


def _centred(layout: Layout) -> bool:
    return bool(layout.settings.standardize or layout.settings.pca)


def read_recipe(job: Job, with_axes: bool = True) -> Recipe:
    if not _centred(job.layout):
        return Recipe(unit(job))
    part, passes = job.part(SCALES), job.layout.pca_passes
    weights = part.array("weights") if job.settings.standardize else None
    axes = job.part(AXES[passes - 1]).array("axes") if passes and with_axes else None
    return Recipe(unit(job), part.array("mean"), weights, axes)


def prepared(job: Job, block: int, keep: float = 1) -> Iterator[tuple[Array, Array]]:
    """(input row numbers, float64 rows) of a block, or of a fixed random share of it, ready for the metric."""
    recipe, metric, rng = read_recipe(job), job.settings.metric, np.random.default_rng(block)
    for ids, rows in good_slices(job, block):
        chosen = rng.random(len(ids)) < keep if keep < 1 else slice(None)
        rows = apply(job, recipe, rows[chosen])
        if metric == "correlation":  # the metric ignores this, but the Euclidean cells would not
            rows -= rows.mean(1, keepdims=True)
        if metric in ("cosine", "correlation"):
            rows /= np.maximum(np.abs(rows).max(1, keepdims=True), 1e-320)
            rows /= np.maximum(np.sqrt(np.einsum("ij,ij->i", rows, rows)), 1)[:, None]
        yield ids[chosen], rows


class Moments(NamedTuple):
    rows: int
    mean: Array
    root: Array  # of the summed squared deviations: the square itself can underflow in a column of tiny values

    def join(self, other: "Moments") -> "Moments":
        rows, gap = self.rows + other.rows, other.mean - self.mean
        share = other.rows / max(rows, 1)
        root = np.hypot(np.hypot(self.root, other.root), gap * math.sqrt(self.rows * share))
        return Moments(rows, self.mean + gap * share, root)


def _no_moments(job: Job) -> Moments:
    return Moments(0, *np.zeros((2, job.layout.input_width)))


def _moments(job: Job, block: int) -> None:
    total, recipe = _no_moments(job), Recipe(unit(job))
    for _, rows in good_slices(job, block):
        if len(rows):
            rows = apply(job, recipe, rows)
            first = rows[0].copy()  # measured from a real row, a constant column has exactly no spread
            rows -= first
            mean, reach = rows.mean(0), np.maximum(np.maximum(rows.max(0), -rows.min(0)), 1e-300)
            rows -= mean
            rows /= reach
            total = total.join(Moments(len(rows), first + mean, np.sqrt(np.einsum("ij,ij->j", rows, rows)) * reach))
    job.part(MOMENTS, block).commit({"rows": total.rows}, mean=total.mean, root=total.root)


def _scales(job: Job, _: int) -> None:
    total = _no_moments(job)
    for part in job.parts(MOMENTS):
        total = total.join(Moments(part.record()["rows"], part.array("mean"), part.array("root")))
    job.part(SCALES).commit(
        mean=total.mean, weights=math.sqrt(total.rows) / np.where(total.root > 0, total.root, np.inf)
    )


def _basis(job: Job, turn: int) -> Array | None:
    """What pass `turn` multiplies the covariance by. None is the identity."""
    layout = job.layout
    if turn:
        return job.part(AXES[turn - 1]).array("axes")
    shape = layout.input_width, min(layout.width + OVERSAMPLING, layout.input_width)
    return None if layout.pca_passes == 1 else np.random.default_rng(0).standard_normal(shape)


def leading_axes(product: Array, basis: Array | None, count: int) -> Array:
    """The top eigenvectors of a covariance C, from C @ basis for an orthonormal basis, with fixed signs."""
    vectors = np.linalg.eigh(product if basis is None else basis.T @ product)[1][:, ::-1][:, :count]
    axes = vectors if basis is None else basis @ vectors
    return axes * np.sign(axes[np.abs(axes).argmax(0), np.arange(axes.shape[1])])


def _pca_pass(turn: int, before: tuple[Step, ...]) -> Step:
    def multiply(job: Job, block: int) -> None:
        recipe, basis, width = read_recipe(job, with_axes=False), _basis(job, turn), job.layout.input_width
        total = np.zeros((width, width if basis is None else basis.shape[1]))
        with one_blas_thread():
            for _, rows in good_slices(job, block):
                rows = apply(job, recipe, rows)
                total += rows.T @ (rows if basis is None else rows @ basis)
        job.part(products, block).commit(product=total)

    def reduce(job: Job, _: int) -> None:
        product = np.asarray(sum(part.array("product") for part in job.parts(products)))
        with one_blas_thread():
            last = turn == job.layout.pca_passes - 1
            axes = leading_axes(product, _basis(job, turn), job.layout.width) if last else np.linalg.qr(product)[0]
        job.part(step).commit(axes=axes)

    needs, depends = (SURVEY, SCALES, *before), settings_named("standardize", "pca")
    products = Step("ingest", f"products{turn}", multiply, lambda layout: layout.blocks, needs, depends=depends)
    step = Step(
        "ingest", f"axes{turn}", reduce, lambda layout: turn < layout.pca_passes, (products, *before), frees=(products,)
    )
    return step


def _sample(job: Job, block: int) -> None:
    rows = [rows for _, rows in prepared(job, block, job.layout.sample_rows / job.layout.rows)]
    job.part(SAMPLE, block).commit(rows=np.concatenate(rows))


MOMENTS = Step(
    "ingest", "moments", _moments, lambda layout: layout.blocks, (SURVEY,), depends=lambda job: job.settings.arcsinh
)
SCALES = Step("ingest", "scales", _scales, _centred, (MOMENTS,), frees=(MOMENTS,))
AXES: list[Step] = []
for _turn in range(PCA_PASSES):
    AXES.append(_pca_pass(_turn, tuple(AXES[-1:])))
RECIPE = (SURVEY, SCALES, *AXES)
SAMPLE = Step("ingest", "sample", _sample, lambda layout: layout.blocks, RECIPE, depends=settings_named("metric"))
