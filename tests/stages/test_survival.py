"""Interruption is normal use."""

import contextlib
import json
import os
import resource
import shutil
import signal
import subprocess
import threading

import numpy as np
import pytest
import zarr

import bigtsne
import survival
from bigtsne.descent.loop import Descent
from bigtsne.stages import driver
from bigtsne.store.checkpoints import Checkpoints
from bigtsne.store.objects import Folder
from support import COMMAND, SURVIVAL, SURVIVAL_FLAGS, Steps, blobs, cli, spawn, wait_for_descent


@pytest.mark.parametrize("options", [{"threads": 1}, {"threads": 4}, {"memory": "380MiB"}], ids=str)
def test_resources_do_not_change_a_byte(tmp_path, medium, unbroken, options):
    np.testing.assert_array_equal(bigtsne.run(medium, tmp_path / "run", **SURVIVAL, **options).embedding, unbroken)


def test_random_kills(tmp_path, medium):
    assert sum(survival.kill_at_random(medium, tmp_path, kills=6, workers=0, flags=SURVIVAL_FLAGS).values()) == 6


class StopAt(Steps):
    def __init__(self, step):
        super().__init__()
        self.step, self.stop = step, threading.Event()

    def detail(self, text):
        super().detail(text)
        if self.ran[-1] == self.step:
            self.stop.set()


def pause_after(step, data, out, **options):
    listener = StopAt(step)
    with pytest.raises(bigtsne.Paused):
        bigtsne.run(data, out, listener=listener, stop=listener.stop, **SURVIVAL, **options)
    assert bigtsne.open(out).state == "paused"
    assert not (out / "embedding").exists()
    return listener.ran


def test_finished_parts_are_not_redone(tmp_path, medium, unbroken):
    ran = []
    for step in ("shuffled", "candidates", "neighbors", "outbox", "descent"):
        ran += pause_after(step, medium, tmp_path / "run")
    np.testing.assert_array_equal(
        bigtsne.run(medium, tmp_path / "run", listener=(last := Steps()), **SURVIVAL).embedding, unbroken
    )
    ran = [step for step in ran + last.ran if step != "survey"]
    assert len(ran) == len(set(ran))
    bigtsne.run(medium, tmp_path / "run", listener=(again := Steps()), **SURVIVAL)
    assert again.ran == ["survey"]


def spoil(path, how):
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 4
    path.unlink()
    if how != "missing":
        path.write_bytes(data if how == "flipped" else data[: len(data) // 3])


@pytest.mark.parametrize("how", ["missing", "short", "flipped"])
@pytest.mark.parametrize(
    ("step", "pattern"),
    [
        ("shuffled", "shuffled-*/1/rows/c.0.0"),
        ("cells", "rows-*/1/rows/c.0.0"),
        ("outbox", "outbox-*/1/words/c.0"),
        ("summary", "graph-*/2/weights/c.0"),
        ("summary", "graph-*/2/zarr.json"),
        ("descent", "descent-*/0/points/c.0.0"),
    ],
)
def test_damage_is_noticed_and_mended(tmp_path, medium, unbroken, step, pattern, how):
    pause_after(step, medium, out := tmp_path / "run")
    spoil(next((out / "work").glob(pattern)), how)
    np.testing.assert_array_equal(bigtsne.run(medium, out, **SURVIVAL).embedding, unbroken)


def test_a_damaged_map_is_an_error_until_the_command_is_repeated(tmp_path, small):
    expected = (run := bigtsne.run(small, tmp_path / "run")).embedding
    with open(tmp_path / "run/embedding/c.0.0", "r+b") as file:
        file.write(b"oops")
    with pytest.raises(bigtsne.BigTSNEError, match="damaged"):
        _ = run.embedding
    np.testing.assert_array_equal(bigtsne.run(small, tmp_path / "run").embedding, expected)


def at_step(monkeypatch, action):
    """Call action(descent) before each step."""
    advance = Descent.advance
    monkeypatch.setattr(Descent, "advance", lambda self: (action(self), advance(self)))


def checkpoints(out):
    return sorted((out / "work").glob("descent-*/checkpoints0/*"), key=lambda path: int(path.name))


def test_nan_publishes_nothing_and_a_damaged_checkpoint_falls_back(tmp_path, medium, unbroken, monkeypatch):
    out = tmp_path / "run"
    with monkeypatch.context() as patch, pytest.raises(bigtsne.BigTSNEError, match="NaN"):
        at_step(patch, lambda descent: descent.step == 90 and descent.state.velocity[0, 5:6].fill(np.nan))
        bigtsne.run(medium, out, checkpoint_every=1e-6, **SURVIVAL)
    assert bigtsne.open(out).state == "failed"
    assert not (out / "embedding").exists()
    assert [path.name for path in checkpoints(out)] == ["89", "90"]
    spoil(checkpoints(out)[-1] / "y" / "c.0.0", "flipped")
    steps = []
    at_step(monkeypatch, lambda descent: steps.append(descent.step))
    np.testing.assert_array_equal(bigtsne.run(medium, out, **SURVIVAL).embedding, unbroken)
    assert steps[0] == 89


def test_a_long_descent_levels_off(tmp_path, small, monkeypatch):
    import psutil

    seen = []

    def look(descent):
        if descent.step % 1000 == 999:
            seen.append((len(list((tmp_path / "run").rglob("c.*"))), psutil.Process().memory_info().rss))

    at_step(monkeypatch, look)
    bigtsne.run(small, tmp_path / "run", iterations=5000, checkpoint_every=0.005)
    assert len({files for files, _ in seen}) == 1
    assert seen[-1][1] - seen[0][1] < 20e6


def test_every_task_can_run_twice_at_once(tmp_path, medium, unbroken, monkeypatch):
    from concurrent.futures import ThreadPoolExecutor

    task = driver._task

    def twice(*args):
        with ThreadPoolExecutor(2) as pool:
            return list(pool.map(lambda _: task(*args), range(2)))[1]

    monkeypatch.setattr(driver, "_task", twice)
    np.testing.assert_array_equal(
        bigtsne.run(medium, tmp_path / "run", checkpoint_every=0.02, **SURVIVAL).embedding, unbroken
    )


def test_a_checkpoint_may_be_cleared_away_while_it_is_written(tmp_path, monkeypatch):
    saved, replace = Checkpoints(Folder(tmp_path), "saved"), os.replace
    saved.save(9, y=np.ones(3))
    monkeypatch.setattr(os, "replace", lambda *paths: (shutil.rmtree(tmp_path / "saved/2"), replace(*paths)))
    saved.save(2, y=np.zeros(3))
    assert saved.latest()[0] == 9


@pytest.mark.parametrize("how", ["SIGTERM", "SIGINT", "SIGUSR1", "limit"])
def test_signals_and_the_time_limit_pause(tmp_path, small, how):
    out = tmp_path / "run"
    args = "run", small, "--out", out, "--iterations", 200_000
    with spawn(*args, *(["--time-limit", "6s"] if how == "limit" else [])) as job:
        if how != "limit":
            wait_for_descent(out)
            status = json.loads(cli("status", out, "--json").stdout)
            assert status["state"] == "running"
            assert "in use" in cli(*args, expect=2).stderr
            job.send_signal(getattr(signal, how))
        assert job.wait(26) == 75
    assert bigtsne.open(out).state == "paused"
    assert how == "limit" or len(checkpoints(out)) == 1


def test_a_killed_job_is_paused_and_leaves_no_lock(tmp_path, small):
    with spawn("run", small, "--out", out := tmp_path / "run", "--iterations", 200_000) as job:
        wait_for_descent(out)
        job.kill()
    assert bigtsne.open(out).state == "paused"
    assert bigtsne.run(small, out, force=True).state == "done"


def test_of_jobs_that_start_together_one_wins(tmp_path, medium, unbroken):
    with contextlib.ExitStack() as stack:
        jobs = [stack.enter_context(spawn("run", medium, "--out", tmp_path / "run", *SURVIVAL_FLAGS)) for _ in range(3)]
        errors = [job.communicate(timeout=120)[1] for job in jobs]
    assert all(job.returncode == 0 or "in use" in error for job, error in zip(jobs, errors, strict=True)), errors
    np.testing.assert_array_equal(bigtsne.open(tmp_path / "run").embedding, unbroken)


def test_a_file_size_limit_is_a_clear_error(tmp_path, medium, unbroken):
    args = "run", medium, "--out", tmp_path / "run", *SURVIVAL_FLAGS
    limit = {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (1_000_000, 1_000_000))}
    assert "is full" in cli(*args, expect=1, **limit).stderr
    cli(*args)
    np.testing.assert_array_equal(bigtsne.open(tmp_path / "run").embedding, unbroken)


@pytest.mark.skipif(not survival.can_unshare(), reason="needs to mount a small disk")
def test_a_full_disk_is_a_clear_error_and_resumable(tmp_path, medium, unbroken):
    (disk := tmp_path / "disk").mkdir()
    script = f"""mount -t tmpfs -o size=1m none "$0"; "$@"; echo "status $?"
        mount -o remount,size={int(bigtsne.plan(medium, **SURVIVAL)["disk_bytes"] * 0.62)} "$0"; "$@"; echo "status $?"
        mount -o remount,size=200m "$0"; "$@" && cp -r "$0/run" "$0.copy" """
    run = [*COMMAND, "run", medium, "--out", disk / "run", *SURVIVAL_FLAGS]
    done = subprocess.run(
        ["unshare", "--mount", "sh", "-c", script, disk, *run], capture_output=True, text=True, timeout=200
    )
    assert done.stdout.startswith("status 2\nstatus 1")
    assert "is full" in done.stderr and "Traceback" not in done.stderr
    np.testing.assert_array_equal(bigtsne.open(tmp_path / "disk.copy").embedding, unbroken)


def test_a_change_is_named_and_force_redoes_only_what_it_touches(tmp_path, small):
    old = bigtsne.run(small, out := tmp_path / "run").embedding
    with pytest.raises(bigtsne.InputError, match="--seed was 0 and is now 1"):
        bigtsne.run(small, out, seed=1)
    assert bigtsne.open(out).state == "done"

    class Watching(Steps):
        def detail(self, text):
            super().detail(text)
            assert self.ran == ["survey"] or not (out / "embedding").exists()
            assert len(list((out / "work").glob("descent-*"))) <= 1

    new = bigtsne.run(small, out, seed=1, force=True, listener=(steps := Watching()))
    assert steps.ran == ["survey", "projected", "descent", "finish", "drawing"]
    np.testing.assert_array_equal(new.embedding, bigtsne.run(small, tmp_path / "fresh", seed=1).embedding)
    np.testing.assert_array_equal(zarr.open_array(out / "previous/1/embedding", mode="r")[:], old)


def test_one_changed_value_is_noticed_even_with_the_old_date(tmp_path):
    np.save(path := tmp_path / "x.npy", x := blobs(600)[0])
    bigtsne.run(path, tmp_path / "run", labels=np.zeros(600))
    before, x[311, 4] = path.stat(), 0
    np.save(path, x)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    with pytest.raises(bigtsne.InputError, match="input's values changed"):
        bigtsne.run(path, tmp_path / "run")
    run = bigtsne.run(path, tmp_path / "run", force=True)
    np.testing.assert_array_equal(run.embedding, bigtsne.run(x, tmp_path / "fresh").embedding)
    assert run.labels == {}


def test_an_input_that_changes_during_the_run(tmp_path):
    x = blobs(600)[0]

    class Meddler(Steps):
        def detail(self, text):
            x[0, 0] += 1

    with pytest.raises(bigtsne.InputError, match="changed while"):
        bigtsne.run(x, tmp_path / "run", listener=Meddler())


def test_a_mended_input_needs_no_force(tmp_path):
    x = blobs(100)[0]
    with pytest.raises(bigtsne.InputError, match="NaN"):
        bigtsne.run(np.r_[x, x[:1] * np.nan], tmp_path / "run")
    assert bigtsne.run(x, tmp_path / "run").state == "done"


@pytest.mark.parametrize("change", [{"seed": 3}, {"exaggeration": 2}, {"dims": 3}], ids=str)
def test_reuse_repeats_only_the_optimiser_and_outlives_its_donor(tmp_path, small, change):
    bigtsne.run(small, tmp_path / "donor")
    run = bigtsne.run(small, tmp_path / "run", reuse=tmp_path / "donor", listener=(steps := Steps()), **change)
    assert steps.ran == ["survey", "projected", "descent", "finish", "drawing"]
    shutil.rmtree(tmp_path / "donor")
    np.testing.assert_array_equal(run.embedding, bigtsne.run(small, tmp_path / "fresh", **change).embedding)
    bigtsne.run(small, tmp_path / "run", seed=9, force=True, listener=(steps := Steps()))
    assert "graph" not in steps.ran


def test_reuse_takes_nothing_from_other_data(tmp_path, small):
    bigtsne.run(blobs(600, seed=1)[0], tmp_path / "donor")
    run = bigtsne.run(small, tmp_path / "run", reuse=tmp_path / "donor")
    np.testing.assert_array_equal(run.embedding, bigtsne.run(small, tmp_path / "fresh").embedding)


@pytest.mark.parametrize("out", ["mine", "mine/notes.txt", "in.zarr", "in.zarr/run", "."])
def test_the_users_files_are_never_an_output(tmp_path, out):
    zarr.save_array(tmp_path / "in.zarr", blobs(100)[0])
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine/notes.txt").write_text("keep")
    before = sorted(tmp_path.rglob("*"))
    with pytest.raises(bigtsne.InputError, match="--out"):
        bigtsne.run(tmp_path / "in.zarr", tmp_path / out, force=True)
    assert sorted(tmp_path.rglob("*")) == before
