"""Partition: rows go to buckets of nearby regions, and each bucket is cut into k-means cells."""

import math
from typing import Any

import numpy as np

from bigtsne.kernels.cells import assign, cut_into_cells, kmeans, variances
from bigtsne.kernels.maths import Array, f4
from bigtsne.kernels.nearest import group, nearest
from bigtsne.kernels.team import one_blas_thread
from bigtsne.settings import FLAT_METRICS
from bigtsne.sources.base import stack
from bigtsne.stages.job import Job, Step
from bigtsne.stages.layout import CELL_ROWS
from bigtsne.stages.prepare import RECIPE, SAMPLE, SCALE_FREE_METRICS, leading_axes, prepared, unit
from bigtsne.store.parts import Segmented
from bigtsne.store.sparse import pack, unpack

REGIONS_PER_BUCKET = 8
FARTHEST = 2.0**50  # from the origin, in typical spreads: squared distances then stay within float32
START_AXES = 8


def _frame(job: Job, sample: Array) -> tuple[Array, float]:
    """An origin among the rows and a power of two for their spread, so that float32 loses the least."""
    metric, some = job.settings.metric, sample[:: max(len(sample) // 1024, 1)]
    origin = np.median(some, axis=0) if metric in (*FLAT_METRICS, "manhattan", "chebyshev") else np.zeros(some.shape[1])
    if metric not in SCALE_FREE_METRICS:
        return origin, 1.0 if job.settings.standardize else 1 / unit(job)
    spreads = np.abs(some - origin).max(1)
    typical = np.median(spreads[spreads > 0]) if spreads.any() else 1
    return origin, math.ldexp(1, min(-math.frexp(typical)[1], 1023))


def _narrow(rows: Array, origin: Array, scale: float, dtype: Any) -> Array:
    rows -= origin
    with np.errstate(over="ignore"):
        return np.clip(np.multiply(rows, scale, out=np.empty(rows.shape, dtype), casting="unsafe"), -FARTHEST, FARTHEST)


def _precision(sample: Array) -> Any:
    """float32, unless its rounding would show in distances between near rows, as in two groups very far apart."""
    rounded, some = sample.astype(f4), slice(None, None, max(len(sample) // 128, 1))
    near = nearest(rounded[some], rounded, min(8, len(sample))).ids
    apart = np.linalg.norm(sample[near] - sample[some, None], axis=2).max(1)
    blurred = np.linalg.norm(sample[some] - rounded[some], axis=1) > apart / 3000
    return np.float64 if (blurred & (apart > 0)).sum() >= 2 else f4


def _start_axes(sample: Array) -> Array:
    """The main axes of the sample, by subspace iteration. The farthest rows are left out."""
    reach = np.abs(sample).max(1)
    rows = sample[reach <= 8 * np.quantile(reach, 0.99)][:: max(sample.size >> 21, 1)].astype(np.float64)
    rows -= rows.mean(0)
    with one_blas_thread():
        if rows.shape[1] <= 128:
            return leading_axes(rows.T @ rows, None, START_AXES)
        basis = np.random.default_rng(0).standard_normal((rows.shape[1], 2 * START_AXES))
        for _ in range(6):
            basis = np.linalg.qr(rows.T @ (rows @ basis))[0]
        return leading_axes(rows.T @ (rows @ basis), basis, START_AXES)


def _regions(job: Job, _: int) -> None:
    sample = np.concatenate([part.array("rows") for part in job.parts(SAMPLE)])
    origin, scale = _frame(job, sample)
    sample, buckets = _narrow(sample, origin, scale, np.float64), job.layout.buckets
    sample = sample.astype(_precision(sample) if job.settings.metric in FLAT_METRICS else f4)
    centres = kmeans(sample, 1 if buckets == 1 else REGIONS_PER_BUCKET * buckets)
    # Each region gets a stretch of the buckets in proportion to its rows.
    bounds = np.cumsum([0, *np.bincount(assign(sample, centres), minlength=len(centres))]) * (buckets / len(sample))
    job.part(REGIONS).commit({"scale": scale}, origin=origin, centres=centres, bounds=bounds, axes=_start_axes(sample))


def _shuffle(job: Job, block: int) -> None:
    regions, buckets = job.part(REGIONS), job.layout.buckets
    origin, scale, bounds = regions.array("origin"), regions.record()["scale"], regions.array("bounds")
    centres = regions.array("centres")
    slices = [(ids, _narrow(rows, origin, scale, centres.dtype), real) for ids, rows, real in prepared(job, block)]
    ids, rows = (np.concatenate([piece[at] for piece in slices]) for at in (0, 1))
    real = stack([piece[2] for piece in slices]) if job.layout.stand_in else None
    del slices
    region = assign(rows, centres) if len(rows) else ids
    # A region too large for one bucket, such as a heap of copies, is dealt out over its stretch.
    stretch = np.diff(bounds)[region]
    place = bounds[region] + stretch * np.where(stretch > 1, np.random.default_rng(block).random(len(ids)), 0.5)
    members = group(np.minimum(place.astype(np.int32), buckets - 1), buckets)
    offsets = np.append(members.begin, len(rows))
    arrays = {name: Segmented(array[members.askers], offsets) for name, array in {"rows": rows, "ids": ids}.items()}
    job.part(SHUFFLED, block).commit(
        None, **arrays, **({} if real is None else pack(real[members.askers] * scale, offsets))
    )


def _gather(job: Job, bucket: int, name: str, dtype: Any, *shape: int) -> Array:
    parts = job.parts(SHUFFLED)
    index = [part.segment_index(name)[bucket : bucket + 1].copy() for part in parts]
    ends = np.cumsum([0, *(one[0, 1] - one[0, 0] for one in index)])
    out = np.empty((ends[-1], *shape), dtype)
    for part, one, begin, end in zip(parts, index, ends, ends[1:], strict=False):
        part.segments(name, one, out[begin:end])
    return out


def _cut(job: Job, bucket: int) -> None:
    rows = _gather(job, bucket, "rows", job.part(REGIONS).array("centres").dtype, job.layout.width)
    ids = _gather(job, bucket, "ids", np.int32)
    job.check()
    order, sizes, centres = cut_into_cells(rows, CELL_ROWS) if len(rows) else (ids, ids, rows)
    rows, offsets = rows[order], np.cumsum([0, *sizes])
    about: dict[str, Any] = {"centres": centres, "variances": variances(rows, sizes, centres)}
    if job.layout.stand_in:
        real = unpack(lambda name, dtype: _gather(job, bucket, name, dtype), job.layout.input_width)
        about |= pack(real[order], offsets)
    job.part(ROWS, bucket).commit(None, rows=Segmented(rows, offsets), ids=ids[order], **about)


def _catalogue(job: Job, _: int) -> None:
    """One table of all cells, so that a task need not open every bucket."""
    parts = job.parts(ROWS)
    index = [part.segment_index("rows") for part in parts]
    job.part(CELLS).commit(
        centres=np.concatenate([part.array("centres") for part in parts]),
        variances=np.concatenate([part.array("variances") for part in parts]),
        segments=np.concatenate(index),
        firsts=np.cumsum([0, *map(len, index)]),
    )


REGIONS = Step("partition", "regions", _regions, needs=(*RECIPE, SAMPLE), frees=(SAMPLE,))
SHUFFLED = Step("partition", "shuffled", _shuffle, lambda layout: layout.blocks, (*RECIPE, REGIONS))
ROWS = Step("partition", "rows", _cut, lambda layout: layout.buckets, (REGIONS, SHUFFLED), frees=(SHUFFLED,))
CELLS = Step("partition", "cells", _catalogue, needs=(ROWS,))
