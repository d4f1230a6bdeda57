"""The k nearest targets of many queries, under squared Euclidean distance.

Distances are sums of squared differences, so nothing cancels and copies are exactly zero apart. A tile
of them stays in registers, and only those under a query's current bound are ever written.
"""

from typing import Any, NamedTuple

import numpy as np

from bigtsne.kernels.compiler import LANES, helper, kernel
from bigtsne.kernels.lanes import count, first, least, load, maximum, minimum, most, pack, splat, where
from bigtsne.kernels.maths import HUGE, Array, f4, padded

TILE = 2 * LANES
PANEL_VALUES = 1 << 16  # targets are transposed this many values at a time, to stay in cache


class Shortlist(NamedTuple):
    """For each query, candidates in no order: all of its k nearest so far, and some more."""

    square: Array
    ids: Array
    size: Array
    bound: Array  # only a squared distance under this can still enter
    own: Array  # the query's own id, which is never a candidate
    k: int


class Cells(NamedTuple):
    """Runs of targets: cell c is rows[begin[c]:end[c]], with ids counting up from base[c]."""

    rows: Array
    begin: Array
    end: Array
    base: Array


class Visits(NamedTuple):
    """Cell c is scanned by the queries askers[begin[c]:end[c]]."""

    askers: Array
    begin: Array
    end: Array


class Neighbors(NamedTuple):
    ids: Array
    square: Array

    def ordered(self, by: Array) -> "Neighbors":
        order = np.argsort(by, axis=1, kind="stable")
        return Neighbors(np.take_along_axis(self.ids, order, 1), np.take_along_axis(self.square, order, 1))


@helper
def _count_under(square: Any, at: int, size: int, limit: Any) -> int:
    under = 0
    for j in range(0, size, LANES):
        under += count((load(square, at + j) < limit) & first(size - j))
    return under


@kernel
def _shrink(lists: Any, query: int, slack: int) -> None:
    """Keep the k nearest and at most `slack` more. Bisects on the bits, which is exact at any scale."""
    square, index, k = lists.square, lists.ids, lists.k
    at, size = query * square.shape[1], lists.size[query]
    if size <= k:
        return
    lows, highs = splat(HUGE), splat(0.0)
    for j in range(0, size, LANES):
        values, inside = load(square, at + j), first(size - j)
        lows, highs = minimum(lows, where(inside, values, HUGE)), maximum(highs, where(inside, values, 0.0))
    # Fewer than k values lie under `low`, and `under` (at least k) lie under `high`.
    low, high = np.int64(f4(least(lows)).view(np.int32)), np.int64(f4(most(highs)).view(np.int32)) + 1
    under, sure = size, 0
    while under > k + slack and high - low > 1:
        middle = (low + high) >> 1
        found = _count_under(square, at, size, np.int32(middle).view(f4))
        if found < k:
            low, sure = middle, found
        else:
            high, under = middle, found
    bound, kept = np.int32(high).view(f4), 0
    if under > k + slack:  # ties at the k-th distance: the first ones stay
        bound, ties = np.int32(low).view(f4), k - sure
        for j in range(size):
            value = square[query, j]
            if value < bound or (value == bound and ties > 0):
                ties -= value == bound
                square[query, kept], index[query, kept] = value, index[query, j]
                kept += 1
    else:
        for j in range(0, size, LANES):
            values = load(square, at + j)
            keep = (values < bound) & first(size - j)
            pack(index, at + kept, load(index, at + j), keep)
            kept += pack(square, at + kept, values, keep)
    lists.size[query], lists.bound[query] = kept, bound


@helper
def offer(lists: Any, query: int, left: Any, right: Any, ids: Any, at: int) -> None:
    bound = lists.bound[query]
    if count(minimum(left, right) < bound):
        row, size = query * lists.square.shape[1], np.int64(lists.size[query])
        pack(lists.ids, row + size, load(ids, at), left < bound)
        size += pack(lists.square, row + size, left, left < bound)
        pack(lists.ids, row + size, load(ids, at + LANES), right < bound)
        size += pack(lists.square, row + size, right, right < bound)
        lists.size[query] = size
        if size > lists.square.shape[1] - TILE - LANES:
            _shrink(lists, query, lists.k >> 3)


@helper
def _add_squares(sums: Any, left: Any, right: Any, value: Any) -> Any:
    a, b = left - value, right - value
    return sums[0] + a * a, sums[1] + b * b


@helper
def _transpose(rows: Any, start: int, size: int, base: int, panel: Any, ids: Any, blank: Any) -> None:
    """Lay out `size` targets as tiles of TILE; `blank` is the distance that each place starts from."""
    for j in range((size + TILE - 1) // TILE * TILE):
        row, tile = rows[start + min(j, size - 1)], panel[j // TILE]
        for f in range(len(row)):
            tile[f, j % TILE] = row[f]
        ids[j], blank[j] = base + j, 0.0 if j < size else HUGE


@kernel
def _scan(queries: Any, cells: Any, visits: Any, lists: Any, panel: Any, ids: Any, blank: Any) -> None:
    width, askers = queries.shape[1], visits.askers
    for cell in range(len(cells.begin)):
        begin, end = visits.begin[cell], visits.end[cell]
        for start in range(cells.begin[cell], cells.end[cell] if end > begin else 0, len(ids)):
            size, base = min(len(ids), cells.end[cell] - start), cells.base[cell] + start - cells.begin[cell]
            _transpose(cells.rows, start, size, base, panel, ids, blank)
            for at in range(begin, end, 4):
                who = (
                    askers[at],
                    askers[min(at + 1, end - 1)],
                    askers[min(at + 2, end - 1)],
                    askers[min(at + 3, end - 1)],
                )
                q0, q1, q2, q3 = queries[who[0]], queries[who[1]], queries[who[2]], queries[who[3]]
                for j in range(0, size, TILE):
                    s0 = s1 = s2 = s3 = load(blank, j), load(blank, j + LANES)
                    for f in range(width):
                        left, right = load(panel, j * width + f * TILE), load(panel, j * width + f * TILE + LANES)
                        s0, s1 = _add_squares(s0, left, right, q0[f]), _add_squares(s1, left, right, q1[f])
                        s2, s3 = _add_squares(s2, left, right, q2[f]), _add_squares(s3, left, right, q3[f])
                    offer(lists, who[0], s0[0], s0[1], ids, j)
                    if at + 1 < end:
                        offer(lists, who[1], s1[0], s1[1], ids, j)
                    if at + 2 < end:
                        offer(lists, who[2], s2[0], s2[1], ids, j)
                    if at + 3 < end:
                        offer(lists, who[3], s3[0], s3[1], ids, j)


@kernel
def _scan_doubles(queries: Any, cells: Any, visits: Any, lists: Any, _: Any, ids: Any, square: Any) -> None:
    """`_scan` for the rare rows that float32 cannot tell apart."""
    for cell in range(len(cells.begin)):
        for query in visits.askers[visits.begin[cell] : visits.end[cell]]:
            for start in range(cells.begin[cell], cells.end[cell], TILE):
                for j in range(TILE):
                    ids[j], square[j] = cells.base[cell] + start + j - cells.begin[cell], HUGE
                    if start + j < cells.end[cell]:
                        value = 0.0
                        for f in range(queries.shape[1]):
                            value += (queries[query, f] - cells.rows[start + j, f]) ** 2
                        square[j] = value
                offer(lists, query, load(square, 0), load(square, LANES), ids, 0)


@kernel
def _collect(lists: Any, ids: Any, square: Any) -> None:
    """Write each query's nearest. If the list has a spare place, the query itself or the farthest goes."""
    k = ids.shape[1]
    for query in range(len(ids)):
        _shrink(lists, query, np.int64(0))
        size, index, values = lists.size[query], lists.ids[query], lists.square[query]
        drop = size
        if lists.k > k:
            for j in range(size):
                drop = j if index[j] == lists.own[query] else drop
            if drop == size and size > k:
                drop = 0
                for j in range(size):
                    drop = j if values[j] >= values[drop] else drop
        if drop < size:
            size -= 1
            index[drop], values[drop] = index[size], values[size]
        for j in range(k):
            ids[query, j], square[query, j] = (index[j], values[j]) if j < size else (-1, HUGE)


class Search:
    """Gathers the k nearest targets of `queries` over any number of scans. Unfilled places get id -1."""

    def __init__(self, queries: Array, k: int, own: Array | None = None) -> None:
        self.queries, self.k = np.ascontiguousarray(queries), k
        rows, width = self.queries.shape
        room = shortlist_room(k)
        self._lists = Shortlist(
            np.empty((rows, room), f4),
            np.empty((rows, room), np.int32),
            np.zeros(rows, np.int32),
            np.full(rows, HUGE),
            np.zeros(0, np.int32) if own is None else own.astype(np.int32),
            k + (own is not None),
        )
        tiles = min(max(PANEL_VALUES // (width * TILE), 1), 1024 // TILE)
        self._scratch = aligned((tiles, width, TILE)), np.empty(tiles * TILE, np.int32), np.empty(tiles * TILE, f4)

    def scan(self, cells: Cells, visits: Visits) -> None:
        (_scan if self.queries.dtype == f4 else _scan_doubles)(self.queries, cells, visits, self._lists, *self._scratch)

    def scan_all(self, rows: Any, base: int = 0) -> "Search":
        """Every query against every row."""
        zero, everyone = np.zeros(1, np.int64), np.arange(self.queries.shape[0], dtype=np.int32)
        cells = Cells(rows, zero, zero + rows.shape[0], zero + base)
        self.scan(cells, Visits(everyone, zero, zero + len(everyone)))
        return self

    def result(self) -> Neighbors:
        shape = len(self.queries), self.k
        found = Neighbors(np.empty(shape, np.int32), np.empty(shape, f4))
        _collect(self._lists, *found)
        return found


def shortlist_room(k: int) -> int:
    return padded(2 * k + 48)


def aligned(shape: tuple[int, ...]) -> Array:
    """An array that starts on a cache line, so that no vector load straddles two."""
    raw = np.empty(int(np.prod(shape)) + 16, f4)
    skip = -raw.ctypes.data % 64 // 4
    return raw[skip : skip + len(raw) - 16].reshape(shape)


def nearest(queries: Array, targets: Array, k: int) -> Neighbors:
    """Exact search, a cache-sized batch of queries at a time."""
    targets = np.ascontiguousarray(targets)
    batches = [Search(queries[at : at + 2048], k).scan_all(targets).result() for at in range(0, len(queries), 2048)]
    return Neighbors(*(np.concatenate(arrays) for arrays in zip(*batches, strict=True)))


def merge(found: list[Neighbors], k: int, repeats: bool = False) -> Neighbors:
    """The k nearest of several results, nearest first. `repeats` if they may share targets."""
    joined = Neighbors(*(np.hstack(arrays) for arrays in zip(*found, strict=True)))
    if repeats:
        joined = joined.ordered(joined.ids)
        joined.square[:, 1:][(joined.ids[:, 1:] == joined.ids[:, :-1]) & (joined.ids[:, 1:] >= 0)] = np.inf
    joined = joined.ordered(joined.square)
    return Neighbors(joined.ids[:, :k].copy(), joined.square[:, :k].copy())


@kernel
def _group(keys: Any, per_item: int, offsets: Any, items: Any) -> None:
    for key in keys:
        offsets[key + 2] += 1
    for key in range(2, len(offsets)):
        offsets[key] += offsets[key - 1]
    for item in range(len(keys) // per_item):
        for key in keys[item * per_item : (item + 1) * per_item]:
            items[offsets[key + 1]] = item
            offsets[key + 1] += 1


def group(keys: Array, groups: int) -> Visits:
    """For each key below `groups`, the rows of `keys` that hold it, in order: a counting sort."""
    offsets, items = np.zeros(groups + 2, np.int64), np.empty(keys.size, np.int32)
    if keys.size:
        if keys.min() < 0 or keys.max() >= groups:
            raise ValueError(f"keys must lie in [0, {groups})")
        _group(np.ascontiguousarray(keys, np.int32).reshape(-1), keys.size // len(keys), offsets, items)
    return Visits(items, offsets[:-2], offsets[1:-1])
