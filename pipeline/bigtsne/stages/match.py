"""Partition, for an update: which of today's rows the parent run holds, by id or else by content."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import xxhash

from bigtsne.errors import InputError
from bigtsne.kernels.maths import Array, f4
from bigtsne.stages.finished import reopen
from bigtsne.stages.job import Job, Step
from bigtsne.stages.partition import ROWS
from bigtsne.stages.table import input_order
from bigtsne.store.arrays import read_array
from bigtsne.store.labels import read_column, stored_ids
from bigtsne.store.run import EMBEDDING


def _contents(job: Job) -> tuple[Array, Array]:
    """(input row numbers, hashes) of the mapped rows, in input order."""
    hashes, mapped = np.zeros(job.layout.input_rows, np.uint64), np.zeros(job.layout.input_rows, bool)
    for part in job.parts(ROWS):
        ids = part.array("ids")
        hashes[ids], mapped[ids] = part.array("hashes"), True
    return np.flatnonzero(mapped), hashes[mapped]


def _id_text(job: Job) -> Iterator[list[Any]]:
    """7 in Parquet, 7.0 in a table with gaps and "7" in CSV are one id."""
    for batch in read_column(job.objects, stored_ids(job.objects) or {}).batches:
        if batch.dtype.kind == "f":
            yield [None if v != v else str(int(v) if v.is_integer() else v) for v in batch.tolist()]
        else:
            yield batch.tolist() if batch.dtype == object else list(map(str, batch.tolist()))


def _id_hashes(job: Job, rows: Array, owner: str) -> Array:
    def hashed(text: list[Any]) -> Array:
        text = ["" if one is None else one for one in text] if None in text else text
        return np.fromiter(map(xxhash.xxh3_64_intdigest, map(str.encode, text)), np.uint64, len(text))

    hashes = np.concatenate([hashed(text) for text in _id_text(job)])[rows]
    if (hashes == hashed([None])).any():
        raise InputError(
            f"{owner} has rows with no id; fill in {job.settings.id!r}, or pass --id '' to match by content"
        )
    ordered = np.sort(hashes)
    for repeated in ordered[1:][ordered[1:] == ordered[:-1]][:1]:
        name = next(
            one for text in _id_text(job) for one in text if one and xxhash.xxh3_64_intdigest(one.encode()) == repeated
        )
        raise InputError(f"{owner} has the id {name!r} more than once; mend that, or pass --id '' to match by content")
    return hashes


def pair_up(ours: Array, theirs: Array) -> Array:
    """For each of our keys, the place of an equal one of theirs, or -1. The nth copy gets the nth copy."""
    both = min(len(ours), len(theirs))
    alike = int(np.append(ours[:both] != theirs[:both], True).argmax())  # data that only grows needs no sorting
    rest = _pair_sorted(ours[alike:], theirs[alike:]) if alike < both else np.full(len(ours) - alike, -1)
    return np.concatenate([np.arange(alike), np.where(rest < 0, -1, rest + alike)])


def _pair_sorted(ours: Array, theirs: Array) -> Array:
    mine, other = (np.argsort(keys, kind="stable") for keys in (ours, theirs))
    ours, theirs = ours[mine], theirs[other]
    at = np.searchsorted(theirs, ours) + np.arange(len(ours)) - np.searchsorted(ours, ours)
    inside, found = np.minimum(at, len(theirs) - 1), np.empty(len(ours), np.int64)
    found[mine] = np.where((at == inside) & (theirs[inside] == ours), other[inside], -1)
    return found


def _match(job: Job, _: int) -> None:
    parent = reopen(job.parent)  # type: ignore[arg-type]
    (rows, contents), (old_rows, old_contents) = _contents(job), _contents(parent)
    if job.settings.id:
        found = pair_up(_id_hashes(job, rows, job.source.name), _id_hashes(parent, old_rows, parent.objects.address))
    else:
        found = pair_up(contents, old_contents)
    known = found >= 0
    same = known & (old_contents[found] == contents)
    kept, matched = int(same.sum()), int(known.sum())
    counts = {"kept": kept, "changed": matched - kept, "added": len(rows) - matched, "deleted": len(old_rows) - matched}
    # Where most rows changed, as under a new PCA, the old places are still the best guess.
    guesses = known if counts["changed"] > kept else same
    points, origin = np.full((job.layout.input_rows, job.settings.dims), np.nan, f4), np.full(job.layout.input_rows, -1)
    points[rows[guesses]] = read_array(parent.objects, EMBEDDING)[old_rows[found[guesses]]]
    origin[rows[same]], order = old_rows[found[same]], input_order(job)
    moving = np.flatnonzero(np.isnan(points[order, 0]) if job.digests.get("refit") else origin[order] < 0)
    job.part(MATCH).commit({**counts, "moving": len(moving)}, moving=moving, points=points[order], origin=origin)


def moving_first(ids: Array, moving: Array) -> Array:
    """The graph of an update numbers the moving rows first, and then the others, each in cell order."""
    before = np.searchsorted(moving, ids)
    is_moving = np.append(moving, -1)[before] == ids
    return np.where(is_moving, before, len(moving) + ids - before).astype(np.int32)


MATCH = Step(
    "partition",
    "match",
    _match,
    lambda layout: layout.updating,
    (ROWS,),
    depends=lambda job: job.layout.updating and [job.digests.get(name) for name in ("parent", "ids", "refit")],
    large=True,
)
