"""Whole runs, judged by their scores."""

import numpy as np
import pytest
from PIL import Image
from scipy.spatial.distance import pdist
from sklearn.datasets import load_digits
from sklearn.manifold import TSNE

import bigtsne
from score import Judge, worse
from support import blobs, purity


def test_digits_are_as_good_as_scikit_learns(tmp_path):
    x, labels = load_digits(return_X_y=True)
    judge, run = Judge(x, labels), bigtsne.run(x, tmp_path / "run")
    ours, peer = judge(run.embedding), TSNE(random_state=0).fit(x)
    assert set(worse(ours, judge(peer.embedding_))) <= {"global"}  # the one score that a single seed leaves noisy
    assert run.quality["recall"] == pytest.approx(ours["recall"], abs=0.003)
    assert run.quality["kl"] == pytest.approx(peer.kl_divergence_, abs=0.04)


@pytest.mark.parametrize("rows", [12_000, 101_000])
def test_the_fast_schedule_is_as_good_as_classic(tmp_path, rows):
    x, labels = blobs(rows, 6)
    judge = Judge(x, labels, 1000)
    fast = bigtsne.run(x, tmp_path / "fast")
    classic = bigtsne.run(x, tmp_path / "classic", schedule="classic", reuse=fast.path)
    assert set(worse(judge(fast.embedding), judge(classic.embedding))) <= {"global"}


@pytest.mark.parametrize(
    "options",
    [
        {"dims": 1},
        {"dims": 3},
        {"dims": 5, "theta": 0},
        {"dof": 0.5},
        {"dims": 3, "dof": 2},
        {"init": "random"},
        {"init": "spectral"},
        {"learning_rate": 200},
        {"affinity": "uniform"},
        {"early_exaggeration": 4},
    ],
    ids=str,
)
def test_every_option_gives_a_good_map(tmp_path, options):
    x, labels = blobs(900)
    run = bigtsne.run(x, tmp_path / "run", labels=labels, **options)
    assert (run.embedding.shape, run.embedding.dtype) == ((900, options.get("dims", 2)), np.float32)
    assert purity(run.embedding, labels) > 0.98
    assert len(np.unique(np.asarray(Image.open(run.picture)).reshape(-1, 3), axis=0)) > 10


def test_late_exaggeration_tightens_clusters():
    x, labels = blobs(900)
    plain, tight = (bigtsne.TSNE(exaggeration=e, random_state=0).fit_transform(x) for e in (1, 4))
    assert (
        pdist(tight[labels == 0]).mean() / pdist(tight).mean()
        < pdist(plain[labels == 0]).mean() / pdist(plain).mean() / 2
    )


def test_a_spectral_start_unrolls_a_spiral(tmp_path):
    t = np.linspace(3, 15, 1000)
    y = bigtsne.run(
        np.c_[t * np.cos(t), t * np.sin(t)], tmp_path / "run", init="spectral", iterations=1, dims=1
    ).embedding
    assert abs(np.corrcoef(y[:, 0], t)[0, 1]) > 0.95


def test_a_given_start_sets_the_layout(tmp_path):
    x, labels = blobs(900)
    np.save(tmp_path / "start.npy", start := np.c_[np.cos(labels * 0.628), np.sin(labels * 0.628)] * 20)
    y = bigtsne.run(x, tmp_path / "run", init=tmp_path / "start.npy").embedding
    assert min(np.corrcoef(y[:, axis], start[:, axis])[0, 1] for axis in (0, 1)) > 0.95


def test_each_seed_gives_another_map_on_the_same_graph(tmp_path, small):
    first, second = (bigtsne.run(small, tmp_path / str(seed), seed=seed) for seed in (0, 1))
    assert np.abs(first.embedding - second.embedding).mean() > 0.1
    assert first.status["work"]["graph"] == second.status["work"]["graph"]


def test_restarts_keep_the_lowest_kl(tmp_path, small):
    alone = [bigtsne.run(small, tmp_path / str(seed), seed=seed, iterations=150) for seed in (5, 6, 7)]
    best = min(alone, key=lambda run: run.quality["kl"])
    together = bigtsne.run(small, tmp_path / "all", seed=5, restarts=3, iterations=150)
    np.testing.assert_array_equal(together.embedding, best.embedding)
