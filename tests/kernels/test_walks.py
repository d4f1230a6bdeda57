import numpy as np
import scipy.sparse

from bigtsne.descent.edges import from_matrix
from bigtsne.kernels import walks


def test_exits_are_in_proportion_to_the_weights():
    p = scipy.sparse.random_array((30, 30), density=0.7, rng=0).toarray() ** 3
    p[7] = 0
    graph, rng = from_matrix(scipy.sparse.csr_array(p)).load(0), np.random.default_rng(0)
    drawn = np.hstack([walks.exits(graph, 0, rng) for _ in range(300)])
    p[7, 7] = 1
    np.testing.assert_allclose((drawn[:, :, None] == np.arange(30)).mean(1), p / p.sum(1)[:, None], atol=0.01)


def test_walks_end_where_the_linear_system_says():
    table = np.random.default_rng(0).integers(40, size=(40, walks.EXITS)).astype("i4")
    step = (table[:, :, None] == np.arange(40)).mean(1)
    ends = walks.walk(np.where(table < 5, -1 - table, table), np.arange(5, dtype="i4"), range(1, 5), 20_000, 10**6, 0)
    for start, found in enumerate(ends, 1):
        stops, free = np.delete(np.arange(5), start), np.r_[start, 5:40]
        expected = np.linalg.solve(np.eye(36) - step[np.ix_(free, free)], step[np.ix_(free, stops)])[0]
        np.testing.assert_allclose(np.bincount(found, minlength=5)[stops] / len(found), expected, atol=0.012)


def test_a_walk_with_no_landmark_to_reach_ends():
    table = np.tile(np.array([[1], [-1], [2]], "i4"), walks.EXITS)
    assert (walks.walk(table, np.array([0, 2], "i4"), range(2), 64, 1000, 0) == -1).all()
