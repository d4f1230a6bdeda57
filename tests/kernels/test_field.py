import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.spatial import cKDTree
from scipy.spatial.distance import cdist

from bigtsne.kernels.field import Field
from bigtsne.kernels.hashes import row_hashes
from bigtsne.kernels.team import Team


@pytest.mark.parametrize(("dims", "theta", "dof"), [(1, 0.5, 1), (2, 0.5, 1), (2, 0.5, 0.6), (3, 0.5, 2), (5, 0, 1)])
def test_a_placed_row_is_at_a_minimum_of_its_cost(dims, theta, dof):
    rng = np.random.default_rng(0)
    points = (rng.normal(size=(3000, dims)) * 8).astype("f4")
    near, p = cKDTree(points).query(points[:40] + 0.3, 20)[1], rng.dirichlet(np.ones(20), 40)

    def w(y):
        return (1 + cdist(y, points, "sqeuclidean") / dof) ** -dof

    level = w(points).sum(1).mean() - 1

    def cost(y):
        return -1.5 * (p * np.log(np.take_along_axis(w(y), near, 1))).sum(1) + w(y).sum(1) / level

    field = Field(points, dof, theta, Team(2))
    assert field.level == pytest.approx(level, rel=0.04)
    y = field.place(np.arange(41) * 20, near.ravel(), p.ravel(), 1.5)
    slopes = [(cost(y + h) - cost(y - h)) / 2e-4 for h in np.eye(dims) * 1e-4]
    assert np.abs(slopes).max() < 0.04 and (cost(y) < cost(points[near[:, 0]]) + 1e-3).all()


@given(arrays("f4", (5, 4), elements=st.sampled_from([0.0, -0.0, 1.0, -1.0, 2.5])))
def test_row_hashes_follow_the_values_alone(x):
    hashes = row_hashes(x)
    assert (hashes == row_hashes(x.astype(float))).all() and (hashes == row_hashes(scipy.sparse.csr_array(x))).all()
    assert ((hashes[:, None] == hashes) == (x[:, None] == x).all(2)).all()


def test_a_heap_of_copies_and_rows_without_links():
    points = np.vstack([np.zeros((50_000, 2)), np.random.default_rng(0).normal(size=(20_000, 2))]).astype("f4")
    field = Field(points, 1, 0.05, Team(1))  # so fine that the first buffers are too small
    assert field.sums(points[-3:]) == pytest.approx(
        (1 / (1 + cdist(points[-3:], points, "sqeuclidean"))).sum(1), rel=1e-3
    )
    placed = field.place(np.array([0, 0, 2]), np.array([0, 69_999]), np.array([0.5, 0.5]))
    assert np.isnan(placed[0]).all() and np.isfinite(placed[1]).all()
