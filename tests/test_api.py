import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist
from sklearn.base import clone
from sklearn.neighbors import kneighbors_graph
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import bigtsne
from support import blobs, purity


def test_check_estimator():
    check_estimator(bigtsne.TSNE(perplexity=2, max_iter=20), on_skip=None)


def test_pipelines_clone_pickle_and_set_output():
    frame = pd.DataFrame(blobs(200)[0], index=[f"cell{i}" for i in range(200)]).add_prefix("pc")
    pipeline = make_pipeline(StandardScaler(), bigtsne.TSNE(random_state=0, max_iter=300)).set_output(
        transform="pandas"
    )
    y = pipeline.fit_transform(frame)
    assert list(y.columns) == ["tsne0", "tsne1"] and y.index.equals(frame.index)
    assert y.equals(clone(pipeline).fit_transform(frame))
    fitted = pickle.loads(pickle.dumps(pipeline))[-1]
    np.testing.assert_array_equal(fitted.embedding_, y)
    assert (fitted.n_iter_, fitted.n_features_in_, fitted.learning_rate_) == (300, 10, 50)
    assert 0 < fitted.kl_divergence_ < 1


def test_scikit_learns_names_map_to_ours(tmp_path):
    x = blobs(200)[0]
    theirs = bigtsne.TSNE(4, method="exact", learning_rate=50, max_iter=100, random_state=3, n_jobs=-1).fit_transform(x)
    ours = bigtsne.run(x, tmp_path / "run", dims=4, theta=0, learning_rate=200, iterations=100, seed=3)
    np.testing.assert_array_equal(theirs, ours.embedding)


def test_precomputed_distances_as_scikit_learn_takes_them():
    x, labels = blobs(400)
    for matrix in (cdist(x, x), kneighbors_graph(x, 91, mode="distance")):
        y = bigtsne.TSNE(metric="precomputed", init="random", random_state=0).fit_transform(matrix)
        assert purity(y, labels) > 0.98


def test_scanpy_plots_our_map():
    import anndata
    import matplotlib

    matplotlib.use("agg")
    import scanpy

    x, labels = blobs(300, 80)
    adata = anndata.AnnData(x)
    adata.obs["kind"] = pd.Categorical(labels.astype(str))
    assert "X_tsne" in bigtsne.tl.tsne(adata, copy=True).obsm and "X_tsne" not in adata.obsm
    adata.obsm["X_pca"] = x[:, :9]
    bigtsne.tl.tsne(adata, n_pcs=5, perplexity=20)
    np.testing.assert_array_equal(
        adata.obsm["X_tsne"], bigtsne.TSNE(perplexity=20, random_state=0).fit_transform(x[:, :5])
    )
    assert adata.uns["tsne"]["params"]["perplexity"] == 20
    assert len(scanpy.pl.tsne(adata, color="kind", show=False).collections[0].get_offsets()) == 300


def test_an_unknown_option_gets_the_list(tmp_path):
    with pytest.raises(bigtsne.InputError, match=r"'perplexitty'.*perplexity"):
        bigtsne.run(blobs(100)[0], tmp_path / "run", perplexitty=3)


SCRIPT = """
import os, signal, numba, numpy as np, scipy.linalg, sklearn, threadpoolctl, bigtsne
def state():
    return dict(os.environ), threadpoolctl.threadpool_info(), numba.get_num_threads(), signal.getsignal(signal.SIGINT)
state()
before, x = state(), np.random.default_rng(0).normal(size=(300, 9))
y = bigtsne.TSNE(random_state=0, pca=5).fit_transform(x)
assert (bigtsne.run(x, "run", pca=5, workers=1).embedding == y).all()
assert state() == before, (state(), before)
"""


def test_a_script_needs_no_guard_hears_nothing_and_keeps_its_settings(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    done = subprocess.run([sys.executable, "script.py"], cwd=tmp_path, capture_output=True, text=True, timeout=200)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")
