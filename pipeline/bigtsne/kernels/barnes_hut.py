"""Barnes-Hut repulsion, walked node against node.

A source is far from a target when (r_a + r_b)^2 < core + slope d^2, both in proportion to theta^2. The
core is the kernel's smooth centre, and makes a compact map almost free. A target takes its far sources
into its series, and hands only the unresolved ones to its children.
"""

from typing import Any, NamedTuple

import numpy as np

from bigtsne.kernels.compiler import LANES, helper, kernel
from bigtsne.kernels.lanes import claim, first, gather4, load, maximum, pack, splat, store, total, where
from bigtsne.kernels.maths import Array, f4, kernel_dof, similarity
from bigtsne.kernels.series import TERMS, add_sources, evaluate, shift
from bigtsne.kernels.team import Team, ticket
from bigtsne.kernels.tree import BEGIN, CHILD, END, REACH, TreeBuilder, X, Y, Z, offsets_from, root_of

CORE = 0.6
LENIENCE = {1: 0.55, 2: 1.0, 3: 1.3}  # times theta, by dimension, for about the same force error


class Scratch(NamedTuple):
    """One thread's buffers. Lists of nodes start as zeros, so a stale entry is always a real node."""

    lists: Array  # the unresolved sources of each target on the stack
    queue: Array
    far: Array
    stack: Array  # target, and the range of its list
    series: Array
    lanes: Array
    opened: Array


def make_scratch(room: int) -> Scratch:
    lists, depth = (np.zeros(room, np.int32) for _ in range(3)), room // 64
    stack, series = np.zeros((depth, 3), np.int64), np.zeros((depth, TERMS), f4)
    return Scratch(*lists, stack, series, np.zeros(TERMS * LANES, f4), np.zeros(LANES, np.int32))  # type: ignore[call-arg]


@helper
def sort_sources(tree: Any, axes: Any, node: Any, low: int, high: int, opening: Any, s: Any) -> Any:
    """Sort lists[low:high] into far and unresolved, opening large ones; the end is -1 if room runs out."""
    for at in range(low, high, LANES):
        store(s.queue, at - low, load(s.lists, at))
    head, tail, far, end = 0, high - low, 0, high
    reach, leaf = abs(node[REACH]), node[REACH] < 0
    while head < tail:
        if max(tail, far, end) + 4 * LANES > len(s.queue):
            return 0, -1
        ids, inside = load(s.queue, head), first(tail - head)
        x, y, z, signed = gather4(tree.nodes, X, s.queue, head)
        x, y, z = node[X] - x, node[Y] - y, node[Z] - z if len(axes) == 3 else splat(0.0)
        both = reach + maximum(signed, 0.0 - signed)
        apart = both * both < opening[0] + opening[1] * (x * x + y * y + z * z)
        large = (f4(0) if leaf else reach) < signed
        head = min(head + LANES, tail)
        far += pack(s.far, far, ids, apart & inside)
        end += pack(s.lists, end, ids, ~apart & ~large & inside)
        for j in range(pack(s.opened, 0, ids, ~apart & large & inside)):
            child = tree.links[np.uint32(s.opened[j]), CHILD]
            s.queue[np.uint64(tail)], s.queue[np.uint64(tail + 1)] = child, child + 1
            tail += 2
    return far, end


@helper
def _finish_leaf(tree: Any, axes: Any, dof: Any, leaf: int, near: Any, t: Any, force: Any, out: Any, ids: Any) -> float:
    """Write the repulsion on a leaf's points: its series, and every point of the `near` leaves."""
    points, node, end, kernel_sum = tree.points, tree.nodes[leaf], tree.links[leaf, END], 0.0
    for at in range(tree.links[leaf, BEGIN], end, LANES):
        ox, oy, oz = offsets_from(points, axes, at, node[X], node[Y], node[Z])
        value, gradient, _ = evaluate(t, axes, ox, oy, oz)
        fx, fy, fz = -0.5 * gradient[0], -0.5 * gradient[1], -0.5 * gradient[2]
        for source in near:
            for j in range(np.uint64(tree.links[source, BEGIN]), np.uint64(tree.links[source, END])):
                dx, dy, dz = offsets_from(points, axes, at, points[0, j], points[1, j], points[2, j])
                w, u = similarity(dx * dx + dy * dy + dz * dz, dof)
                value += w
                fx, fy, fz = fx + w * u * dx, fy + w * u * dy, fz + w * u * dz
        kernel_sum += total(where(first(end - at), value - 1.0, 0.0))
        store(ids, 0, load(points, len(axes) * points.shape[1] + at))
        store(out, 0, fx)
        store(out, LANES, fy)
        store(out, 2 * LANES, fz)
        for j in range(min(LANES, end - at)):
            for f in range(len(axes)):
                force[f, np.uint32(ids[j])] = out[f * LANES + j]
    return kernel_sum


@kernel
def _walk(shared: Any, tree: Any, axes: Any, dof: Any, core: Any, opening: Any, force: Any, sums: Any, s: Any) -> bool:
    """Returns false if the scratch was too small."""
    nodes, stack = tree.nodes, s.stack
    while True:
        bucket = claim(shared)
        if bucket >= len(sums):
            return True
        depth, kernel_sum = np.int64(tree.starts[bucket + 1] > tree.starts[bucket]), 0.0
        stack[0, 0], stack[0, 1], stack[0, 2], s.lists[0] = root_of(tree, bucket), 0, 1, 1
        for term in range(TERMS):
            s.series[0, term] = 0
        while depth:
            depth -= 1
            target, high, t = stack[depth, 0], stack[depth, 2], s.series[depth]
            node = nodes[target]
            far, end = sort_sources(tree, axes, node, stack[depth, 1], high, opening, s)
            if end < 0 or depth + 2 > len(stack):
                return False
            store(s.far, far, splat(0.0))  # the lanes past the last source read node 0, which is all zeros
            add_sources(nodes, axes, dof, core, node, s.far, far, t, s.lanes)
            if node[REACH] < 0:
                kernel_sum += _finish_leaf(tree, axes, dof, target, s.lists[high:end], t, force, s.lanes, s.opened)
                continue
            for side in range(1, -1, -1):
                child = tree.links[target, CHILD] + side
                shift(t, axes, node, nodes[child], s.series[depth + side], s.lanes)
                stack[depth + side, 0], stack[depth + side, 1], stack[depth + side, 2] = child, high, end
            depth += 2
        sums[bucket] = kernel_sum


def opening_for(theta: float, dims: int, dof: float) -> tuple[np.float32, np.float32]:
    """(core, slope)"""
    square = (theta * LENIENCE[dims]) ** 2
    return f4(square * CORE * min(dof, 1)), f4(square * min(max(2 / (1 + dof), 0.15), 1))


def tight_radius(opening: tuple[np.float32, np.float32]) -> float:
    """Two nodes of this radius are always far from each other, so neither needs children."""
    return 0.49 * float(opening[0]) ** 0.5


class BarnesHut:
    def __init__(self, rows: int, dims: int, dof: float, team: Team) -> None:
        self._builder, self._dof, self._team = TreeBuilder(rows, max(dims, 2)), dof, team
        self._dims = dims
        self._scratch = [make_scratch(1 << 12) for _ in range(team.size)]

    def repel(self, y: Array, theta: float, force: Array) -> float:
        """Write sum(w u (y_i - y_j)) to `force` and return the sum of w over all pairs."""
        opening = opening_for(theta, self._dims, self._dof)
        tree = self._builder.build(y, tight_radius(opening), self._team)
        sums = np.zeros(len(tree.starts) - 1)
        args = tree, self._builder.axes, kernel_dof(self._dof), f4(self._dof), opening, force, sums
        while not self._walk(args):
            self._scratch = [make_scratch(4 * len(old.queue)) for old in self._scratch]
        return float(sums.sum())

    def _walk(self, args: tuple[Any, ...]) -> bool:
        shared = ticket()
        return all(self._team.each(lambda member: _walk(shared, *args, self._scratch[member])))
