"""Partition: rows go to buckets of nearby regions, and each bucket is cut into k-means cells."""

import functools
import math
from typing import Any, NamedTuple

import numpy as np

from bigtsne.kernels.cells import assign, cut_into_cells, kmeans, variances
from bigtsne.kernels.hashes import row_hashes
from bigtsne.kernels.maths import Array, f4
from bigtsne.kernels.nearest import group, nearest
from bigtsne.kernels.team import one_blas_thread
from bigtsne.settings import FLAT_METRICS
from bigtsne.sources.base import stack
from bigtsne.stages.job import Job, Step
from bigtsne.stages.layout import CELL_ROWS
from bigtsne.stages.prepare import RECIPE, SAMPLE, SCALE_FREE_METRICS, leading_axes, prepare_rows, read_recipe, unit
from bigtsne.stages.survey import good_slices
from bigtsne.store.parts import Part, Segmented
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


class Frame(NamedTuple):
    """How prepared rows are stored."""

    origin: Array
    scale: float
    dtype: Any

    def narrow(self, rows: Array) -> Array:
        rows -= self.origin
        with np.errstate(over="ignore"):
            scaled = np.multiply(rows, self.scale, out=np.empty(rows.shape, self.dtype), casting="unsafe")
        return np.clip(scaled, -FARTHEST, FARTHEST, out=scaled)


def read_frame(job: Job) -> Frame:
    regions = job.part(REGIONS)
    return Frame(regions.array("origin"), regions.record()["scale"], regions.array("centres").dtype)


def _precision(sample: Array) -> Any:
    """float32, unless its rounding would show in distances between near rows, as in two groups very far apart."""
    rounded, some = sample.astype(f4), slice(None, None, max(len(sample) // 128, 1))
    near = nearest(rounded[some], rounded, min(8, len(sample))).ids
    apart = np.linalg.norm(sample[near] - sample[some, None], axis=2).max(1)
    blurred = np.linalg.norm(sample[some] - rounded[some], axis=1) > apart / 3000
    return np.float64 if (blurred & (apart > 0)).sum() >= 2 else f4


def principal_axes(sample: Array) -> Array:
    """By subspace iteration. The farthest rows are left out."""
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
    sample, buckets = Frame(origin, scale, np.float64).narrow(sample), job.layout.buckets
    sample = sample.astype(_precision(sample) if job.settings.metric in FLAT_METRICS else f4)
    centres = kmeans(sample, 1 if buckets == 1 else REGIONS_PER_BUCKET * buckets)
    # Each region gets a stretch of the buckets in proportion to its rows.
    bounds = np.cumsum([0, *np.bincount(assign(sample, centres), minlength=len(centres))]) * (buckets / len(sample))
    job.part(REGIONS).commit(
        {"scale": scale}, origin=origin, centres=centres, bounds=bounds, axes=principal_axes(sample)
    )


def _shuffle(job: Job, block: int) -> None:
    regions, buckets, recipe, frame = job.part(REGIONS), job.layout.buckets, read_recipe(job), read_frame(job)
    centres, bounds, slices = regions.array("centres"), regions.array("bounds"), []
    for ids, given in good_slices(job, block):
        rows, real = prepare_rows(job.layout, recipe, given)
        slices.append((ids, row_hashes(given), frame.narrow(rows), real))
    ids, hashes, rows = (np.concatenate([piece[at] for piece in slices]) for at in range(3))
    real = stack([piece[3] for piece in slices]) if job.layout.stand_in else None
    del slices
    region = assign(rows, centres) if len(rows) else ids
    # A region too large for one bucket, such as a heap of copies, is dealt out over its stretch.
    stretch = np.diff(bounds)[region]
    place = bounds[region] + stretch * np.where(stretch > 1, np.random.default_rng(block).random(len(ids)), 0.5)
    members = group(np.minimum(place.astype(np.int32), buckets - 1), buckets)
    offsets = np.append(members.begin, len(rows))
    columns = {"rows": rows, "ids": ids, "hashes": hashes}
    arrays = {name: Segmented(array[members.askers], offsets) for name, array in columns.items()}
    job.part(SHUFFLED, block).commit(
        None, **arrays, **({} if real is None else pack(real[members.askers] * frame.scale, offsets))
    )


def _gather(job: Job, bucket: int, name: str, dtype: Any, *shape: int) -> Array:
    parts = job.parts(SHUFFLED)
    index = [part.segment_index(name)[bucket : bucket + 1].copy() for part in parts]
    ends = np.cumsum([0, *(one[0, 1] - one[0, 0] for one in index)])
    out = np.empty((ends[-1], *shape), dtype)
    for part, one, begin, end in zip(parts, index, ends, ends[1:], strict=False):
        part.segments(name, one, out[begin:end])
    return out


def commit_cells(part: Part, rows: Array, real: Any, **columns: Array) -> None:
    """Cut rows into cells and store them, with the sparse rows that they stand in for and other values of each."""
    nothing = np.zeros(0, np.int32)
    order, sizes, centres = cut_into_cells(rows, CELL_ROWS) if len(rows) else (nothing, nothing, rows)
    rows, offsets = rows[order], np.cumsum([0, *sizes])
    about: dict[str, Any] = {"centres": centres, "variances": variances(rows, sizes, centres)}
    about |= {name: values[order] for name, values in columns.items()}
    part.commit(None, rows=Segmented(rows, offsets), **about, **({} if real is None else pack(real[order], offsets)))


def _cut(job: Job, bucket: int) -> None:
    gather = functools.partial(_gather, job, bucket)
    real = unpack(gather, job.layout.input_width) if job.layout.stand_in else None
    columns = {"ids": gather("ids", np.int32), "hashes": gather("hashes", np.uint64)}
    job.check()
    commit_cells(job.part(ROWS, bucket), gather("rows", read_frame(job).dtype, job.layout.width), real, **columns)


def commit_catalogue(part: Part, buckets: list[Part]) -> None:
    """One table of all cells, so that a task need not open every bucket."""
    index = [bucket.segment_index("rows") for bucket in buckets]
    part.commit(
        centres=np.concatenate([bucket.array("centres") for bucket in buckets]),
        variances=np.concatenate([bucket.array("variances") for bucket in buckets]),
        segments=np.concatenate(index),
        firsts=np.cumsum([0, *map(len, index)]),
    )


def _catalogue(job: Job, _: int) -> None:
    commit_catalogue(job.part(CELLS), job.parts(ROWS))


REGIONS = Step("partition", "regions", _regions, needs=(*RECIPE, SAMPLE), frees=(SAMPLE,))
SHUFFLED = Step("partition", "shuffled", _shuffle, lambda layout: layout.blocks, (*RECIPE, REGIONS))
ROWS = Step("partition", "rows", _cut, lambda layout: layout.buckets, (REGIONS, SHUFFLED), frees=(SHUFFLED,))
CELLS = Step("partition", "cells", _catalogue, needs=(ROWS,))
