import threading

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import zarr
from scipy.spatial.distance import cdist

import bigtsne
from bigtsne.descent.edges import Edges, StoredGraph, as_matrix
from bigtsne.descent.forces import Forces
from bigtsne.kernels.maths import to_axes
from bigtsne.kernels.team import Team
from bigtsne.stages.affinities import load_graph
from bigtsne.stages.finished import reopen
from bigtsne.stages.landmarks import WALKS
from support import Steps, blobs, cli, purity

X, KINDS = blobs(3000)


def test_the_gradient_on_the_walks_p_against_finite_differences(tmp_path):
    graph = load_graph(reopen(bigtsne.run(X, tmp_path / "run", landmarks=60).objects).part(WALKS))
    p, y = as_matrix(graph, 60).toarray().astype(float) / 60, np.random.default_rng(0).normal(size=(60, 2)).astype("f4")
    assert np.allclose(p, p.T) and p.sum() == pytest.approx(1, abs=1e-3) and not p.diagonal().any()

    def kl(y):
        w = 1 / (1 + cdist(y, y, "sqeuclidean"))
        return np.log(w.sum() - 60) - (p * np.log(w)).sum()

    edges = Edges(StoredGraph(lambda _: graph, [0, 60], [graph.offsets[-1]]), 0, 1 << 30, team := Team(1))
    edges.use(0)
    (forces := Forces(60, 2, 1, edges, team)).look_at(to_axes(y))
    expected = [(kl(y + h) - kl(y - h)) / 2e-5 for h in np.eye(120).reshape(-1, 60, 2) * 1e-5]
    np.testing.assert_allclose(forces.gradient(1, 0)[:, :60].T.ravel() * 4 / 60, expected, atol=2e-6)


def test_every_row_has_a_place_and_the_landmarks_are_recorded(tmp_path):
    x = X.copy()
    x[:100] = np.nan
    np.save(tmp_path / "x.npy", x)
    cli("run", tmp_path / "x.npy", "--out", tmp_path / "run", "--landmarks", 300, "--bad-rows", "skip")
    run = bigtsne.open(tmp_path / "run")
    assert (
        len(set(run.landmarks)) == 300
        and run.landmarks.min() >= 100
        and purity(run.embedding[100:], KINDS[100:]) > 0.99
    )
    np.testing.assert_array_equal(zarr.open_array(tmp_path / "run/landmarks")[:], run.landmarks)
    run.export(tmp_path / "map.csv")
    assert np.flatnonzero(pd.read_csv(tmp_path / "map.csv")["landmark"]).tolist() == run.landmarks.tolist()
    assert run.report(tmp_path / "r.html")["trustworthiness"] > 0.9
    newer = bigtsne.update(run, X, tmp_path / "new")
    refit = bigtsne.update(newer, X, tmp_path / "refit", refit=True)
    assert newer.landmarks is None and min(purity(one.embedding, KINDS) for one in (newer, refit)) > 0.99
    assert bigtsne.run(x, run.path, bad_rows="skip", iterations=5, force=True).landmarks is None


@pytest.mark.parametrize(
    "options", [{"dims": 3, "restarts": 2}, {"dof": "inf"}, {"init": "spectral"}, {"landmarks": 3000}]
)
def test_with_other_options(tmp_path, options):
    assert purity(bigtsne.run(X, tmp_path / "run", **{"landmarks": 300, **options}).embedding, KINDS) > 0.99


def test_sparse_rows_and_clusters_with_one_landmark_or_none(tmp_path):
    run = bigtsne.run(scipy.sparse.csr_array(np.pad(X, ((0, 0), (0, 300)))), tmp_path / "run", landmarks=12)
    assert np.isfinite(run.embedding).all() and reopen(run.objects).part(WALKS).record()["stranded"] > 0


class StopAfterWalks(Steps):
    stop = threading.Event()

    def detail(self, text):
        if "walks" in text:
            self.stop.set()


def test_it_is_seeded_and_resumes_on_workers(tmp_path, medium):
    whole, other = (bigtsne.run(medium, tmp_path / str(seed), landmarks=1000, seed=seed) for seed in (0, 1))
    assert set(whole.landmarks) != set(other.landmarks)
    with pytest.raises(bigtsne.Paused):
        bigtsne.run(
            medium, tmp_path / "run", landmarks=1000, threads=1, stop=StopAfterWalks.stop, listener=StopAfterWalks()
        )
    resumed = bigtsne.run(medium, tmp_path / "run", landmarks=1000, workers=2, listener=(steps := Steps()))
    assert "walks" not in steps.ran and resumed.embedding.tobytes() == whole.embedding.tobytes()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"landmarks": 3001}, "has 3,000 rows"),
        ({"landmarks": 10**6}, "200,000"),
        ({"landmarks": 50, "kind": "distances"}, "no meaning"),
    ],
)
def test_refusals(tmp_path, options, message):
    with pytest.raises(bigtsne.InputError, match=message):
        bigtsne.run(X, tmp_path / "run", **options)
