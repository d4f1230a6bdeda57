"""Random walks over P, from landmarks to the first other landmark that they meet."""

from typing import Any

import numpy as np

from bigtsne.kernels.compiler import kernel
from bigtsne.kernels.graph import SLACK, Graph
from bigtsne.kernels.maths import Array

BITS = 4
EXITS = 1 << BITS  # of each row: one cache line
ABREAST = 32  # walks that advance together, so that their reads from memory overlap
u8 = np.uint64


def exits(graph: Graph, base: int, rng: np.random.Generator) -> Array:
    """For each row, EXITS equally likely next rows: a systematic sample of its edges. With none, it stays put."""
    ends = np.concatenate([[0], np.cumsum(graph.weights[:-SLACK].view(np.float16), dtype=np.float64)])
    low, high = ends[graph.offsets[:-1], None], ends[graph.offsets[1:], None]
    marks = low + (high - low) * ((np.arange(EXITS) + rng.random(low.shape)) / EXITS)
    chosen = np.minimum(np.searchsorted(ends, marks, "right"), graph.offsets[1:, None]) - 1
    return np.where(high > low, graph.columns[chosen], base + np.arange(len(low))[:, None]).astype(np.int32)


@kernel
def _walk(table: Any, starts: Any, first: int, seeds: Any, longest: int, ends: Any, at: Any, left: Any) -> None:
    walks = ends.shape[1]
    for i in range(len(ends)):
        home, own, state, done = starts[first + i], -1 - first - i, seeds[i], 0
        for lane in range(ABREAST):
            at[lane], left[lane] = home, longest
        # Each lane makes its own share of the walks. Stopping at the first to finish would favour short ones.
        for lane in range(ABREAST):
            left[ABREAST + lane] = walks // ABREAST
        while done < walks:
            for lane in range(ABREAST):
                if left[ABREAST + lane]:
                    state = state * u8(6364136223846793005) + u8(1442695040888963407)
                    to = table[np.uint32(at[lane]), state >> u8(64 - BITS)]
                    to = home if to == own else to
                    at[lane], left[lane] = to, left[lane] - 1
                    if to < 0 or left[lane] == 0:
                        ends[i, done], done = -1 - to if to < 0 else -1, done + 1
                        at[lane], left[lane] = home, longest
                        left[ABREAST + lane] -= 1


def walk(table: Array, starts: Array, some: range, walks: int, longest: int, seed: int) -> Array:
    """Where each walk from some of the landmarks ends, or -1 if it gave up after `longest` steps.

    In `table`, landmark l is written -1 - l, and `starts[l]` is its row.
    """
    ends = np.empty((len(some), -(-walks // ABREAST) * ABREAST), np.int32)
    seeds = np.random.default_rng([seed, some.start]).integers(2**64, size=len(some), dtype=u8)
    _walk(table, starts, some.start, seeds, longest, ends, np.empty(ABREAST, np.int32), np.empty(2 * ABREAST, np.int64))
    return ends
