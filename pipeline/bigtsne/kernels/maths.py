"""Vector exponentials, 16-bit weights and the t-SNE kernel, built on `lanes`."""

from typing import Any

import numpy as np
from numba import types
from numba.extending import overload
from numpy.typing import NDArray

from bigtsne.kernels.compiler import helper
from bigtsne.kernels.lanes import maximum, splat, truncate, widen

Array = NDArray[Any]
f4 = np.float32
HUGE = f4(3e38)
_MANTISSA = float(2**23)


@helper
def exp2(x: Any) -> Any:
    """2^x for x <= 0, to about 3e-6; never below 2^-60, so that products stay normal numbers."""
    x = maximum(x, -60.0)
    whole = widen(truncate(x - 0.5))
    t = (x - whole) * np.log(2.0)
    series = 1.0 + t * (1.0 + t * (1 / 2 + t * (1 / 6 + t * (1 / 24 + t * (1 / 120)))))
    return series * truncate((whole + 127.0) * _MANTISSA)


@helper
def log2(x: Any) -> Any:
    """The base-2 logarithm of a positive normal number, to about 1e-6."""
    whole = widen(truncate(widen(x) * (1 / _MANTISSA) + 0.5)) - 127.0
    near_one = x * truncate((127.0 - whole) * _MANTISSA)
    t = (near_one - 1.0) / (near_one + 1.0)
    s = t * t
    return whole + t * (2 / np.log(2.0)) * (1.0 + s * (1 / 3 + s * (1 / 5 + s * (1 / 7))))


@helper
def to_half(value: Any) -> Any:
    """The float16 bits of a weight, held within the normal numbers: no edge rounds to nothing."""
    bits = f4(min(max(f4(value), f4(2.0**-14)), f4(65504)) * f4(2.0**-112)).view(np.uint32)
    return np.uint16((bits + 0x1000) >> 13)


@helper
def from_half(bits: Any) -> Any:
    return np.uint32(np.uint32(bits) << 13).view(f4) * f4(2.0**112)


def similarity(square: Any, dof: Any) -> Any:
    """(w, u) at a squared distance: u = 1 / (1 + d^2 / dof) and w = u^dof. `kernel_dof` gives the forms of dof."""


@overload(similarity, jit_options={"forceinline": True, "_nrt": False})
def _similarity(square, dof):  # type: ignore[no-untyped-def]
    def cauchy(square, dof):  # type: ignore[no-untyped-def]
        u = 1.0 / (1.0 + square)
        return u, u

    def student(square, dof):  # type: ignore[no-untyped-def]
        u = dof / (dof + square)
        return exp2(log2(u) * dof), u

    def gaussian(square, dof):  # type: ignore[no-untyped-def]
        return exp2(square * -np.log2(np.e)), splat(1.0)

    return cauchy if isinstance(dof, types.NoneType) else gaussian if isinstance(dof, types.Boolean) else student


def log_kernel(square: Array, dof: float) -> Array:
    """log(w), in NumPy."""
    return -square if dof == np.inf else -dof * np.log1p(square / dof)


def kernel_dof(dof: float) -> np.float32 | bool | None:
    """The form in which kernels take dof. Its type chooses their code: None for 1, and True for infinity."""
    return None if dof == 1 else True if dof == np.inf else f4(dof)


def padded(count: int) -> int:
    """Room for `count` values and for a vector that starts at any of them."""
    return (count + 31) // 16 * 16


def to_axes(points: Array) -> Array:
    """From a point a row to the kernels' form: an axis a row, padded. One dimension is two with a zero axis."""
    rows, dims = points.shape
    y = np.zeros((max(dims, 2), padded(rows)), f4)
    y[:dims, :rows] = points.T
    return y
