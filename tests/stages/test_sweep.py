import threading

import numpy as np
import pytest
from distributed import Client, LocalCluster
from PIL import Image

import bigtsne
from bigtsne.stages import forecast
from support import SURVIVAL, Steps, blobs, cli, graph_of, stored_p

X, KINDS = blobs(600)


def test_maps_share_p_and_have_the_bytes_of_their_own_runs(tmp_path, medium, unbroken):
    runs = bigtsne.sweep(medium, tmp_path / "s", exaggeration=[2, 1], seed=0, listener=(steps := Steps()), **SURVIVAL)
    assert (
        list(runs) == ["exaggeration-2", "exaggeration-1"] and steps.ran.count("graph") == steps.ran.count("pilot") == 1
    )
    assert runs["exaggeration-1"].embedding.tobytes() == unbroken.tobytes()
    assert Image.open(tmp_path / "s/sheet.png").width > 1300


@pytest.mark.parametrize("kept", [0, 1 << 30])
def test_perplexities_share_one_search(tmp_path, monkeypatch, kept):
    monkeypatch.setattr(forecast, "KEPT_NEIGHBOR_BYTES", kept)
    options = {"perplexity": "5,40", "dof": [1, 0.5], "iterations": 20, "labels": KINDS}
    runs = bigtsne.sweep(X, tmp_path / "s", listener=(steps := Steps()), **options)
    assert [steps.ran.count(step) for step in ("neighbors", "graph", "descent")] == [1, 2, 4]
    small = runs["perplexity-5_dof-0.5"]
    assert abs(stored_p(small) - stored_p(graph_of(X, tmp_path / "own", perplexity=5))).max() < 1e-6
    assert bigtsne.run(X, tmp_path / "again", **small.settings).embedding.tobytes() == small.embedding.tobytes()
    assert all((run.labels["labels"] == KINDS).all() for run in runs.values())
    assert bool(list(tmp_path.glob("s/*/work/neighbors-*"))) == bool(kept)


class StopAfterOne(Steps):
    stop = threading.Event()

    def detail(self, text):
        super().detail(text)
        if self.ran.count("descent") == 2:
            self.stop.set()


def test_it_resumes(tmp_path):
    with pytest.raises(bigtsne.Paused):
        bigtsne.sweep(X, tmp_path / "s", seed=range(3), listener=StopAfterOne(), stop=StopAfterOne.stop)
    runs = bigtsne.sweep(X, tmp_path / "s", seed=range(3), listener=(steps := Steps()))
    assert steps.ran.count("descent") == 1 and "graph" not in steps.ran
    assert len({run.embedding.tobytes() for run in runs.values()}) == 3


class Overlap(Steps):
    """Notices two maps that are both in mid-descent."""

    def __init__(self):
        super().__init__()
        self.fractions, self.seen = {}, False

    def progress(self, stage, fraction):
        if stage.endswith("optimize"):
            self.fractions[stage] = fraction
            self.seen |= sum(0.1 < share < 0.9 for share in self.fractions.values()) > 1


@pytest.mark.parametrize("ours", [True, False])
def test_on_a_cluster_the_maps_run_side_by_side(tmp_path, medium, ours):
    options = {"seed": [0, 1], "iterations": 700, "perplexity": 10, "listener": (overlap := Overlap())}
    if ours:
        bigtsne.sweep(medium, tmp_path / "s", workers=2, threads=2, **options)
    else:
        shape = {"n_workers": 2, "threads_per_worker": 1, "memory_limit": "3GiB"}
        with LocalCluster(dashboard_address="127.0.0.1:0", host="127.0.0.1", protocol="tcp", **shape) as cluster:
            bigtsne.sweep(medium, tmp_path / "s", client=Client(cluster, set_as_default=False), **options)
    assert overlap.seen


def test_the_command(tmp_path, small):
    printed = cli("sweep", small, "--out", tmp_path / "s", "--perplexity", "10,30", "--iterations", 30).stdout
    assert "perplexity-10: KL" in printed and "sheet.png" in printed
    again = cli("sweep", small, "--out", tmp_path / "s", "--perplexity", "10,30,50", "--iterations", 30, "-v")
    assert again.stderr.count("descent") == 1
    assert np.isfinite(bigtsne.open(tmp_path / "s/perplexity-30").embedding).all()
    for out, flags, message in (
        ("t", [], "give lists"),
        ("t", ["--perplexity", "10,900"], "too high"),
        ("t", ["--dof", "1,x"], "--dof is 'x'"),
        ("s/perplexity-10", ["--seed", "1,2"], "not a bigtsne sweep"),
    ):
        assert message in cli("sweep", small, "--out", tmp_path / out, *flags, expect=2).stderr
    assert not (tmp_path / "t").exists()
