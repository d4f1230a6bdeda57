"""Wide sparse rows, which stay sparse."""

import tracemalloc

import numpy as np
import pytest
import scipy.sparse
from scipy.spatial.distance import pdist
from sklearn.metrics import pairwise_distances

import bigtsne
from support import graph_of, in_input_order, purity, stored, stored_neighbors, stored_p


def documents(rows, width=3000):
    """Twenty topics, each with words of its own."""
    rng = np.random.default_rng(0)
    labels = rng.integers(20, size=rows)
    words = np.c_[labels[:, None] * 40 + rng.integers(40, size=(rows, 15)), rng.integers(width, size=(rows, 5))]
    return scipy.sparse.csr_array(
        (rng.random(words.size) + 0.5, words.ravel(), np.arange(rows + 1) * 20), (rows, width)
    ), labels


@pytest.mark.parametrize("options", [{}, {"metric": "cosine"}, {"arcsinh": 1, "standardize": True}], ids=str)
def test_unsorted_repeated_and_zero_entries_give_the_dense_rows_p(tmp_path, options):
    x = documents(500)[0]
    x.data[::7] = 0
    before = x.copy()
    found, expected = (
        graph_of(rows, tmp_path / name, perplexity=4, **options)
        for name, rows in (("sparse", x), ("dense", x.toarray()))
    )
    assert abs(stored_p(found) - stored_p(expected)).sum() < 2e-3
    assert found.status["graph"]["sigma"] == pytest.approx(expected.status["graph"]["sigma"], rel=1e-2)
    assert (x.indices == before.indices).all() and (x.data == before.data).all()


@pytest.mark.parametrize(("rows", "search", "metric"), [(42_000, "scan", "cosine"), (1200, "nndescent", "manhattan")])
def test_recall(tmp_path, rows, search, metric):
    x = documents(rows)[0]
    found, some = (
        stored_neighbors(graph_of(x, tmp_path / "run", search=search, metric=metric, perplexity=4)),
        slice(300),
    )
    x = scipy.sparse.csr_matrix(x.tocsc().tocsr())
    x.sum_duplicates()
    x.indices, x.indptr = x.indices.astype("i4"), x.indptr.astype("i4")
    distances = pairwise_distances(x[some], x, metric)
    assert (np.take_along_axis(distances, found[some], 1) <= np.sort(distances)[:, 12, None] + 1e-6).mean() > 0.94


@pytest.mark.parametrize("standardize", [False, True])
def test_sparse_pca_is_that_of_the_dense_rows(tmp_path, standardize):
    x = documents(600)[0]
    runs = (
        graph_of(rows, tmp_path / name, pca=19, standardize=standardize)
        for name, rows in (("a", x), ("b", x.toarray()))
    )
    found, expected = (pdist(in_input_order(run, np.concatenate(stored(run, "rows", "rows")))) for run in runs)
    np.testing.assert_allclose(found / found.mean(), expected / expected.mean(), atol=1e-4)


@pytest.mark.parametrize("pca", [None, 20])
def test_rows_are_never_dense_as_a_whole(pca):
    x, labels = documents(10_000, 50_000)  # 2 GB if dense
    bigtsne.TSNE(pca=pca, max_iter=1).fit(x[:200])  # compiling is not the run's memory
    tracemalloc.start()
    try:
        y = bigtsne.TSNE(pca=pca, random_state=0).fit_transform(x)
        assert tracemalloc.get_traced_memory()[1] < 500e6
    finally:
        tracemalloc.stop()
    assert purity(y, labels) > 0.98


def test_a_bad_value_and_an_empty_row(tmp_path):
    x = documents(300)[0].tolil()
    x[7, 2999], x[3] = np.nan, 0
    with pytest.raises(bigtsne.InputError, match="row 7, column 2999 is NaN"):
        bigtsne.run(x, tmp_path / "run")
    y = bigtsne.run(x, tmp_path / "run", metric="cosine", bad_rows="skip").embedding
    assert np.flatnonzero(np.isnan(y[:, 0])).tolist() == [3, 7]
