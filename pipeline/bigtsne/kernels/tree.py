"""The Barnes-Hut tree: a coarse grid of buckets, each bisected on its own, joined by a small top tree.

Nothing here depends on how the work is shared among threads: the sort is stable, and each bucket owns
its own range of nodes.
"""

from typing import Any, NamedTuple

import numpy as np

from bigtsne.kernels.compiler import LANES, helper, kernel
from bigtsne.kernels.lanes import claim, first, load, maximum, most, pack, splat, total, where
from bigtsne.kernels.maths import Array, f4, padded
from bigtsne.kernels.team import Team

LEAF = 32
POINTS_PER_NODE = 6  # nodes are set aside at this rate, about twice the need; without one, a leaf stays large
# A node is one cache line. REACH is the radius, negated for a leaf; XX to ZZ are second moments.
X, Y, Z, REACH, MASS, XX, XY, YY, XZ, YZ, ZZ, CHILD, BEGIN, END = range(14)


class Tree(NamedTuple):
    points: Array  # an axis a row, in tree order; the last row holds the int32 ids
    nodes: Array
    links: Array  # `nodes` as int32, for CHILD, BEGIN and END
    starts: Array  # the first point of each bucket


@helper
def root_of(tree: Any, bucket: int) -> int:
    """The top tree takes two nodes for each bucket; the buckets' own nodes follow."""
    return 2 * len(tree.starts) + bucket + tree.starts[bucket] // POINTS_PER_NODE


@kernel
def _bin(shared: Any, y: Any, axes: Any, low: Any, scale: float, codes: Any, buckets: Any, counts: Any) -> None:
    rows, top = len(buckets), f4(codes.shape[1] - 1)
    while True:
        piece = claim(shared)
        if piece >= len(counts):
            return
        mine = counts[piece]
        for i in range(np.uint64(piece * rows // len(counts)), np.uint64((piece + 1) * rows // len(counts))):
            bucket = np.uint32(0)
            for f in range(len(axes)):
                place = (y[f, i] - low[f]) * f4(scale)
                bucket = np.uint32(bucket | codes[f, np.uint32(min(place, top) if place > 0 else f4(0))])
            buckets[i] = bucket
            mine[bucket] += 1


@kernel
def _offsets(counts: Any, starts: Any) -> None:
    at = 0
    for bucket in range(counts.shape[1]):
        starts[bucket] = at
        for piece in range(len(counts)):
            counts[piece, bucket], at = at, at + counts[piece, bucket]
    starts[-1] = at


@kernel
def _scatter(shared: Any, y: Any, axes: Any, buckets: Any, cursors: Any, points: Any, ids: Any) -> None:
    rows = len(buckets)
    while True:
        piece = claim(shared)
        if piece >= len(cursors):
            return
        mine = cursors[piece]
        for i in range(np.uint64(piece * rows // len(cursors)), np.uint64((piece + 1) * rows // len(cursors))):
            at = np.uint64(mine[buckets[i]])
            mine[buckets[i]] += 1
            for f in range(len(axes)):
                points[f, at] = y[f, i]
            ids[at] = i


@helper
def offsets_from(points: Any, axes: Any, at: int, x: Any, y: Any, z: Any) -> Any:
    """The vectors from (x, y, z) to LANES points."""
    stride = points.shape[1]
    dz = load(points, 2 * stride + at) - z if len(axes) == 3 else splat(0.0)
    return load(points, at) - x, load(points, stride + at) - y, dz


@helper
def _measure(points: Any, axes: Any, begin: int, end: int, node: Any) -> None:
    x, y, z = points[0, begin], points[1, begin], points[2, begin] if len(axes) == 3 else f4(0)
    sx = sy = sz = far = xx = xy = yy = xz = yz = zz = splat(0.0)
    for at in range(begin, end, LANES):
        dx, dy, dz = offsets_from(points, axes, at, x, y, z)
        inside = first(end - at)
        sx, sy, sz = sx + where(inside, dx, 0.0), sy + where(inside, dy, 0.0), sz + where(inside, dz, 0.0)
    mass = f4(end - begin)
    x, y, z = x + total(sx) / mass, y + total(sy) / mass, z + total(sz) / mass
    for at in range(begin, end, LANES):
        dx, dy, dz = offsets_from(points, axes, at, x, y, z)
        inside = first(end - at)
        dx, dy, dz = where(inside, dx, 0.0), where(inside, dy, 0.0), where(inside, dz, 0.0)
        far = maximum(far, dx * dx + dy * dy + dz * dz)
        xx, xy, yy, xz, yz, zz = xx + dx * dx, xy + dx * dy, yy + dy * dy, xz + dx * dz, yz + dy * dz, zz + dz * dz
    node[X], node[Y], node[Z], node[REACH], node[MASS] = x, y, z, np.sqrt(most(far)) + f4(1e-18), mass
    node[XX], node[XY], node[YY] = total(xx), total(xy), total(yy)
    node[XZ], node[YZ], node[ZZ] = total(xz), total(yz), total(zz)


@helper
def _bisect(points: Any, axes: Any, spare: Any, begin: int, end: int, axis: int, cut: Any) -> int:
    """Move the points under `cut` to the front, keeping their order; return where the others start."""
    stride, left, right = points.shape[1], begin, begin
    for at in range(begin, end, LANES):
        under, inside, low, high = load(points, axis * stride + at) < cut, first(end - at), 0, 0
        for f in range(len(axes) + 1):
            values = load(points, f * stride + at)
            low = pack(points, f * stride + left, values, under & inside)
            high = pack(spare, f * stride + right, values, ~under & inside)
        left, right = left + low, right + high
    for f in range(len(axes) + 1):
        for at in range(begin, right, LANES):
            pack(points, f * stride + left + at - begin, load(spare, f * stride + at), first(right - at))
    return left


@kernel
def _grow(shared: Any, tree: Any, axes: Any, spare: Any, tight: float) -> None:
    """Split nodes at their centre of mass, along the widest axis, until they are few points or `tight`."""
    points, nodes, links, starts = tree
    while True:
        bucket = claim(shared)
        if bucket >= len(starts) - 1:
            return
        at, limit = root_of(tree, bucket), root_of(tree, bucket + 1)
        links[at, BEGIN], links[at, END], nodes[at, MASS] = starts[bucket], starts[bucket + 1], 0
        used = at + (starts[bucket + 1] > starts[bucket])
        while at < used:
            node, begin, end = nodes[at], np.int64(links[at, BEGIN]), np.int64(links[at, END])
            _measure(points, axes, begin, end, node)
            middle = begin
            if end - begin > LEAF and node[REACH] > tight and used + 2 <= limit:
                axis = 2 if node[ZZ] > max(node[XX], node[YY]) else 1 if node[YY] > node[XX] else 0
                middle = _bisect(points, axes, spare, begin, end, axis, node[axis])
            if begin < middle < end:
                links[at, CHILD], links[used, BEGIN], links[used, END] = used, begin, middle
                links[used + 1, BEGIN], links[used + 1, END] = middle, end
                used += 2
            else:
                node[REACH] = -node[REACH]
            at += 1


@kernel
def _join(tree: Any) -> None:
    """Build the top tree as a heap over the buckets, with node 1 as its root."""
    nodes, links, buckets = tree.nodes, tree.links, len(tree.starts) - 1
    for at in range(2 * buckets - 1, 0, -1):
        if at >= buckets or nodes[2 * at, MASS] == 0 or nodes[2 * at + 1, MASS] == 0:
            same = root_of(tree, at - buckets) if at >= buckets else 2 * at + (nodes[2 * at, MASS] == 0)
            for field in range(END + 1):
                links[at, field] = links[same, field]
            continue
        node, a, b = nodes[at], nodes[2 * at], nodes[2 * at + 1]
        mass = a[MASS] + b[MASS]
        share, pair = b[MASS] / mass, a[MASS] * b[MASS] / mass
        dx, dy, dz = b[X] - a[X], b[Y] - a[Y], b[Z] - a[Z]
        apart = np.sqrt(dx * dx + dy * dy + dz * dz)
        node[X], node[Y], node[Z], node[MASS] = a[X] + share * dx, a[Y] + share * dy, a[Z] + share * dz, mass
        node[REACH] = max(share * apart + abs(a[REACH]), (1 - share) * apart + abs(b[REACH]))
        for field, product in enumerate((dx * dx, dx * dy, dy * dy, dx * dz, dy * dz, dz * dz)):
            node[XX + field] = a[XX + field] + b[XX + field] + pair * product
        links[at, CHILD] = 2 * at


class TreeBuilder:
    """Holds the buffers of a tree over `rows` points in two or three dimensions."""

    def __init__(self, rows: int, dims: int) -> None:
        self.rows, self.axes = rows, (0,) * dims
        bits = min(max(round(np.log2(rows / 256) / dims), 0), 12 // dims + (rows > 4e6))
        places = np.arange(1 << bits)
        morton = sum(((places >> bit & 1) << dims * bit for bit in range(bits)), 0 * places)
        self._codes = np.array([morton << axis for axis in range(dims)], np.uint16)
        buckets = 1 << bits * dims
        nodes = np.zeros((3 * buckets + 3 + rows // POINTS_PER_NODE, 16), f4)
        points = np.zeros((dims + 1, padded(rows)), f4)
        self._tree = Tree(points, nodes, nodes.view(np.int32), np.zeros(buckets + 1, np.int64))
        self._spare, self._buckets = np.zeros_like(points), np.empty(rows, np.uint16)

    def build(self, y: Array, tight: float, team: Team) -> Tree:
        tree, axes = self._tree, self.axes
        # The grid spans nearly all of a sample, so that far outliers cannot crowd the rest into one bucket.
        sample = np.sort(y[:, : self.rows : max(self.rows // 512, 1)])
        low, high = sample[:, sample.shape[1] // 200], sample[:, -1 - sample.shape[1] // 200]
        scale = self._codes.shape[1] / max(float((high - low).max()), 1e-30)
        counts = np.zeros((2 * team.size, len(tree.starts) - 1), np.int32)
        team.run(_bin, y, axes, low.copy(), scale, self._codes, self._buckets, counts)
        _offsets(counts, tree.starts)
        team.run(_scatter, y, axes, self._buckets, counts, tree.points, tree.points[-1].view(np.int32))
        team.run(_grow, tree, axes, self._spare, tight)
        _join(tree)
        return tree
