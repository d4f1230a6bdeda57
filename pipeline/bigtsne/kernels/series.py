"""The far field around a tree node: a third-order Taylor series of the kernel sum.

Coefficients are its derivatives, in the order 1, x, y, xx, xy, yy, xxx, xxy, xyy, yyy, and then those with
z: z, xz, yz, zz, xxz, xyz, yyz, xzz, yzz, zzz. The repulsion is minus half the gradient, for any dof.
"""

from typing import Any

from bigtsne.kernels.compiler import LANES, helper
from bigtsne.kernels.lanes import first, gather4, load, splat, store, total, where
from bigtsne.kernels.maths import f4, similarity
from bigtsne.kernels.tree import MASS, XZ, X, Y, Z

TERMS = 20


@helper
def add_sources(nodes: Any, axes: Any, dof: Any, core: Any, node: Any, far: Any, size: int, t: Any, sums: Any) -> None:
    """Add the nodes far[:size], with their quadrupoles, to the series `t` around `node`. `core` is dof."""
    terms, zero = TERMS if len(axes) == 3 else TERMS // 2, splat(0.0)
    second, third = f4(-2 * (core + 1) / core), f4(-2 * (core + 2) / core)
    for term in range(terms):
        store(sums, term * LANES, zero)
    for at in range(0, size, LANES):
        x, y, z, _ = gather4(nodes, X, far, at)
        m, xx, xy, yy = gather4(nodes, MASS, far, at)
        xz, yz, zz, _ = gather4(nodes, XZ, far, at) if len(axes) == 3 else (zero, zero, zero, zero)
        x, y, z = node[X] - x, node[Y] - y, node[Z] - z if len(axes) == 3 else zero
        w, u = similarity(x * x + y * y + z * z, dof)
        w = where(first(size - at), w, 0.0)
        d1 = -2.0 * w * u
        d2 = second * u * d1
        d3 = third * u * d2
        qx, qy, qz = xx * x + xy * y + xz * z, xy * x + yy * y + yz * z, xz * x + yz * y + zz * z
        trace, qq = 0.5 * (xx + yy + zz), 0.5 * (qx * x + qy * y + qz * z)
        radial = m * d1 + trace * d2 + qq * d3
        a, b, c = m * d1, m * d2, m * d3
        cx, cy, cz = b + c * x * x, b + c * y * y, b + c * z * z
        values = (
            m * w + trace * d1 + qq * d2, radial * x + d2 * qx, radial * y + d2 * qy,
            a + b * x * x, b * x * y, a + b * y * y,
            x * (cx + 2.0 * b), y * cx, x * cy, y * (cy + 2.0 * b),
            radial * z + d2 * qz, b * x * z, b * y * z, a + b * z * z,
            z * cx, c * x * y * z, z * cy, x * cz, y * cz, z * (cz + 2.0 * b),
        )  # fmt: skip
        for term in range(terms):
            store(sums, term * LANES, load(sums, term * LANES) + values[term])
    for term in range(terms):
        t[term] += total(load(sums, term * LANES))


@helper
def evaluate(t: Any, axes: Any, x: Any, y: Any, z: Any) -> Any:
    """The series' value, gradient and Hessian (xx, xy, yy, xz, yz, zz) at vectors of offsets."""
    xx, xy, yy = t[6] * x + t[7] * y, t[7] * x + t[8] * y, t[8] * x + t[9] * y
    xz = yz = zz = splat(0.0)
    if len(axes) == 3:
        xx, xy, yy = xx + t[14] * z, xy + t[15] * z, yy + t[16] * z
        xz, yz = t[14] * x + t[15] * y + t[17] * z, t[15] * x + t[16] * y + t[18] * z
        zz = t[17] * x + t[18] * y + t[19] * z
    hx, hy, hz = t[3] * x + t[4] * y + t[11] * z, t[4] * x + t[5] * y + t[12] * z, t[11] * x + t[12] * y + t[13] * z
    cx, cy, cz = xx * x + xy * y + xz * z, xy * x + yy * y + yz * z, xz * x + yz * y + zz * z
    value = t[0] + x * (t[1] + 0.5 * hx + cx * (1 / 6)) + y * (t[2] + 0.5 * hy + cy * (1 / 6))
    value += z * (t[10] + 0.5 * hz + cz * (1 / 6))
    gradient = t[1] + hx + 0.5 * cx, t[2] + hy + 0.5 * cy, t[10] + hz + 0.5 * cz
    return value, gradient, (t[3] + xx, t[4] + xy, t[5] + yy, t[11] + xz, t[12] + yz, t[13] + zz)


@helper
def shift(t: Any, axes: Any, old: Any, new: Any, out: Any, scratch: Any) -> None:
    """Write to `out` the same series around the node `new`. `out` may be `t`."""
    z = splat(new[Z] - old[Z]) if len(axes) == 3 else splat(0.0)
    value, g, h = evaluate(t, axes, splat(new[X] - old[X]), splat(new[Y] - old[Y]), z)
    for term in range(TERMS):
        out[term] = t[term]
    moved = value, g[0], g[1], h[0], h[1], h[2], g[2], h[3], h[4], h[5]
    for i in range(10 if len(axes) == 3 else 6):
        store(scratch, 0, moved[i])
        out[i if i < 6 else i + 4] = scratch[0]
