"""Sparse P: sending edges between partitions, making them symmetric, and sampling them.

An outbox is a uint32 stream, sorted by the partition of the edges' targets. A word whose high half is
zero names the source row of the words after it; any other word is an edge, with its float16 weight in
the high half and its target in the low. Both rows count from the start of their partition.
"""

from typing import Any, NamedTuple

import numpy as np

from bigtsne.kernels.compiler import LANES, helper, kernel
from bigtsne.kernels.lanes import count, first, load, splat, total, where
from bigtsne.kernels.maths import Array, f4, from_half, to_half

WEIGHT_SCALE = 256  # a stored weight is this times rows times p_ij, which centres P in float16's range
SLACK = 16  # spare zero edges after the last row, for vector loads


class Graph(NamedTuple):
    """Consecutive rows of P, as CSR with global columns and float16 weights held as uint16."""

    offsets: Array
    columns: Array
    weights: Array


@kernel
def _post(rows: Any, ids: Any, p: Any, shift: int, cursor: Any, last: Any, words: Any) -> None:
    """Advance each destination's cursor over its words, and write them if there is a buffer."""
    writing, low = len(words) > 0, (1 << shift) - 1
    for i in range(len(rows) - 1):
        for e in range(np.uint64(rows[i]), np.uint64(rows[i + 1])):
            target = np.uint32(ids[e])
            to = np.uint32(target >> shift)
            at = np.uint64(cursor[to] + (last[to] != i))
            if writing:
                words[np.uint64(cursor[to])] = i
                words[at] = np.uint32(to_half(p[e] * f4(WEIGHT_SCALE / 2))) << 16 | target & low
            cursor[to], last[to] = np.int64(at) + 1, i


def outbox(ids: Array, p: Array, shift: int, partitions: int, rows: Array | None = None) -> tuple[Array, Array]:
    """(words, offset of each destination) for one partition's conditional P. Partitions hold 2^shift rows.

    `rows` holds the offsets of ragged rows; without it, `ids` and `p` are tables.
    """
    rows, ids, p = np.arange(len(ids) + 1) * ids.shape[1] if rows is None else rows, ids.reshape(-1), p.reshape(-1)
    if ids.min(initial=0) < 0 or ids.max(initial=0) >> shift >= partitions:
        raise ValueError("a neighbour lies outside the data")
    offsets = np.zeros(partitions + 1, np.int64)
    _post(rows, ids, p, shift, offsets[1:], np.full(partitions, -1, np.int32), np.empty(0, np.uint32))
    offsets = np.cumsum(offsets)
    words = np.empty(offsets[-1], np.uint32)
    _post(rows, ids, p, shift, offsets[:-1].copy(), np.full(partitions, -1, np.int32), words)
    return words, offsets


@kernel
def _deliver(words: Any, base: int, outgoing: bool, cursor: Any, columns: Any, weights: Any) -> None:
    """Advance each row's cursor over its edges, and write them if there are buffers."""
    writing, source = len(columns) > 1, np.uint32(0)
    for word in words:
        weight, low = np.uint32(word >> 16), np.uint32(word & 0xFFFF)
        source = source if weight else low
        row, other = (source, low) if outgoing else (low, source)
        # A source word goes to the spare last row, whose cursor never moves: no branch to mispredict.
        place = np.uint64(row if weight else len(cursor) - 1)
        at = np.uint64(cursor[place])
        if writing:
            columns[at], weights[at] = base + other, weight
        cursor[place] += weight != 0


@kernel
def _join_mutual(graph: Any, table: Any, places: Any, sums: Any) -> None:
    """Add up the two directions of each mutual edge, in place, through a hash table of a row's columns."""
    offsets, columns, weights = graph
    out = begin = 0
    for i in range(len(offsets) - 1):
        end, size, mask = offsets[i + 1], 0, 1023
        while mask < 8 * (end - begin) and mask < len(table) - 1:
            mask = 2 * mask + 1
        row = columns[out:]
        for e in range(begin, end):
            column = columns[np.uint64(e)]
            place = np.uint64((np.int64(column) * 2654435761 >> 13) & mask)
            row[np.uint64(size)] = column
            # An empty place (-1) reads as the column just written, so one test ends the probe either way.
            while row[min(np.uint64(table[place]), np.uint64(size))] != column:
                place = np.uint64((np.int64(place) + 1) & mask)
            slot = min(np.uint64(table[place]), np.uint64(size))
            table[place], places[slot] = slot, place
            sums[slot] += from_half(weights[np.uint64(e)])
            size += slot == np.uint64(size)
        for j in range(size):
            table[places[j]] = -1
        for j in range(size):
            weights[np.uint64(out + j)], sums[j] = to_half(sums[j]), 0
        out, begin = out + size, end
        offsets[i + 1] = out


def symmetrise(rows: int, outgoing: list[tuple[int, Array]], incoming: list[tuple[int, Array]]) -> Graph:
    """One partition of (P + P^T) / 2, from (first row of the other partition, words) in each direction."""
    mail = [(words, base, out) for out, box in ((True, outgoing), (False, incoming)) for base, words in box]
    # Every 16-bit row has a cursor, so no word can point outside the buffers.
    cursor = np.zeros((1 << 16) + 1, np.int64)
    for letter in mail:
        _deliver(*letter, cursor, np.empty(1, np.uint32), np.empty(1, np.uint16))
    longest, offsets = int(cursor.max()), np.concatenate([[0], np.cumsum(cursor[:-1])])
    graph = Graph(offsets[: rows + 1].copy(), *(np.empty(offsets[-1] + SLACK, t) for t in (np.uint32, np.uint16)))
    for letter in mail:
        _deliver(*letter, offsets, graph.columns, graph.weights)
    table = np.full(max(1 << 14, 2 << longest.bit_length()), -1, np.int32)
    _join_mutual(graph, table, np.empty(longest + 1, np.uint32), np.zeros(longest + 1, f4))
    edges = graph.offsets[-1]
    graph.columns[edges : edges + SLACK] = graph.weights[edges : edges + SLACK] = 0
    return Graph(graph.offsets, graph.columns[: edges + SLACK], graph.weights[: edges + SLACK])


@helper
def _light(weights: Any, begin: int, end: int, bar: Any) -> Any:
    """The sum of a row's weights under `bar`, and the number of the others."""
    light, heavy = splat(0.0), 0
    for e in range(begin, end, LANES):
        w, inside = load(weights, e), first(end - e)
        light += where((w < bar) & inside, w, 0.0)
        heavy += count(~(w < bar) & inside)
    return total(light), heavy


@kernel
def _row_sums(graph: Any, sums: Any) -> None:
    for i in range(len(sums)):
        sums[i] = _light(graph.weights, graph.offsets[i], graph.offsets[i + 1], f4(np.inf))[0] / WEIGHT_SCALE


def row_sums(graph: Graph) -> Array:
    """Each row's share of P, times the number of rows: 1 on average."""
    sums = np.empty(len(graph.offsets) - 1, f4)
    _row_sums(graph, sums)
    return sums


@kernel
def _thin(graph: Any, keep: int, phases: Any, out: Any, picks: Any) -> None:
    offsets, columns, weights = graph
    for i in range(len(offsets) - 1):
        begin, end, at = offsets[i], offsets[i + 1], i * keep
        if end - begin <= keep:
            for j in range(end - begin):
                out.columns[at + j], out.weights[at + j] = columns[begin + j], weights[begin + j]
            continue
        bar, before = f4(np.inf), -1
        while True:  # the bar at which the chances min(1, weight / bar) add up to `keep`
            light, heavy = _light(weights, begin, end, bar)
            if heavy <= before or heavy >= keep:
                break
            bar, before = light / f4(keep - heavy), heavy
        # Each edge writes itself to the next sampling point; the last to do so is the one that covers it.
        covered, inverse = np.float64(phases[i]), f4(1) / bar
        for j in range(keep):
            picks[j] = end - 1
        for e in range(begin, end):
            picks[np.uint64(min(int(covered), keep))] = e
            covered += min(from_half(weights[np.uint64(e)]) * inverse, f4(1))
        floor = to_half(bar)
        for j in range(keep):
            out.columns[at + j], out.weights[at + j] = columns[picks[j]], max(weights[picks[j]], floor)


def thin(graph: Graph, keep: int, rng: np.random.Generator) -> Graph:
    """An unbiased systematic sample of `keep` edges a row: heavy edges stay, light ones stand for several."""
    rows = len(graph.offsets) - 1
    out = Graph(np.arange(rows + 1) * keep, *(np.zeros(rows * keep + SLACK, t) for t in (np.uint32, np.uint16)))
    _thin(graph, keep, rng.random(rows, f4), out, np.empty(keep + 1, np.int64))
    return out
