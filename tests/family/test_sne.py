import json
import threading

import numpy as np
import pytest

import bigtsne
from support import Steps, blobs, cli, purity

X, KINDS = blobs(700)


def test_the_command_and_what_follows_a_run(tmp_path, small):
    cli("run", small, "--out", tmp_path / "run", "--dof", "inf")
    settings = json.loads(cli("status", tmp_path / "run", "--json").stdout)["settings"]
    run, (x, kinds) = bigtsne.open(tmp_path / "run"), blobs(600)
    assert (settings["dof"], settings["theta"]) == ("inf", 0) and purity(run.embedding, kinds) > 0.99
    assert np.median(np.linalg.norm(run.project(x + 0.01) - run.embedding, axis=1)) < 0.3
    newer = bigtsne.update(run, np.vstack([x, x[:30] + 0.3]), tmp_path / "new")
    assert purity(newer.embedding, np.append(kinds, kinds[:30])) > 0.99
    assert run.report(tmp_path / "r.html")["trustworthiness"] > 0.95


def test_past_the_limit_is_refused_before_any_work(tmp_path):
    with pytest.raises(bigtsne.InputError, match="SNE.*at most 10,000 rows"):
        bigtsne.run(np.zeros((10_001, 2)), tmp_path / "run", dof=np.inf)
    assert not (tmp_path / "run").exists()


class StopSoon(Steps):
    stop = threading.Event()

    def detail(self, text):
        if "projected" in text:
            threading.Timer(0.05, self.stop.set).start()


def test_the_aids_change_the_map_and_resume_with_the_same_bytes(tmp_path):
    options = {"dof": "inf", "iterations": 1500}
    plain, shaken, squeezed = (
        bigtsne.run(X, tmp_path / name, **options, **aid).embedding
        for name, aid in (("a", {}), ("b", {"jitter": 0.3}), ("c", {"early_compression": 0.5}))
    )
    assert len({y.tobytes() for y in (plain, shaken, squeezed)}) == 3
    assert min(purity(shaken, KINDS), purity(squeezed, KINDS)) > 0.99
    with pytest.raises(bigtsne.Paused):
        bigtsne.run(X, tmp_path / "d", jitter=0.3, stop=StopSoon.stop, listener=StopSoon(), **options)
    assert bigtsne.run(X, tmp_path / "d", jitter=0.3, **options).embedding.tobytes() == shaken.tobytes()
