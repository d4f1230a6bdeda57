"""Runs stored by released versions open, whole."""

import shutil

import numpy as np
import pytest
import zarr

import bigtsne
from support import ROOT, Steps, stored_p

X = np.array([[i % 3 * 10 + i / 64, i * 7 % 5] for i in range(24)], "f4")


@pytest.fixture
def first(tmp_path):
    shutil.unpack_archive(ROOT / "tests/store/format-1.tar.gz", tmp_path / "run", filter="data")
    return bigtsne.open(tmp_path / "run")


def test_format_1_opens(first):
    assert (first.state, first.settings["perplexity"], first.quality["graph_recall"]) == ("done", 4, 1)
    assert first.embedding.shape == (24, 2) and np.isfinite(first.embedding).all()
    np.testing.assert_array_equal(first.embedding, zarr.open_array(f"{first.path}/embedding", mode="r")[:])
    assert first.ids.tolist() == [f"row{i}" for i in range(24)]
    assert first.labels["kind"].tolist() == list("abc" * 8)
    assert stored_p(first).sum() == pytest.approx(1, abs=1e-3)


def test_format_1_lends_its_graph(tmp_path, first):
    bigtsne.run(X.astype(float), tmp_path / "new", perplexity=4, seed=1, reuse=first.path, listener=(steps := Steps()))
    assert "descent" in steps.ran and "graph" not in steps.ran


def test_format_1_is_projected_onto_updated_and_reported(tmp_path, first):
    np.testing.assert_array_equal(first.project(X), first.embedding)
    newer = bigtsne.update(first, np.vstack([X, X[:3] + 0.1]), tmp_path / "new")
    np.testing.assert_array_equal(newer.embedding[:24], first.embedding)
    assert first.report(tmp_path / "report.html")["label_error"] == {"map": 0, "input": 0}
