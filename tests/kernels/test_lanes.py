import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numba.core import config

from bigtsne.kernels import lanes as v
from bigtsne.kernels.compiler import LANES, kernel
from bigtsne.kernels.maths import exp2, from_half, log2, to_half


@kernel
def _elementwise(a, b, out):
    x, y = v.load(a, 0), v.load(b, 0)
    results = (x + y, x - 2, 3 * y, x / y, v.minimum(x, y), v.maximum(x, 0.5), v.where(x < y, x, 7), v.sqrt(y))
    for i in range(8):
        v.store(out, i * LANES, results[i])
    v.store(out, 8 * LANES, v.widen(v.truncate(x)))
    v.store(out, 9 * LANES, exp2(0 - y))
    v.store(out, 10 * LANES, log2(y))
    return v.total(x), v.least(x), v.most(x), v.count((x < y) & ~v.first(3))


@given(st.integers(0, 2**32))
def test_arithmetic_matches_numpy(seed):
    rng = np.random.default_rng(seed)
    x, y = rng.normal(0, 9, LANES).astype("f4"), np.exp(rng.uniform(-9, 4, LANES)).astype("f4")
    out = np.empty((11, LANES), "f4")
    sums = _elementwise(x, y, out)
    expected = [x + y, x - 2, 3 * y, x / y, np.minimum(x, y), np.maximum(x, 0.5), np.where(x < y, x, 7), np.sqrt(y)]
    np.testing.assert_allclose(out[:10], [*expected, np.trunc(x), 2.0**-y], rtol=1e-5)
    np.testing.assert_allclose(out[10], np.log2(y), atol=2e-5)
    np.testing.assert_allclose(sums, [x.sum(), x.min(), x.max(), (x < y)[3:].sum()], atol=1e-4)


@kernel
def _pack(values, keep, out):
    return v.pack(out, 1, v.load(values, 0), v.load(keep, 0) < 0.5)


@given(st.lists(st.booleans(), min_size=LANES, max_size=LANES))
def test_pack_moves_integers_unchanged_and_writes_nothing_else(keep):
    values, out = np.arange(2**31 - LANES, 2**31).astype("i4"), np.zeros(LANES + 2, "i4")  # NaN, as floats
    assert _pack(values, 1 - np.array(keep, "f4"), out) == sum(keep)
    assert out.tolist() == [0, *values[keep], *[0] * (LANES + 1 - sum(keep))]


@kernel
def _gather(wide, narrow, rows, out):
    for i, column in enumerate(v.gather4(wide, 3, rows, 1)):
        v.store(out, i * LANES, column)
    for i, column in enumerate(v.gather2(narrow, 0, rows, 1)):
        v.store(out, (4 + i) * LANES, column)


def test_gather():
    rng = np.random.default_rng(0)
    wide, narrow, rows = (
        rng.random((50, 9), "f4"),
        rng.random((50, 2), "f4"),
        rng.integers(50, size=LANES + 1, dtype="u4"),
    )
    out = np.empty((6, LANES), "f4")
    _gather(wide, narrow, rows, out)
    np.testing.assert_array_equal(out.T, np.hstack([wide[rows[1:], 3:7], narrow[rows[1:]]]))


@kernel
def _halves(values, bits, out):
    for i in range(LANES):
        bits[i] = to_half(values[i])
        out[1, i] = from_half(bits[i])
    v.store(out, 0, v.load(bits, 0))


def test_weights_are_ieee_float16_and_never_zero():
    values = np.r_[0, 1e9, np.geomspace(1e-4, 6e4, LANES - 2)].astype("f4")
    bits, out = np.empty(LANES, "u2"), np.empty((2, LANES), "f4")
    _halves(values, bits, out)
    expected = np.clip(values, 2.0**-14, 65504).astype("f2")
    np.testing.assert_array_equal([bits.view("f2"), *out], [expected] * 3)


@pytest.mark.skipif(not config.BOUNDSCHECK, reason="runs under test_targets.py")
def test_bounds_checks_cover_vectors():
    with pytest.raises(IndexError):
        _pack(np.zeros(LANES - 1, "i4"), np.zeros(LANES, "f4"), np.zeros(LANES + 2, "i4"))
