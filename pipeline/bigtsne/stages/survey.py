"""Ingest, first pass: check every value and fingerprint the input. It is the one pass that every call repeats."""

import dataclasses
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import xxhash

from bigtsne.errors import BigTSNEError, InputError
from bigtsne.sources.base import Array
from bigtsne.stages.job import Job, Step, fingerprint
from bigtsne.store.arrays import raw

NON_NEGATIVE_METRICS = ("hellinger", "jensen_shannon", "symmetric_kl", "wasserstein_1d")


class Sighting(NamedTuple):
    """What one block holds."""

    digest: str
    rows: int  # good ones
    largest: float
    only_row: str | None  # the hash of the block's one distinct good row, if it has no other


def _slices(job: Job, block: int, digest: Any) -> Iterator[tuple[int, Array]]:
    for start, stop in job.layout.slices(block):
        job.check()
        rows = job.source.slice(start, stop)
        # The narrowest float that holds the type; the hash then ignores byte order and memory order.
        rows = np.ascontiguousarray(rows, np.float32 if np.can_cast(rows.dtype, np.float32) else np.float64)
        digest.update(raw(rows).data)
        yield start, rows


def _good_rows(job: Job, rows: Array, start: int) -> Array:
    settings = job.settings
    as_given = not (settings.pca or settings.standardize)
    bad = ~np.isfinite(rows)
    if as_given and settings.metric in NON_NEGATIVE_METRICS:
        bad |= rows < 0
    good: Any = ~bad.any(1) if bad.any() else np.ones(len(rows), bool)
    if as_given and settings.metric in ("cosine", *NON_NEGATIVE_METRICS):
        good &= rows.any(1)
    if settings.bad_rows == "fail" and not good.all():
        row = int(good.argmin())
        column = int(bad[row].argmax())
        value = rows[row, column]
        what = "NaN" if np.isnan(value) else "infinite" if np.isinf(value) else f"negative, under {settings.metric}"
        fault = f", column {job.source.column_name(column)} is {what}"
        fault = fault if bad[row].any() else f" is all zeros, which has no {settings.metric} distance"
        raise InputError(f"{job.source.name}: row {start + row}{fault}; fix it or pass --bad-rows skip")
    return good


def sight(job: Job, block: int) -> Sighting:
    digest, count, largest, distinct = xxhash.xxh3_128(), 0, 0.0, set[bytes]()
    for start, rows in _slices(job, block, digest):
        good = _good_rows(job, rows, start)
        rows = rows if good.all() else rows[good]
        if len(rows):
            count, largest = count + len(rows), max(largest, float(rows.max()), -float(rows.min()))
            if len(distinct) < 2:
                distinct |= {(rows[i] + 0.0).tobytes() for i in (0, (rows != rows[0]).any(1).argmax())}
    only_row = xxhash.xxh3_128_hexdigest(distinct.pop()) if len(distinct) == 1 else None
    return Sighting(digest.hexdigest(), count, largest, only_row)


def summarise(job: Job, sightings: list[Sighting]) -> tuple[Job, dict[str, Any]]:
    """The job with its input known, and the survey's record."""
    layout = dataclasses.replace(job.layout, rows=sum(sighting.rows for sighting in sightings)).check()
    distinct = {sighting.only_row for sighting in sightings if sighting.rows}
    if len(distinct) == 1 and None not in distinct:
        raise InputError(f"all rows of {job.source.name} are identical, so there is nothing to map")
    record = {"blocks": [sighting.digest for sighting in sightings], "largest": max(s.largest for s in sightings)}
    digest = fingerprint(layout.input_rows, layout.input_width, record["blocks"])
    return job.but(layout=layout, digests={**job.digests, "input": digest}), record


def good_slices(job: Job, block: int) -> Iterator[tuple[Array, Array]]:
    """(input row numbers, rows) without the skipped ones. Read to the end, it notices an input that changed."""
    digest = xxhash.xxh3_128()
    for start, rows in _slices(job, block, digest):
        ids = np.arange(start, start + len(rows), dtype=np.int32)
        good = _good_rows(job, rows, start) if job.layout.rows < job.layout.input_rows else slice(None)
        yield ids[good], rows[good]
    if digest.hexdigest() != job.part(SURVEY).record()["blocks"][block]:
        raise InputError(f"{job.source.name} changed while the run was reading it; repeat the command with --force")


def _written_by_the_driver(job: Job, part: int) -> None:
    raise BigTSNEError("the run's store lost what was just written to it; repeat the command")


SURVEY = Step("ingest", "survey", _written_by_the_driver, depends=lambda job: (job.digests["input"], job.layout.rows))
