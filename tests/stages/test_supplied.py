"""Distances and similarities in place of features."""

import numpy as np
import pytest
import scipy.sparse
from scipy.spatial.distance import cdist
from sklearn.neighbors import kneighbors_graph

import bigtsne
from support import Steps, blobs, graph_of, purity, reference_p, stored_p

X, LABELS = blobs(2500)


def graph(k, x=X):
    return scipy.sparse.csr_array(kneighbors_graph(x.astype(float), k, mode="distance"))


@pytest.mark.parametrize("scale", [1, 1e-200, 1e200])
def test_distances_give_the_p_of_the_features(tmp_path, scale):
    expected = reference_p(X.astype(float), 30, [10])
    for name, matrix in (("dense", cdist(X, X) * scale), ("sparse", graph(40) * scale)):
        assert abs(stored_p(graph_of(matrix, tmp_path / name, kind="distances", perplexity=10)) - expected).sum() < 1e-3


def test_a_thin_graph_gets_uniform_weights_unless_a_perplexity_is_asked_for(tmp_path):
    run = bigtsne.run(graph(14), tmp_path / "run", kind="distances", listener=(steps := Steps()))
    assert abs(stored_p(run) - reference_p(X, 14, [])).sum() < 1e-3
    assert run.status["graph"]["weights"] == "uniform" and "uniform" in steps.notes[-1]
    assert purity(run.embedding, LABELS) > 0.98 and run.quality["recall"] > 0.3
    with pytest.raises(bigtsne.InputError, match="graph's 14 a row"):
        bigtsne.run(graph(14), tmp_path / "other", kind="distances", perplexity=30)


def test_a_dirty_graph_is_cleaned_and_counted(tmp_path):
    good, rows = graph(14), np.arange(2500)
    columns, values = good.indices.reshape(-1, 14), good.data.reshape(-1, 14)
    columns = np.c_[columns, rows, np.full(2500, -1), columns[:, 0], (rows + 1000) % 2500, (rows + 1001) % 2500]
    values = np.c_[values, np.zeros(2500), np.ones(2500), values[:, 0] + 1, np.full(2500, np.inf), np.full(2500, -1)]
    np.savez(
        tmp_path / "g.npz",
        format="csr",
        shape=good.shape,
        data=values.ravel(),
        indices=columns.ravel(),
        indptr=np.arange(2501) * 19,
    )
    run = graph_of(tmp_path / "g.npz", tmp_path / "run", kind="distances")
    assert abs(stored_p(run) - reference_p(X, 14, [])).sum() < 1e-3
    assert run.status["graph"]["dropped_entries"] == 5 * 2500


def test_ragged_rows_and_zero_distances(tmp_path):
    edges = graph(60).tocoo()
    keep = (np.arange(edges.nnz) % 60 < edges.row % 60 + 25) & (edges.row != 5) & (edges.col != 5)
    values = np.where(edges.row == 9, 0, edges.data)
    matrix = scipy.sparse.coo_array((values[keep], (edges.row[keep], edges.col[keep])), edges.shape)
    run = bigtsne.run(matrix, tmp_path / "run", kind="distances")
    assert (stored_p(run)[[9]].toarray()[0, edges.col[keep & (edges.row == 9)]] > 0).all()
    assert run.status["graph"]["rows_off_perplexity"] > 200
    assert purity(run.embedding, LABELS) > 0.98


@pytest.mark.parametrize("wrap", [np.asarray, scipy.sparse.csc_array])
def test_similarities_are_cleared_symmetrised_and_normalised(tmp_path, wrap):
    counts = np.random.default_rng(0).poisson(0.02 + 0.5 * (LABELS[:600, None] == LABELS[:600])) + 99 * np.eye(
        600, dtype=int
    )
    expected = (counts + counts.T) * (1 - np.eye(600))
    run = bigtsne.run(wrap(counts), tmp_path / "run", kind="similarities")
    assert abs(stored_p(run) - expected / expected.sum()).sum() < 1e-3
    assert purity(run.embedding, LABELS[:600]) > 0.98


@pytest.mark.parametrize(
    ("matrix", "options", "message"),
    [
        (X, {"kind": "distances"}, "square"),
        (-np.ones((50, 50)), {"kind": "similarities"}, "row 0, column 1 is -1"),
        (np.full((50, 50), np.nan), {"kind": "distances"}, "row 0, column 1 is nan"),
        (np.eye(50), {"kind": "similarities"}, "nothing to map"),
        (np.ones((50, 50)), {"kind": "distances", "pca": 5}, "--pca has no meaning"),
    ],
)
def test_bad_matrices(tmp_path, matrix, options, message):
    with pytest.raises(bigtsne.InputError, match=message):
        bigtsne.run(matrix, tmp_path / "run", **options)
