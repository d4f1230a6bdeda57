"""A map that stands still: its repulsion anywhere, and the best place on it for a row that it does not hold.

The tree is cut once around a row, into a few hundred weighted sources that serve until the row has moved on.
"""

from typing import Any, NamedTuple

import numpy as np

from bigtsne.kernels.barnes_hut import Scratch, make_scratch, opening_for, sort_sources, tight_radius
from bigtsne.kernels.compiler import LANES, helper, kernel
from bigtsne.kernels.lanes import first, load, splat, store, total, where
from bigtsne.kernels.maths import Array, f4, kernel_dof, log2, padded, similarity, to_axes
from bigtsne.kernels.team import Team
from bigtsne.kernels.tree import BEGIN, END, MASS, REACH, TreeBuilder

ROAM = 0.3  # how far a row may move before the tree is cut again
FINENESS = 0.9  # times theta: these sources have no quadrupoles
STARTS, STEPS, SETTLED = 6, 100, 5e-3
LEVEL_ROWS = 2048
REPEL, ATTRACT, WEIGH = range(3)


class Work(NamedTuple):
    """One thread's buffers. Sources and friends are an axis a row, and then a row of weights."""

    walk: Scratch
    node: Array
    sources: Array
    friends: Array
    terms: Array
    vectors: Array  # the attraction, the repulsion, the last step, and where the tree was cut


@helper
def _cut(tree: Any, axes: Any, here: Any, opening: Any, work: Any) -> int:
    """Fill the sources for `here`, and return how many; -1 if they do not fit. With no tree they are every point."""
    if tree is None:
        return work.sources.shape[1] - 2 * LANES
    walk, out, dims = work.walk, work.sources, len(axes)
    for f in range(dims):
        work.node[f] = here[f]
    work.node[REACH], walk.lists[0] = -ROAM, 1
    count, end = sort_sources(tree, axes, work.node, 0, 1, opening, walk)
    if end < 0:
        return -1
    for j in range(count):
        node = tree.nodes[walk.far[j]]
        for f in range(dims):
            out[f, j] = node[f]
        out[dims, j] = node[MASS]
    for leaf in walk.lists[1:end]:
        node, begin = tree.nodes[leaf], tree.links[leaf, BEGIN]
        whole = 4 * node[REACH] ** 2 < opening[0]  # well within the kernel's core, as a heap of copies is
        size = 1 if whole else tree.links[leaf, END] - begin
        if count + size + LANES > out.shape[1]:
            return -1
        for j in range(size):
            for f in range(dims):
                out[f, count + j] = node[f] if whole else tree.points[f, begin + j]
            out[dims, count + j] = node[MASS] if whole else 1
        count += size
    return count


@helper
def _feel(points: Any, axes: Any, count: int, here: Any, dof: Any, mode: int, terms: Any, force: Any) -> Any:
    """Write sum(k (here - y)), with k = m w u for REPEL and else m u. Returns the cost (not for ATTRACT), sum(k)."""
    stride, cost, stiffness = points.shape[1], splat(0.0), splat(0.0)
    for j in range(0, count, LANES):
        square = splat(0.0)
        for f in range(len(axes)):
            gap = here[f] - load(points, f * stride + j)
            square += gap * gap
        w, u = similarity(square, dof)
        m = where(first(count - j), load(points, len(axes) * stride + j), 0.0)
        k = m * u
        if mode == REPEL:
            cost, k = cost + m * w, k * w
        elif mode == WEIGH:
            cost -= m * log2(w + 1e-37)
        store(terms, j, k)
        stiffness += k
    for f in range(len(axes)):
        along = splat(0.0)
        for j in range(0, count, LANES):
            along += load(terms, j) * (here[f] - load(points, f * stride + j))
        force[f] = total(along)
    return total(cost), total(stiffness)


@kernel
def _sums(tree: Any, axes: Any, dof: Any, opening: Any, work: Any, places: Any, out: Any) -> bool:
    for i in range(len(places)):
        count = _cut(tree, axes, places[i], opening, work)
        if count < 0:
            return False
        out[i] = _feel(work.sources, axes, count, places[i], dof, REPEL, work.terms, work.vectors[1])[0]
    return True


@helper
def _begin(points: Any, axes: Any, columns: Any, weights: Any, dof: Any, work: Any, here: Any) -> None:
    """Take in a row's neighbours, and start on whichever of the heaviest has the least cost of attraction."""
    for j in range(len(columns)):
        for f in range(len(axes)):
            work.friends[f, j] = points[columns[j], f]
        work.friends[len(axes), j] = weights[j]
    bar, lowest = np.inf, np.inf
    for _ in range(STARTS):
        chosen, weight = -1, -1.0
        for j in range(len(columns)):
            if weight < weights[j] < bar:
                chosen, weight = j, weights[j]
        if chosen < 0:
            return
        bar, there = weight, points[columns[chosen]]
        cost = _feel(work.friends, axes, len(columns), there, dof, WEIGH, work.terms, work.vectors[0])[0]
        if cost < lowest:
            lowest = cost
            for f in range(len(axes)):
                here[f] = there[f]


@kernel
def _place(
    tree: Any, axes: Any, dof: Any, opening: Any, work: Any, points: Any, links: Any, scale: float, out: Any
) -> bool:
    """Steps are the gradient over the springs' stiffness, with momentum for as long as they go downhill."""
    offsets, columns, weights = links
    pull, push, step, centre = work.vectors[0], work.vectors[1], work.vectors[2], work.vectors[3]
    for i in range(len(out)):
        begin, end, here, count, strayed = offsets[i], offsets[i + 1], out[i], 0, np.inf
        _begin(points, axes, columns[begin:end], weights[begin:end], dof, work, here)
        for turn in range(STEPS if end > begin else 0):
            if strayed > ROAM**2:
                count = _cut(tree, axes, here, opening, work)
                if count < 0:
                    return False
                for f in range(len(axes)):
                    centre[f] = here[f]
            stiffness = _feel(work.friends, axes, end - begin, here, dof, ATTRACT, work.terms, pull)[1]
            stiffness += 0.5 * scale * _feel(work.sources, axes, count, here, dof, REPEL, work.terms, push)[1]
            slope = strayed = length = 0.0
            for f in range(len(axes)):
                pull[f] = (scale * push[f] - pull[f]) / stiffness
                slope += pull[f] * step[f] if turn else 0.0
            for f in range(len(axes)):
                step[f] = pull[f] + (0.7 * step[f] if slope > 0 else 0.0)
                here[f] += step[f]
                length, strayed = length + step[f] ** 2, strayed + (here[f] - centre[f]) ** 2
            if length < SETTLED**2:
                break
    return True


class Field:
    """`points` has a point a row. Results for a row never depend on the rows that are asked with it."""

    def __init__(self, points: Array, dof: float, theta: float, team: Team) -> None:
        rows, self._dims = points.shape
        self._team, self._dof, self._points, y = team, dof, self._widened(points), to_axes(points)
        self._axes, self._tree, self._opening = (0,) * len(y), None, (f4(0), f4(0))
        if theta:
            self._opening = opening_for(theta * FINENESS, 2, dof)
            self._tree = TreeBuilder(rows, len(y)).build(y, tight_radius(self._opening), team)
        some = np.random.default_rng(0).choice(rows, min(rows, LEVEL_ROWS), replace=False)
        self.level = max(float(self.sums(points[some]).mean(dtype=np.float64)) - 1, 1e-6)
        """The mean kernel sum of the map's own points: Z over the number of rows."""

    def _widened(self, points: Array) -> Array:
        return np.ascontiguousarray(points if self._dims > 1 else np.pad(points, ((0, 0), (0, 1))), f4)

    def _work(self, room: int, longest: int) -> Work:
        rows, width = self._points.shape
        sources = np.zeros((width + 1, room if self._tree else rows + 2 * LANES), f4)
        if self._tree is None:
            sources[:-1, :rows], sources[-1, :rows] = self._points.T, 1
        friends, terms = np.zeros((width + 1, padded(longest)), f4), np.zeros(padded(sources.shape[1] + longest), f4)
        return Work(make_scratch(room), np.zeros(16, f4), sources, friends, terms, np.zeros((4, width), f4))

    def _call(self, work: Any, longest: int, *args: Any) -> None:
        room, common = 1 << 12, (self._tree, self._axes, kernel_dof(self._dof), self._opening)
        while not work(*common, self._work(room, longest), *args):
            room *= 4

    def _pieces(self, rows: int) -> list[slice]:
        height = -(-rows // (4 * self._team.size)) or 1
        return [slice(at, min(at + height, rows)) for at in range(0, rows, height)]

    def sums(self, places: Array) -> Array:
        """The kernel's sum over the map, at each of the places."""
        places, out = self._widened(places), np.empty(len(places), f4)
        self._team.map(lambda some: self._call(_sums, 0, places[some], out[some]), self._pieces(len(out)))
        return out

    def place(self, offsets: Array, columns: Array, p: Array, exaggeration: float = 1.0) -> Array:
        """For each row of CSR, a minimum of exaggeration * sum(-p log w) + sum(w) / level. NaN if it has no links.

        That is what the row adds to the map's KL. `columns` must be points of the map.
        """
        if len(columns) and not 0 <= columns.min() <= columns.max() < len(self._points):
            raise ValueError("a neighbour lies outside the map")
        out = np.full((len(offsets) - 1, self._points.shape[1]), np.nan, f4)
        offsets, scale = offsets.astype(np.int64), 1 / (self.level * exaggeration)
        links, longest = (
            (columns.astype(np.int32, copy=False), p.astype(f4, copy=False)),
            np.diff(offsets).max(initial=0),
        )

        def some_rows(some: slice) -> None:
            mine = offsets[some.start : some.stop + 1], *links
            self._call(_place, int(longest), self._points, mine, scale, out[some])

        self._team.map(some_rows, self._pieces(len(out)))
        return np.ascontiguousarray(out[:, : self._dims])
