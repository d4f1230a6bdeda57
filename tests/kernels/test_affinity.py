import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st

from bigtsne.kernels.graph import WEIGHT_SCALE, outbox, row_sums, symmetrise, thin
from bigtsne.kernels.perplexity import conditional
from support import entropy, gaussian_weights


@given(st.integers(3, 300), st.floats(0.05, 0.95), st.integers(-30, 30), st.sampled_from([0, 100]))
def test_entropy_meets_the_perplexity_at_any_scale(k, share, power, offset):
    """An offset of 100 puts all distances within 1% of each other."""
    square = ((np.random.default_rng(k).random((5, k)) + offset) * 10.0**power).astype("f4")
    perplexity = 1.2 + share * (k - 1.2)
    p, sigma = conditional(square, (perplexity,))
    np.testing.assert_allclose(entropy(p.astype(float)), np.log(perplexity), atol=3e-4)
    weights, width = gaussian_weights(square[0].astype(float), perplexity)
    np.testing.assert_allclose(p[0], weights, atol=2e-4)
    np.testing.assert_allclose(sigma[0, 0], width, rtol=0.01)


def test_a_tight_cluster_among_far_neighbours():
    square = np.r_[np.linspace(1, 2, 50), np.full(40, 1e25)].astype("f4")[None]
    np.testing.assert_allclose(np.exp(entropy(conditional(square, (30,))[0])), 30, rtol=1e-3)


def test_too_many_ties_share_the_weight_and_are_reported():
    p, sigma = conditional(np.r_[np.zeros(40), np.ones(50)].astype("f4")[None], (30,))
    np.testing.assert_allclose(p[0], np.r_[np.full(40, 1 / 40), np.zeros(50)], atol=1e-7)
    assert np.isnan(sigma).all()


def symmetric_parts(ids, p, shift):
    height, starts = 1 << shift, range(0, len(ids), 1 << shift)
    boxes = [outbox(ids[at : at + height], p[at : at + height], shift, len(starts)) for at in starts]
    letters = [np.split(words, offsets[1:-1]) for words, offsets in boxes]
    return [
        symmetrise(
            len(ids[at : at + height]),
            list(zip(starts, letters[i], strict=True)),
            [(start, box[i]) for start, box in zip(starts, letters, strict=True)],
        )
        for i, at in enumerate(starts)
    ]


def dense(graph, width):
    end = graph.offsets[-1]
    arrays = graph.weights[:end].view("f2") / np.float64(WEIGHT_SCALE), graph.columns[:end], graph.offsets
    return scipy.sparse.csr_array(arrays, (len(graph.offsets) - 1, width)).toarray()


def random_edges(rows, k, hub=False):
    rng = np.random.default_rng(rows)
    keys = rng.random((rows, rows)) + np.eye(rows) * 9
    keys[:, 0] -= hub
    return np.argsort(keys)[:, :k].astype("i4"), rng.dirichlet(np.ones(k) / 2, rows).astype("f4")


@given(st.integers(2, 400), st.integers(1, 60), st.integers(3, 16), st.booleans())
def test_symmetric_p_matches_dense_numpy(rows, k, shift, hub):
    ids, p = random_edges(rows, min(k, rows - 1), hub)
    expected = np.zeros((rows, rows))
    np.put_along_axis(expected, ids, p, 1)
    parts = symmetric_parts(ids, p, shift)
    found = np.vstack([dense(part, rows) for part in parts])
    np.testing.assert_allclose(found, (expected + expected.T) / 2, rtol=2e-3, atol=1e-6)
    np.testing.assert_array_equal(found, found.T)
    assert sum(part.offsets[-1] for part in parts) == np.count_nonzero(found)
    np.testing.assert_allclose(np.concatenate([row_sums(part) for part in parts]), found.sum(1), rtol=1e-5)


def test_columns_near_the_row_limit_are_exact():
    target = 2**31 - 2000
    words, offsets = outbox(np.array([[target]], "i4"), np.ones((1, 1), "f4"), 16, 2**15)
    graph = symmetrise(1, [(target >> 16 << 16, words[offsets[target >> 16] :])], [])
    assert graph.columns[0] == target
    assert graph.offsets.dtype == np.int64


def test_an_unfilled_neighbour_never_means_the_last_row():
    with pytest.raises(ValueError, match="outside"):
        outbox(np.array([[-1]], "i4"), np.ones((1, 1), "f4"), 16, 1)


@pytest.mark.parametrize("keep", [16, 32, 128])
def test_a_sample_of_edges_is_unbiased_and_keeps_each_rows_mass(keep):
    (graph,) = symmetric_parts(*random_edges(100, 40), 16)
    samples = [dense(thin(graph, keep, np.random.default_rng(seed)), 100) for seed in range(1000)]
    whole = dense(graph, 100)
    np.testing.assert_allclose(samples[0].sum(1), whole.sum(1), rtol=2e-3)
    assert np.abs(np.mean(samples, 0) - whole).sum() < 0.04 * whole.sum()
