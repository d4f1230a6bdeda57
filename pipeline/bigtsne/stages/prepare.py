"""Ingest: arcsinh, standardising and PCA, from sums over blocks, and a sample of the prepared rows."""

import math
from typing import Any, NamedTuple

import numpy as np

from bigtsne.kernels.sparse import add_transposed_times, times
from bigtsne.kernels.team import one_blas_thread
from bigtsne.settings import FLAT_METRICS
from bigtsne.sources.base import Array
from bigtsne.stages.job import Job, Step, settings_named
from bigtsne.stages.layout import PCA_PASSES, Layout
from bigtsne.stages.survey import SURVEY, good_slices

SCALE_FREE_METRICS = (*FLAT_METRICS, "manhattan", "chebyshev", "canberra", "braycurtis", "correlation")
ROUNDING = 2e-15  # a column that varies less than this share of its mean is constant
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


def _scaled(layout: Layout, recipe: Recipe, rows: Any) -> Any:
    """Sparse rows, prepared as far as they can stay sparse: not centred."""
    rows = rows.astype(np.float64)
    rows.data = apply(layout, Recipe(recipe.unit), rows.data)
    if recipe.weights is not None:
        rows.data *= recipe.weights[rows.indices]
    if layout.stand_in and layout.settings.metric == "cosine" and rows.nnz:
        lengths = np.diff(rows.indptr)  # none is zero, since such rows are bad
        rows.data /= np.maximum.reduceat(np.abs(rows.data), rows.indptr[:-1]).repeat(lengths)
        rows.data /= np.sqrt(np.add.reduceat(rows.data**2, rows.indptr[:-1])).repeat(lengths)
    return rows


def _centre(layout: Layout, recipe: Recipe) -> Array:
    """What `_scaled` rows still need subtracted. A stand-in does without."""
    if layout.stand_in or recipe.mean is None:
        return np.zeros(layout.input_width)
    return recipe.mean if recipe.weights is None else recipe.mean * recipe.weights


def apply(layout: Layout, recipe: Recipe, rows: Array) -> Array:
    rows = np.arcsinh(rows / np.float64(layout.settings.arcsinh)) if layout.settings.arcsinh else rows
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
    part, passes = job.part(SCALES), job.layout.pca_passes
    mean = part.array("mean") if _centred(job.layout) else None
    weights = part.array("weights") if job.settings.standardize else None
    return Recipe(unit(job), mean, weights, job.part(AXES[passes - 1]).array("axes") if passes and with_axes else None)


def prepare_rows(layout: Layout, recipe: Recipe, rows: Any) -> tuple[Array, Any]:
    """(float64 rows that are ready for the metric, the sparse rows that these stand in for or None)."""
    metric, scaled = layout.settings.metric, None
    if layout.sparse and recipe.axes is not None:
        scaled = _scaled(layout, recipe, rows)
        rows = times(scaled, recipe.axes) - np.einsum("i,ij->j", _centre(layout, recipe), recipe.axes)
    else:
        rows = apply(layout, recipe, rows)
    if metric == "correlation" and not layout.stand_in:  # the metric ignores this, but the cells would not
        rows -= rows.mean(1, keepdims=True)
    if metric in ("cosine", "correlation"):
        rows /= np.maximum(np.abs(rows).max(1, keepdims=True), 1e-320)
        rows /= np.maximum(np.sqrt(np.einsum("ij,ij->i", rows, rows)), 1)[:, None]
    return rows, scaled if layout.stand_in else None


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


def _dense_moments(rows: Array) -> Moments:
    first = rows[0].copy()  # measured from a real row, a constant column has exactly no spread
    rows -= first
    mean, reach = rows.mean(0), np.maximum(np.maximum(rows.max(0), -rows.min(0)), 1e-300)
    rows -= mean
    rows /= reach
    return Moments(len(rows), first + mean, np.sqrt(np.einsum("ij,ij->j", rows, rows)) * reach)


def _sparse_moments(values: Array, columns: Array, rows: int, width: int) -> Moments:
    mean = np.bincount(columns, values, width) / rows
    zeros = rows - np.bincount(columns, minlength=width)
    return Moments(rows, mean, np.sqrt(np.bincount(columns, (values - mean[columns]) ** 2, width) + zeros * mean**2))


def _moments(job: Job, block: int) -> None:
    total, recipe = _no_moments(job), Recipe(unit(job))
    for ids, rows in good_slices(job, block):
        if len(ids) and job.layout.sparse:
            total = total.join(
                _sparse_moments(apply(job.layout, recipe, rows.data), rows.indices, len(ids), rows.shape[1])
            )
        elif len(ids):
            total = total.join(_dense_moments(apply(job.layout, recipe, rows)))
    job.part(MOMENTS, block).commit({"rows": total.rows}, mean=total.mean, root=total.root)


def _scales(job: Job, _: int) -> None:
    total = _no_moments(job)
    for part in job.parts(MOMENTS):
        total = total.join(Moments(part.record()["rows"], part.array("mean"), part.array("root")))
    job.part(SCALES).commit(
        mean=total.mean,
        weights=math.sqrt(total.rows)
        / np.where(total.root > ROUNDING * np.abs(total.mean) * math.sqrt(total.rows), total.root, np.inf),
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


def _reduction(job: Job) -> Any:
    settings = job.settings
    return settings.arcsinh, settings.standardize, settings.pca, settings.metric if job.layout.stand_in else None


def _pca_pass(turn: int, before: tuple[Step, ...]) -> Step:
    def multiply(job: Job, block: int) -> None:
        recipe, basis, width = read_recipe(job, with_axes=False), _basis(job, turn), job.layout.input_width
        total = np.zeros((width, width if basis is None else basis.shape[1]))
        with one_blas_thread():
            for _, rows in good_slices(job, block):
                if job.layout.sparse and basis is not None:
                    rows, centre = _scaled(job.layout, recipe, rows), _centre(job.layout, recipe)
                    projected = times(rows, basis) - centre @ basis
                    add_transposed_times(rows, projected, total)
                    total -= np.outer(centre, projected.sum(0))
                else:
                    rows = apply(job.layout, recipe, rows)
                    total += rows.T @ (rows if basis is None else rows @ basis)
        job.part(products, block).commit(product=total)

    def reduce(job: Job, _: int) -> None:
        product = np.asarray(sum(part.array("product") for part in job.parts(products)))
        with one_blas_thread():
            last = turn == job.layout.pca_passes - 1
            axes = leading_axes(product, _basis(job, turn), job.layout.width) if last else np.linalg.qr(product)[0]
        job.part(step).commit(axes=axes)

    needs, depends = (SURVEY, SCALES, *before), _reduction
    products = Step("ingest", f"products{turn}", multiply, lambda layout: layout.blocks, needs, depends=depends)
    step = Step(
        "ingest", f"axes{turn}", reduce, lambda layout: turn < layout.pca_passes, (products, *before), frees=(products,)
    )
    return step


def _sample(job: Job, block: int) -> None:
    recipe, rng, share = read_recipe(job), np.random.default_rng(block), job.layout.sample_rows / job.layout.rows
    chosen = (rows[rng.random(len(ids)) < share] for ids, rows in good_slices(job, block))
    job.part(SAMPLE, block).commit(rows=np.concatenate([prepare_rows(job.layout, recipe, rows)[0] for rows in chosen]))


MOMENTS = Step(
    "ingest", "moments", _moments, lambda layout: layout.blocks, (SURVEY,), depends=lambda job: job.settings.arcsinh
)
SCALES = Step("ingest", "scales", _scales, _centred, (MOMENTS,), frees=(MOMENTS,))
AXES: list[Step] = []
for _turn in range(PCA_PASSES):
    AXES.append(_pca_pass(_turn, tuple(AXES[-1:])))
RECIPE = (SURVEY, SCALES, *AXES)
SAMPLE = Step("ingest", "sample", _sample, lambda layout: layout.blocks, RECIPE, depends=settings_named("metric"))
