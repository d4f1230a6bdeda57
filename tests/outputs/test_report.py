import shlex

import numpy as np
import pytest
import scipy.sparse
from scipy.spatial.distance import cdist
from sklearn.datasets import load_digits
from sklearn.manifold import trustworthiness
from sklearn.neighbors import NearestNeighbors

import bigtsne
from bigtsne.stages import assess
from support import SURVIVAL, blobs, cli, stored

X, KINDS = blobs(600)


def nearest(x, k, metric="euclidean"):
    return NearestNeighbors(n_neighbors=k, metric=metric).fit(x).kneighbors()[1]


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_figures_agree_with_scikit_learn(tmp_path, metric):
    x, digits = load_digits(return_X_y=True)
    x = x + np.random.default_rng(0).normal(0, 0.01, x.shape)  # no ties
    run = bigtsne.run(x, tmp_path / "run", labels=digits, metric=metric)
    figures, y = run.report(tmp_path / "report.html"), run.embedding
    assert figures["trustworthiness"] == pytest.approx(trustworthiness(x, y, n_neighbors=10, metric=metric), abs=1e-6)
    assert list(figures["recall"]) == [1, 5, 10, 30, 90] and figures["findings"] == []
    for k, share in figures["recall"].items():
        assert share == pytest.approx(
            (nearest(x, k, metric)[:, :, None] == nearest(y, k)[:, None]).any(2).mean(), abs=1e-4
        )
    errors = [(digits[near[:, 0]] != digits).mean() for near in (nearest(y, 1), nearest(x, 1, metric))]
    assert list(figures["label_error"].values()) == pytest.approx(errors)


def test_sampled_ranks_estimate_trustworthiness(tmp_path, monkeypatch):
    x = np.random.default_rng(0).normal(size=(3000, 8))
    run = bigtsne.run(x, tmp_path / "run", iterations=200)
    monkeypatch.setattr(assess, "MOST_RANKING_ROWS", 300)
    found = run.report(tmp_path / "report.html")["trustworthiness"]
    assert found == pytest.approx(trustworthiness(x, run.embedding, n_neighbors=10), abs=0.005)


def test_the_curve_is_the_kl_along_the_way(tmp_path, medium):
    run = bigtsne.run(medium, tmp_path / "run", **SURVIVAL)
    (curve,), (frames,) = stored(run, "descent", "curve"), stored(run, "descent", "frames")
    weights = np.concatenate(stored(run, "graph", "weights")).astype(float)
    p = weights[weights > 0] / weights.sum()
    assert curve[0, 1] == pytest.approx((p * np.log(p * 42_000**2)).sum(), abs=0.06)  # at the start, Q is uniform
    assert curve[-1].tolist() == pytest.approx([120, run.quality["kl"]]) and frames[0].std() < 1e-3 < frames[-1].std()


@pytest.mark.parametrize(
    ("data", "options", "finding"),
    [
        (X[:60], {}, "too high for 60 rows"),
        (np.vstack([X, X[:200]]), {}, "50% of the rows have exact duplicates"),
        (X, {"iterations": 110}, "had not settled"),
        (np.random.default_rng(0).normal(size=(600, 200)), {}, "Trustworthiness is only"),
        (X[:4], {"perplexity": 2.5}, "too high"),
    ],
)
def test_findings(tmp_path, data, options, finding):
    assert finding in " ".join(bigtsne.run(data, tmp_path / "run", **options).report(tmp_path / "r.html")["findings"])


def test_every_kind_of_run_has_a_report(tmp_path):
    wide = scipy.sparse.csr_array(np.pad(np.maximum(X, 0), ((0, 0), (0, 300))))
    runs = [bigtsne.run(cdist(X, X), tmp_path / "a", kind="distances", labels=KINDS, dims=1)]
    runs += [bigtsne.run(wide[:500], tmp_path / "b", labels=KINDS[:500], dims=3, affinity="uniform")]
    runs += [bigtsne.update(runs[-1], wide, tmp_path / "c", labels=KINDS)]
    assert all(run.report(tmp_path / "r.html")["label_error"]["map"] < 0.02 for run in runs)


def test_the_page_in_a_browser(tmp_path, odd_run, browser):
    cli("report", odd_run.path, tmp_path / "report.html")
    browser.get((tmp_path / "report.html").as_uri())
    text = browser.find_element("tag name", "body").text
    assert all(words in text for words in ("<run>", "1-NN error of <b>kind</b> in the map", "optimize", "--perplexity"))
    assert browser.execute_script("return [...document.images].filter(i => i.naturalWidth > 500).length") == 6
    assert not browser.find_elements("css selector", "script, b, link, a") and not browser.get_log("browser")
    command = shlex.split(browser.find_element("tag name", "pre").text)
    cli(*(tmp_path / "again" if word == odd_run.path else word for word in command[1:]))
    np.testing.assert_array_equal(bigtsne.open(tmp_path / "again").embedding, odd_run.embedding)
    assert "part of the run" in cli("report", odd_run.path, f"{odd_run.path}/r.html", expect=2).stderr
