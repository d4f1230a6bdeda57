import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from bigtsne.kernels.cells import choose_probes, cut_into_cells
from bigtsne.kernels.nearest import Search, group


@given(st.integers(2, 1500), st.integers(1, 70), st.integers(1, 120), st.booleans(), st.integers(-15, 15))
def test_search_matches_brute_force(rows, width, k, ties, power):
    rng, k = np.random.default_rng(rows), min(k, rows - 1)
    x = ((rng.integers(2, size=(rows, width)) if ties else rng.normal(size=(rows, width))) * 10.0**power).astype("f4")
    base = 2**31 - 3000  # far beyond what a float32 counts exactly
    ids = np.arange(min(rows, 37))
    search = Search(x[ids], k, ids + base)
    for at in range(0, rows, 400):
        search.scan_all(x[at : at + 400], base + at)
    found, square = search.result(), cdist(x[ids], x, "sqeuclidean")
    square[ids, ids] = np.inf
    np.testing.assert_allclose(np.sort(found.square), np.sort(square)[:, :k], rtol=1e-4)
    np.testing.assert_allclose(np.take_along_axis(square, found.ids - base, 1), found.square, rtol=1e-4)
    assert all(len(set(row)) == k for row in found.ids.tolist())


def test_unfilled_places_are_marked():
    x = np.eye(4, dtype="f4")
    assert np.sort(Search(x[:1], 5, np.arange(1)).scan_all(x).result().ids).tolist() == [[-1, -1, 1, 2, 3]]


@pytest.mark.parametrize("copies", [0, 2500])
def test_cells_hold_every_row_once_and_stay_small(copies):
    x = np.random.default_rng(0).normal(size=(4000, 5)).astype("f4")
    x[:copies] = 1
    order, sizes, centres = cut_into_cells(x, 50)
    assert sorted(order) == list(range(4000))
    assert 0 < sizes.min() <= sizes.max() <= 200
    np.testing.assert_allclose(centres, [cell.mean(0) for cell in np.split(x[order], np.cumsum(sizes)[:-1])], atol=1e-4)


def test_probes_are_the_nearest_other_cells():
    x = np.random.default_rng(0).normal(size=(3000, 4)).astype("f4")
    order, sizes, centres = cut_into_cells(x, 50)
    home = np.repeat(np.arange(len(sizes)), sizes)
    square = cdist(x[order], centres)
    square[np.arange(3000), home] = np.inf
    np.testing.assert_array_equal(
        np.sort(choose_probes(x[order], home, centres, 5)), np.sort(np.argsort(square)[:, :5])
    )


def test_group_refuses_keys_outside_its_buffers():
    with pytest.raises(ValueError, match="keys must lie"):
        group(np.array([0, 3]), 3)
