import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scipy.spatial import cKDTree
from scipy.spatial.distance import cdist
from sklearn.utils.estimator_checks import check_estimator

import bigtsne
from bigtsne.family import parametric
from bigtsne.stages.finished import reopen
from bigtsne.stages.table import input_order
from support import blobs, stored_p

torch = pytest.importorskip("torch")
X, KINDS = blobs(1000)
QUICK = {"hidden": (32, 32), "max_iter": 200, "batch_size": 256, "random_state": 0}


@pytest.fixture(autouse=True)
def one_thread():
    torch.set_num_threads(1)  # the tests share their cores


def accuracy(y):
    return (KINDS[cKDTree(y[:800]).query(y[800:])[1]] == KINDS[800:]).mean()


@pytest.mark.parametrize("learned", [False, True])
def test_the_gradient_against_finite_differences(learned):
    from bigtsne.family.network import cost

    ours, theirs = np.random.default_rng(0).normal(size=(2, 12, 3))

    def expected(ours, dof):
        w = (1 + cdist(ours, theirs, "sqeuclidean") / dof) ** -dof
        return -2 * np.log(w.diagonal()).mean() + np.log(w[~np.eye(12, dtype=bool)].mean())

    y, dof = torch.tensor(ours, requires_grad=True), torch.tensor(1.0, dtype=float, requires_grad=learned)
    cost(y, torch.tensor(theirs), dof, 2).backward()
    slopes = [(expected(ours + h, 1) - expected(ours - h, 1)) / 2e-6 for h in np.eye(36).reshape(-1, 12, 3) * 1e-6]
    np.testing.assert_allclose(y.grad.ravel(), slopes, atol=1e-7)
    assert not learned or dof.grad.item() == pytest.approx((expected(ours, 1 + 1e-6) - expected(ours, 1 - 1e-6)) / 2e-6)


def test_edges_are_drawn_in_proportion_to_p(tmp_path):
    run = bigtsne.run(X[:40], tmp_path / "run", perplexity=5, iterations=3)
    pairs = input_order(job := reopen(run.objects))[parametric._draw_edges(job, 400_000, np.random.default_rng(0))]
    np.testing.assert_allclose(
        np.bincount(pairs @ [40, 1], minlength=1600) / 4e5, stored_p(run).toarray().ravel(), atol=6e-4
    )


@pytest.mark.parametrize("options", [{}, {"n_components": 7, "dof": "learn"}, {"pca": 5, "metric": "cosine", "dof": 2}])
def test_held_out_rows_save_and_load(tmp_path, options):
    state = torch.get_rng_state()
    model = bigtsne.ParametricTSNE(**QUICK, **options).fit(X[:800])
    y = model.transform(X)
    assert y.shape == (1000, model.n_components) and accuracy(y) > 0.97 and (torch.get_rng_state() == state).all()
    assert model.dof_ != 1 if "dof" in options else model.dof_ == 1
    model.save(path := tmp_path / "model.safetensors")
    assert path.read_bytes()[8:9] == b"{"
    loaded = bigtsne.ParametricTSNE.load(path)
    np.testing.assert_array_equal(loaded.transform(X), y)
    assert loaded.get_params() == model.get_params() and loaded.dof_ == model.dof_
    np.testing.assert_array_equal(bigtsne.ParametricTSNE(**QUICK, **options).fit(X[:800]).transform(X), y)


def test_it_learns_from_a_run_in_rounds_and_reads_files_as_the_run_did(tmp_path, monkeypatch):
    frame = pd.DataFrame(X * np.geomspace(1, 1e4, 10) + 1e6).add_prefix("c").assign(kind=KINDS)
    run = bigtsne.run(frame[:800], tmp_path / "run", labels="kind", standardize=True, iterations=3)
    monkeypatch.setattr(parametric, "ROUND_VALUES", 7000)
    model = bigtsne.ParametricTSNE(**QUICK).fit(run)
    frame.iloc[:, ::-1].to_parquet(tmp_path / "all.parquet")
    y = model.transform(tmp_path / "all.parquet")
    assert accuracy(y) > 0.97
    np.testing.assert_array_equal(model.transform(frame.to_numpy()[:, :10]), y)
    frame.iloc[5, 2] = np.nan
    with pytest.raises(bigtsne.InputError, match='row 5, column "c2" is NaN'):
        model.transform(frame)


def test_check_estimator():
    check_estimator(bigtsne.ParametricTSNE(perplexity=2, hidden=(4,), max_iter=3), on_skip=None)


def test_refusals(tmp_path):
    many, wide = np.broadcast_to(np.float32(0), (5_000_001, 2)), np.zeros((40, 10_001))
    for options, data, message in (({}, many, "make a run"), ({}, wide, "pca"), ({"dof": 0}, X, "or 'learn'")):
        with pytest.raises(bigtsne.InputError, match=message):
            bigtsne.ParametricTSNE(**options).fit(data)
    torch.save({}, tmp_path / "pickled")
    with pytest.raises(bigtsne.InputError, match="cannot read"):
        bigtsne.ParametricTSNE.load(tmp_path / "pickled")


def test_without_pytorch_it_names_the_extra():
    code = "import sys, bigtsne; bigtsne.ParametricTSNE; assert 'torch' not in sys.modules; sys.modules['torch'] = None"
    done = subprocess.run([sys.executable, "-c", f"{code}; bigtsne.ParametricTSNE().fit([[0]])"], capture_output=True)
    assert b'needs the extra "parametric"' in done.stderr
