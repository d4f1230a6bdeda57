"""Ingest, first pass: check every value and fingerprint the input. It is the one pass that every call repeats."""

import dataclasses
import functools
from collections import deque
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import xxhash

from bigtsne.errors import BigTSNEError, InputError
from bigtsne.settings import Settings
from bigtsne.sources.base import Array, Source
from bigtsne.stages.job import Job, Step, fingerprint
from bigtsne.stages.layout import Layout
from bigtsne.stages.supplied import Links, clean, join
from bigtsne.store.arrays import raw
from bigtsne.store.objects import Bucket

NON_NEGATIVE_METRICS = ("hellinger", "jensen_shannon", "symmetric_kl", "wasserstein_1d")


class Sighting(NamedTuple):
    """What one block holds."""

    digest: str = ""
    rows: int = 0  # good ones
    largest: float = 0.0
    distinct: frozenset[str] = frozenset()  # hashes of good rows: two are enough
    values: int = 0
    longest: int = 0  # the most values in a row
    total: float = 0.0  # of a supplied matrix, over the number of rows
    dropped: int = 0  # entries of a supplied matrix

    def join(self, other: "Sighting") -> "Sighting":
        sums = {name: getattr(self, name) + getattr(other, name) for name in ("rows", "values", "total", "dropped")}
        most = {name: max(getattr(self, name), getattr(other, name)) for name in ("largest", "longest")}
        return Sighting(distinct=frozenset(sorted(self.distinct | other.distinct)[:2]), **sums, **most)


def plain_rows(layout: Layout, rows: Any) -> Any:
    """In one form whatever the format: dense or CSR as the layout says, of float32 or else float64."""
    kind = np.float32 if np.can_cast(rows.dtype, np.float32) else np.float64
    if not layout.sparse and (isinstance(rows, np.ndarray) or not layout.supplied):  # no entry is not a distance of 0
        return np.ascontiguousarray(rows if isinstance(rows, np.ndarray) else rows.toarray(), kind)
    if isinstance(rows, np.ndarray):
        import scipy.sparse

        return rows.astype(kind) if layout.supplied else scipy.sparse.csr_array(rows.astype(kind))
    rows.data = rows.data.astype(kind, copy=False)
    if not layout.supplied:
        rows.sum_duplicates()
        rows.eliminate_zeros()
    return rows


def _slices(job: Job, block: int, digest: Any) -> Iterator[tuple[int, Any]]:
    """The hash sees only the numbers."""
    for start, stop in job.layout.slices(block):
        job.check()
        rows = plain_rows(job.layout, job.source.slice(start, stop))
        sparse = job.layout.sparse
        for array in (
            (rows.indptr.astype(np.int64), rows.indices.astype("i4", copy=False), rows.data) if sparse else [rows]
        ):
            digest.update(raw(array).data)
        yield start, rows


def _faults(values: Array, settings: Settings) -> Array:
    as_given = not (settings.pca or settings.standardize)
    return (
        ~np.isfinite(values) | (values < 0)
        if as_given and settings.metric in NON_NEGATIVE_METRICS
        else ~np.isfinite(values)
    )


def good_rows(job: Job, rows: Any, start: int) -> Array:
    settings, sparse, good = job.settings, job.layout.sparse, np.ones(rows.shape[0], bool)
    if (bad := _faults(rows.data if sparse else rows, settings)).any():
        good[np.searchsorted(rows.indptr, np.flatnonzero(bad), "right") - 1 if sparse else bad.any(1)] = False
    if settings.metric in ("cosine", *NON_NEGATIVE_METRICS) and not (settings.pca or settings.standardize):
        good &= np.diff(rows.indptr) > 0 if sparse else rows.any(1)
    if settings.bad_rows == "fail" and not good.all():
        row = int(good.argmin())
        values = rows[[row]].toarray()[0] if sparse else rows[row]
        fault = f" is all zeros, which has no {settings.metric} distance"
        for column in np.flatnonzero(_faults(values, settings))[:1].tolist():
            value = values[column]
            what = "NaN" if np.isnan(value) else "infinite" if np.isinf(value) else f"negative, under {settings.metric}"
            fault = f", column {job.source.column_name(column)} is {what}"
        name, number = job.source.locate(start + row)
        raise InputError(f"{name}: row {number}{fault}; fix it or pass --bad-rows skip")
    return good


def _sight_rows(job: Job, rows: Any, start: int, known: int) -> Sighting:
    good, sparse = good_rows(job, rows, start), job.layout.sparse
    rows = rows if good.all() else rows[good]
    values, count = rows.data if sparse else rows, rows.shape[0]
    distinct: set[str] = set()
    for row in range(count if known < 2 else 0):  # this ends at once, unless the rows are copies
        span = slice(*rows.indptr[row : row + 2]) if sparse else row
        distinct.add(
            xxhash.xxh3_128_hexdigest(
                (values[span] + 0.0).tobytes() + (rows.indices[span].tobytes() if sparse else b"")
            )
        )
        if len(distinct) == 2:
            break
    largest = max(float(values.max(initial=0)), -float(values.min(initial=0)))
    return Sighting("", count, largest, frozenset(distinct), values.size, job.layout.input_width)


def _sight_links(job: Job, rows: Any, start: int) -> Sighting:
    links, dropped = clean(rows, start, job.settings.kind, job.source.name)
    counts = (
        len(links.values),
        int(np.diff(links.offsets).max()),
        float((links.values / job.layout.rows).sum()),
        dropped,
    )
    return Sighting("", rows.shape[0], float(links.values.max(initial=0)), frozenset(), *counts)


def sight(job: Job, block: int) -> Sighting:
    digest, seen = xxhash.xxh3_128(), Sighting()
    for start, rows in _slices(job, block, digest):
        seen = seen.join(
            _sight_links(job, rows, start) if job.layout.supplied else _sight_rows(job, rows, start, len(seen.distinct))
        )
    return seen._replace(digest=digest.hexdigest())


def _digest(layout: Layout, blocks: list[str]) -> str:
    return fingerprint(layout.input_rows, layout.input_width, blocks)


def input_digest(source: Source, settings: Settings) -> str:
    """What a run of this source would record."""
    job = Job(Bucket(), source, Layout.of(source, settings), 0, None)
    digests = [xxhash.xxh3_128() for _ in range(job.layout.blocks)]
    for block, digest in enumerate(digests):
        deque(_slices(job, block, digest), maxlen=0)
    return _digest(job.layout, [digest.hexdigest() for digest in digests])


def summarise(job: Job, sightings: list[Sighting]) -> tuple[Job, dict[str, Any]]:
    """The job with its input known, and the survey's record."""
    seen = functools.reduce(Sighting.join, sightings)
    if job.layout.supplied and not seen.largest:
        raise InputError(
            f"{job.source.name} has no usable value above zero off its diagonal, so there is nothing to map"
        )
    counts = {"rows": seen.rows, "filled": seen.values / max(seen.rows, 1), "longest": seen.longest}
    layout = dataclasses.replace(job.layout, **counts).check()  # type: ignore[arg-type]
    if len(seen.distinct) == 1:
        raise InputError(f"all rows of {job.source.name} are identical, so there is nothing to map")
    blocks = [sighting.digest for sighting in sightings]
    record = {"blocks": blocks, "largest": seen.largest, "total": min(seen.total, 1e308), "dropped": seen.dropped}
    return job.but(layout=layout, digests={**job.digests, "input": _digest(layout, blocks)}), record


def good_slices(job: Job, block: int) -> Iterator[tuple[Array, Any]]:
    """(input row numbers, rows) without the skipped ones. Read to the end, it notices an input that changed."""
    digest = xxhash.xxh3_128()
    for start, rows in _slices(job, block, digest):
        ids = np.arange(start, start + rows.shape[0], dtype=np.int32)
        good = good_rows(job, rows, start) if job.layout.rows < job.layout.input_rows else None
        yield (ids, rows) if good is None else (ids[good], rows[good])
    if digest.hexdigest() != job.part(SURVEY).record()["blocks"][block]:
        raise InputError(f"{job.source.name} changed while the run was reading it; repeat the command with --force")


def supplied_links(job: Job, block: int, most: int | None) -> Links:
    """A block of a supplied matrix, with each row's `most` strongest entries."""
    kind = job.settings.kind
    pieces = (clean(rows, ids[0], kind, job.source.name)[0] for ids, rows in good_slices(job, block))
    return join([links.strongest(most, kind) if most else links for links in pieces])


def _written_by_the_driver(job: Job, part: int) -> None:
    raise BigTSNEError("the run's store lost what was just written to it; repeat the command")


SURVEY = Step(
    "ingest",
    "survey",
    _written_by_the_driver,
    depends=lambda job: (job.digests["input"], job.layout.rows, job.settings.kind),
)
