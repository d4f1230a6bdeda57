import shutil
import threading

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial import cKDTree
from scipy.spatial.distance import pdist
from sklearn.datasets import load_digits

import bigtsne
from bigtsne.stages.match import pair_up
from support import SURVIVAL, Steps, blobs, cli, purity, snapshot

X, LABELS = blobs(2000)


def counts(run):
    return [run.status["update"][name] for name in ("kept", "changed", "added", "deleted")]


def frame(x, names):
    return pd.DataFrame(x).add_prefix("c").assign(name=names)


@pytest.fixture(scope="module")
def parent(tmp_path_factory):
    folder = tmp_path_factory.mktemp("parent")
    return bigtsne.run(frame(X[:1500], range(1500)), folder / "run", labels={"kind": LABELS[:1500]}, id="name")


@given(*[st.lists(st.integers(0, 5), min_size=1)] * 2)
def test_pairing_is_one_to_one_and_complete(ours, theirs):
    found = pair_up(np.array(ours), np.array(theirs))
    assert all(theirs[j] == key for key, j in zip(ours, found, strict=True) if j >= 0)
    assert (
        len(set(found[found >= 0])) == (found >= 0).sum() == sum(min(ours.count(k), theirs.count(k)) for k in range(6))
    )


def test_by_content(tmp_path, parent):
    before, order = snapshot(parent.path), np.random.default_rng(0).permutation(np.arange(100, 1700))
    run = bigtsne.update(parent, X[order], tmp_path / "new")
    old = order < 1500
    assert counts(run) == [1400, 0, 200, 100] and run.status["update"]["unfamiliar"] == 0
    np.testing.assert_array_equal(run.embedding[old], parent.embedding[order[old]])
    np.testing.assert_array_equal(run.labels["kind"], np.where(old, LABELS[order], np.nan))
    assert purity(run.embedding, LABELS[order]) > 0.99 and snapshot(parent.path) == before
    assert run.quality["kl"] < parent.quality["kl"] + 0.5


def test_by_id_across_formats(tmp_path, parent):
    x, labels = X[:1600].astype(float), LABELS[:1600].copy()
    x[:50], labels[:50] = X[1900:1950], LABELS[1900:1950]
    frame(x, range(1600)).iloc[::-1, ::-1].to_csv(tmp_path / "today.csv", index=False)
    printed = cli("update", parent.path, tmp_path / "today.csv", "--out", tmp_path / "new").stdout
    y = bigtsne.open(tmp_path / "new").embedding[::-1]
    assert "1,450 kept, 50 changed, 100 added, 0 deleted" in printed and "--refit" not in printed
    np.testing.assert_array_equal(y[50:1500], parent.embedding[50:])
    assert purity(y, labels) > 0.99


@pytest.mark.parametrize("refit", [False, True])
def test_when_every_value_changes_the_map_is_still_the_same_map(tmp_path, parent, refit):
    run = bigtsne.update(parent, frame(-X[:1600, ::-1], range(1600)), tmp_path / "new", refit=refit)
    assert counts(run) == [0, 1500, 100, 0] and purity(run.embedding, LABELS[:1600]) > 0.99
    assert np.corrcoef(run.embedding[:1500].ravel(), parent.embedding.ravel())[0, 1] > 0.95


@pytest.mark.parametrize("dims", [1, 2, 3])
def test_new_kinds_form_clusters_of_their_own(tmp_path, dims):
    old = LABELS < 8
    first = bigtsne.run(X[old], tmp_path / "old", dims=dims)
    run = bigtsne.update(first, X, tmp_path / "new")
    np.testing.assert_array_equal(run.embedding[old], first.embedding)
    near = cKDTree(run.embedding).query(run.embedding[~old], 11)[1]
    assert (LABELS[near] == LABELS[~old, None]).mean() > 0.95
    assert run.status["update"]["unfamiliar"] == (~old).sum() and "--refit" in cli("status", run.path).stdout


@pytest.mark.parametrize("digit", [1, 8, 9])
def test_a_digit_that_lies_among_the_others_still_forms_its_own_cluster(tmp_path, digit):
    x, digits = load_digits(return_X_y=True)
    y = bigtsne.update(bigtsne.run(x[digits != digit], tmp_path / "old"), x, tmp_path / "new").embedding
    assert (digits[cKDTree(y).query(y[digits == digit], 11)[1][:, 1:]] == digit).mean() > 0.85


def test_more_of_a_known_kind_stays_with_it(tmp_path):
    old = (LABELS > 0) | (np.arange(2000) % 4 == 0)
    run = bigtsne.update(bigtsne.run(X[old], tmp_path / "old"), X, tmp_path / "new")
    near = cKDTree(run.embedding[old]).query(run.embedding[~old])[1]
    assert (LABELS[old][near] == 0).mean() > 0.95 and run.status["update"]["unfamiliar"] == 0


def test_a_chain_outlives_its_parents_and_a_refit_is_recognisable(tmp_path):
    run = bigtsne.run(X[:1200], tmp_path / "1200")
    for rows in (1400, 1700, 2000):
        parent, run = run, bigtsne.update(run, X[:rows], tmp_path / str(rows))
        shutil.rmtree(parent.path)
    assert run.status["update"]["turnover"] == 800 and run.status["update"]["refit_due"]
    np.testing.assert_array_equal(run.project(X[:9]), run.embedding[:9])
    refit, fresh = bigtsne.update(run, X, tmp_path / "refit", refit=True), bigtsne.run(X, tmp_path / "fresh")
    assert np.corrcoef(pdist(refit.embedding), pdist(run.embedding))[0, 1] > 0.95
    assert np.corrcoef(refit.embedding.ravel(), run.embedding.ravel())[0, 1] > 0.95
    assert refit.quality["kl"] < fresh.quality["kl"] + 0.03 and not refit.status["update"]["refit_due"]
    again = bigtsne.update(run, X, tmp_path / "refit", refit=True, listener=(steps := Steps()))
    assert steps.ran == ["survey"] and (again.embedding == refit.embedding).all()


@pytest.mark.parametrize("flags", [[], ["--refit"]])
def test_nothing_changed(tmp_path, parent, flags):
    np.save(tmp_path / "x.npy", X[:1500].astype(float))
    for _ in range(2):
        done = cli("update", parent.path, tmp_path / "x.npy", "--out", tmp_path / "new", "-v", *flags)
        assert "nothing changed" in done.stdout and "descent" not in done.stderr and "rows," not in done.stderr[200:]
    run = bigtsne.open(tmp_path / "new")
    assert (run.embedding == parent.embedding).all() and run.quality == parent.quality
    assert counts(bigtsne.update(run, X[:1490], tmp_path / "newer")) == [1490, 0, 0, 10]


@pytest.mark.parametrize("rows", [slice(700), slice(800, None)], ids=["short", "other"])
def test_losing_over_half_needs_force(tmp_path, parent, rows):
    with pytest.raises(bigtsne.InputError, match="800 of the 1,500 rows.*--force"):
        bigtsne.update(parent, X[rows], tmp_path / "new")
    assert counts(bigtsne.update(parent, X[rows], tmp_path / "new", force=True))[0] == 700


def test_nothing_in_common_is_a_fresh_map(tmp_path, parent):
    assert purity(bigtsne.update(parent, X[1500:], tmp_path / "new", force=True).embedding, LABELS[1500:]) > 0.99


def test_skipped_rows_and_copies(tmp_path):
    x = np.vstack([X[:500], np.tile(X[0], (60, 1))])
    x[3] = np.nan
    first = bigtsne.run(x, tmp_path / "old", bad_rows="skip")
    today = np.vstack([x, X[3], np.tile(X[0], (40, 1)), np.full((20, 10), 500, "f4"), np.full(10, np.nan)])
    run = bigtsne.update(first, today, tmp_path / "new")
    np.testing.assert_array_equal(run.embedding[:560], first.embedding)
    assert counts(run) == [559, 0, 61, 0] and np.isfinite(run.embedding[560:-1]).all()


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (frame(X[:1500], [7] * 2 + list(range(2, 1500))), {}, "'7' more than once"),
        (frame(X[:1500], [None, *range(1, 1500)]), {}, "no id"),
        (frame(X, 0).drop(columns="name"), {}, "named by 'name'"),
        (X, {"perplexity": 10}, "add --refit"),
        (X, {"dims": 3, "refit": True}, "a new run"),
        (X[:, :4], {}, "4 columns"),
    ],
)
def test_refusals(tmp_path, parent, data, options, message):
    with pytest.raises(bigtsne.InputError, match=message):
        bigtsne.update(parent, data, tmp_path / "new", **options)


def test_the_parent_and_other_runs_are_not_overwritten(tmp_path, parent):
    with pytest.raises(bigtsne.InputError, match="overlap"):
        bigtsne.update(parent, X, parent.path, force=True)
    bigtsne.update(parent, X, tmp_path / "new")
    with pytest.raises(bigtsne.InputError, match="without --refit"):
        bigtsne.update(parent, X, tmp_path / "new", refit=True)
    with pytest.raises(bigtsne.InputError, match="update of another run"):
        bigtsne.run(X, tmp_path / "new")


class StopInDescent(Steps):
    def __init__(self, stop, descents):
        super().__init__()
        self.stop, self.left = stop, descents

    def progress(self, stage, fraction):
        if stage == "optimize" and self.ran.count("descent") == self.left:
            threading.Timer(0.05, self.stop.set).start()


@pytest.mark.parametrize("refit", [False, True])
def test_an_update_resumes_and_runs_on_workers_with_the_same_bytes(tmp_path, refit):
    x, labels = blobs(30_000, 12)
    first = bigtsne.run(x[(labels > 0) & (np.arange(30_000) < 20_000)], tmp_path / "old", **SURVIVAL)
    whole, stop = bigtsne.update(first, x, tmp_path / "whole", refit=refit), threading.Event()
    with pytest.raises(bigtsne.Paused):
        bigtsne.update(first, x, tmp_path / "new", refit=refit, stop=stop, listener=StopInDescent(stop, refit))
    resumed = bigtsne.update(first, x, tmp_path / "new", refit=refit, workers=2, listener=(steps := Steps()))
    assert "graph" not in steps.ran and resumed.embedding.tobytes() == whole.embedding.tobytes()


def test_a_repeat_with_other_ids_is_a_change(tmp_path, parent):
    run = bigtsne.update(parent, frame(X[:1600], range(1600)), tmp_path / "new", init="random")
    first, rolled = run.embedding, frame(X[:1600], np.roll(range(1600), 1))
    with pytest.raises(bigtsne.InputError, match="ids changed"):
        bigtsne.update(parent, rolled, run.path)
    assert run.state == "done" and run.ids[0] == 0
    bigtsne.update(parent, rolled, run.path, force=True)
    assert counts(run)[0] == 0 and (run.embedding != first).any()


def test_names_and_labels_outlast_a_bare_array(tmp_path, parent):
    today = frame(X[:1600], range(1600)).assign(kind=LABELS[:1600])
    first = bigtsne.run(today[:1500].drop(columns="name"), tmp_path / "first", labels="kind")
    bare = bigtsne.update(first, X[:1550], tmp_path / "bare")
    run = bigtsne.update(bare, today.iloc[:, ::-1], tmp_path / "new")
    assert counts(run) == [1550, 0, 50, 0] and (run.labels["kind"] == LABELS[:1600]).all()
