"""Preparation, neighbours and P of whole runs, against NumPy and SciPy."""

import numpy as np
import pytest
from scipy.spatial import cKDTree
from scipy.spatial.distance import cdist, pdist
from sklearn.decomposition import PCA

import bigtsne
from bigtsne.stages import pilot
from bigtsne.stages.table import Probing
from support import blobs, gaussian_weights, graph_of, in_input_order, reference_p, stored, stored_neighbors, stored_p


def recall(x, found, metric):
    rows, k = np.arange(0, len(x), len(x) // 400), found.shape[1]
    distances = cdist(x[rows], x, metric)
    distances[np.arange(len(rows)), rows] = np.inf
    assert all(len(set(row)) == k for row in found[rows].tolist())
    return (np.take_along_axis(distances, found[rows], 1) <= np.sort(distances)[:, k - 1, None] + 1e-6).mean()


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize(("search", "rows"), [("scan", 45_000), ("exact", 20_000), ("nndescent", 68_000)])
def test_recall_across_partitions(tmp_path, search, rows, metric):
    x = np.random.default_rng(0).normal(size=(rows, 8)).astype("f4") + 1  # no gaps for partitions to follow
    run = graph_of(x, tmp_path / "run", search=search, metric=metric, perplexity=4, recall=0.97)
    assert len(stored(run, "graph", "mass")) > 1
    assert run.status["graph"]["engine"] == search
    found = recall(x, stored_neighbors(run), metric)
    assert found > (0.9999 if search == "exact" else 0.96)
    assert run.quality["graph_recall"] == pytest.approx(found, abs=0.015)


@pytest.mark.parametrize(("metric", "search"), [("cityblock", "nndescent"), ("correlation", "exact")])
def test_other_metrics(tmp_path, metric, search):
    x = blobs(1500)[0]
    assert (
        recall(x, stored_neighbors(graph_of(x, tmp_path / "run", search=search, metric=metric, perplexity=5)), metric)
        > 0.95
    )


def test_a_higher_recall_takes_more_probes(tmp_path):
    x = np.random.default_rng(0).normal(size=(20_000, 16))
    low, high = (graph_of(x, tmp_path / str(r), search="scan", recall=r).status["graph"] for r in (0.8, 0.99))
    assert low["probes"] < high["probes"]
    assert 0.8 <= low["graph_recall"] < 0.99 <= high["graph_recall"]


def test_a_graph_that_falls_short_is_searched_again(tmp_path, monkeypatch):
    honest = pilot._probing_needed
    monkeypatch.setattr(pilot, "_probing_needed", lambda job, *rest: honest(job, *rest) if job.effort else Probing(1))
    x = np.random.default_rng(0).normal(size=(9000, 16))
    assert recall(x, stored_neighbors(graph_of(x, tmp_path / "run", search="scan")), "euclidean") > 0.95


def test_a_recall_past_the_cap_names_the_one_within_reach(tmp_path, monkeypatch):
    monkeypatch.setattr(pilot, "MOST_PROBES", 4)
    with pytest.raises(bigtsne.InputError, match=r"largest effort finds 0\.\d"):
        graph_of(np.random.default_rng(0).normal(size=(9000, 40)), tmp_path / "run", search="scan")


@pytest.mark.parametrize(
    ("rows", "options", "k", "scales"),
    [
        (8500, {"perplexity": 5}, 15, [5]),
        (400, {"perplexity": [5, 40]}, 120, [5, 40]),
        (400, {"affinity": "uniform"}, 15, []),
        (50, {}, 49, [30]),
        (300, {"theta": 0}, 299, [30]),
    ],
)
def test_p_against_a_reference(tmp_path, rows, options, k, scales):
    x = blobs(rows)[0].astype(float)
    assert abs(stored_p(graph_of(x, tmp_path / "run", **options)) - reference_p(x, k, scales)).sum() < 1e-3


def test_cosine_is_euclidean_on_unit_rows(tmp_path):
    x = blobs(400)[0] * np.geomspace(1e-100, 1e100, 400)[:, None]
    expected = reference_p(x / np.linalg.norm(x, axis=1, keepdims=True), 90, [30])
    assert abs(stored_p(graph_of(x, tmp_path / "run", metric="cosine")) - expected).sum() < 1e-3


def test_sigma_is_in_the_units_of_the_input(tmp_path):
    x = blobs(300)[0].astype(float) * 1000
    sigma = [gaussian_weights(d[1:] ** 2, 10)[1] for d in cKDTree(x).query(x, 31)[0]]
    graph = graph_of(x, tmp_path / "run", perplexity=10).status["graph"]
    assert graph["sigma"] == pytest.approx({"min": min(sigma), "mean": np.mean(sigma), "max": max(sigma)}, rel=2e-3)
    assert graph["rows_off_perplexity"] == 0


def prepared_distances(run):
    distances = pdist(in_input_order(run, np.concatenate(stored(run, "rows", "rows")))[:300])
    return distances / distances.mean()


def test_arcsinh_then_standardize(tmp_path):
    x = np.c_[blobs(20_000, 4)[0] * [1, 100, 1e4, 1e-200], np.full(20_000, 0.1)]
    expected = np.arcsinh(x[:, :4] / 5) * [1, 1, 1, 1e200]
    expected = pdist(((expected - expected.mean(0)) / expected.std(0))[:300])
    run = graph_of(x, tmp_path / "run", arcsinh=5, standardize=True, perplexity=3)
    np.testing.assert_allclose(prepared_distances(run), expected / expected.mean(), atol=1e-5)


@pytest.mark.parametrize(("rows", "width"), [(20_000, 30), (500, 2100)])
def test_pca_against_scikit_learn(tmp_path, rows, width):
    x = np.random.default_rng(0).normal(size=(rows, width)) / np.arange(1, width + 1) + 1e6
    expected = pdist(PCA(6, svd_solver="full").fit_transform(x)[:300])
    run = graph_of(x, tmp_path / "run", pca=6, perplexity=3)
    np.testing.assert_allclose(prepared_distances(run), expected / expected.mean(), atol=1e-4)
