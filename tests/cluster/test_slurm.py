"""`submit slurm` against a real slurmctld and slurmd."""

import json
import re
import shlex
import shutil
import stat
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import bigtsne
from bigtsne.cluster.slurm.scripts import Shape, directives, script
from support import COMMAND, SURVIVAL_FLAGS, cli, wait_for_descent, wait_until

LONG = ["--iterations", "1500", "--perplexity", "10"]
SHAPE = Shape(2, 2**30, 100, "p", None, ())


def submit(slurm, data, out, *flags, **how):
    slurm(*COMMAND, "submit", "slurm", data, "--out", out, *flags, **how)
    return bigtsne.open(how.get("cwd", out) / out)


@pytest.fixture(scope="module")
def long_map(medium, tmp_path_factory):
    return bigtsne.run(medium, tmp_path_factory.mktemp("long") / "run", iterations=1500, perplexity=10).embedding


def test_a_dry_run_prints_scripts_and_writes_nothing(tmp_path, medium):
    flags = ["--workers", 3, "--partition", "big", "--worker-partition", "small", "--account", "lab"]
    flags += ["--directive=--mem-per-cpu=4G", "--worker-directive", "-t 7", "--time-limit", "2h"]
    printed = cli("submit", "slurm", medium, "--out", tmp_path / "run", "--dry-run", *flags).stdout
    graph, worker, large = printed.split("#!/bin/bash")[1:]
    assert "--mem=" not in large and "--mem-per-cpu=4G" in large and "--mem=" in worker
    assert "--time=2:00:00" in large and "--time=" not in worker and "#SBATCH -t 7" in worker
    assert "--partition=big" in large and all("--partition=small" in job for job in (graph, worker))
    assert all("--account=lab" in job for job in (graph, worker, large))
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("bad", ["--qos=a\nrm x", "qos=long", "--comment='open", ""])
def test_a_directive_is_one_line_of_options(bad):
    with pytest.raises(bigtsne.InputError, match="directive"):
        directives("map", SHAPE._replace(directives=[bad]), True)


@given(st.lists(st.text(st.characters(codec="utf-8", exclude_characters="\0")), min_size=1))
def test_any_word_survives_the_script(words):
    text = script("map", SHAPE, "/", words)
    assert shlex.split(text.split("|| exit\nexec ", 1)[1]) == words


def test_one_job_with_odd_paths(slurm, tmp_path, medium, unbroken):
    (folder := tmp_path / 'it\'s "$HOME" `id` #').mkdir()
    shutil.copy(medium, folder / "-a $b.npy")
    run = submit(slurm, "./-a $b.npy", "my 'run'", "--partition", "short", *SURVIVAL_FLAGS, cwd=folder)
    job = run.status["slurm"]["jobs"]["map"]
    assert slurm.job(job)["TimeLimit"] == "00:05:00"
    assert "already has job" in slurm(*COMMAND, "submit", "slurm", medium, "--out", run.path, expect=2)
    slurm.drain()
    assert run.embedding.tobytes() == unbroken.tobytes()
    assert f"{job} (map)" in (shown := cli("status", run.path).stdout) and f"{run.path}/slurm" in shown
    assert "map recall" in (folder / f"my 'run'/slurm/map-{job}.log").read_text()


def test_a_warning_and_a_preemption_in_mid_descent(slurm, tmp_path, medium, long_map):
    run = submit(slurm, medium, tmp_path / "run", *LONG, "--threads", 1)
    job = run.status["slurm"]["jobs"]["map"]
    urgent = ["sbatch", "-p", "urgent", "-c", 8, "-o", "/dev/null", "--wrap", "true"]
    for restarts, event in enumerate((["scancel", "--batch", "--signal=USR1", job], urgent), 1):
        wait_for_descent(tmp_path / "run")
        slurm(*event)
        wait_until(lambda n=restarts: [slurm.job(job)[key] for key in ("JobState", "Restarts")] == ["PENDING", str(n)])
        assert run.state == "paused" and list((tmp_path / "run").glob("work/descent-*/checkpoints0/*"))
        shutil.rmtree(tmp_path / "run/progress")
        slurm.release(job)
    slurm.drain()
    assert run.status["slurm"]["starts"] == 3 and run.embedding.tobytes() == long_map.tobytes()


def test_scancel_ends_it(slurm, tmp_path, medium):
    run = submit(slurm, medium, tmp_path / "run", "--iterations", 100_000)
    wait_for_descent(tmp_path / "run")
    slurm("scancel", job := run.status["slurm"]["jobs"]["map"])
    slurm.drain()
    assert (run.state, slurm.job(job)["JobState"]) == ("paused", "CANCELLED")


def test_a_failure_stops_with_its_reason(slurm, tmp_path):
    np.save(tmp_path / "x.npy", np.where(np.eye(200, 4) == 1, np.nan, 1.0))
    run = submit(slurm, tmp_path / "x.npy", tmp_path / "run", "--workers", 1, "--worker-threads", 1)
    slurm.drain()
    assert run.state == "failed" and "row 0, column 0 is NaN" in run.status["error"]
    assert [slurm.job(job)["JobState"] for job in run.status["slurm"]["jobs"].values()] == ["FAILED", "CANCELLED"]


def test_a_job_without_progress_gives_up(slurm, tmp_path, medium):
    run = submit(slurm, medium, tmp_path / "run", "--time-limit", "1ms")
    slurm.drain()
    assert run.state == "failed" and "no progress" in run.status["error"]


def test_a_refusal_leaves_no_job(slurm, tmp_path, medium):
    flags = ["--out", tmp_path / "run", "--workers", 1, "--directive=--partition=nowhere"]
    assert "nvalid partition" in slurm(*COMMAND, "submit", "slurm", medium, *flags, expect=2)
    slurm.drain()
    assert bigtsne.open(tmp_path / "run").state != "done"


STRANGER = """
import sys
from distributed import Client, Security
address, own = sys.argv[1], Security.temporary()
own.tls_ca_file = sys.argv[2]  # it even trusts the scheduler
for place, keys in ((address, own), (address.replace("tls", "tcp"), None)):
    try:
        Client(place, security=keys, timeout=1.5)
    except OSError:
        print("refused")
"""


def test_workers_are_private_replaced_and_released(slurm, tmp_path, medium, unbroken):
    # The first workers only sleep, which holds the run still while the test looks at it.
    run = submit(slurm, medium, tmp_path / "a $run", "--workers", 2, "--worker-threads", 1, *SURVIVAL_FLAGS)
    worker, keys = tmp_path / "a $run/slurm/worker.sh", tmp_path / "a $run/slurm/keys/orders.json"
    real = worker.read_text()
    worker.write_text(real.replace("exec ", "exec sleep 100 #"))
    sleepers = wait_until(lambda: len(jobs := run.status["slurm"]["workers"]) == 2 and jobs)
    assert [stat.S_IMODE(path.stat().st_mode) for path in (keys, keys.parent)] == [0o600, 0o700]
    orders = json.loads(keys.read_text())
    assert orders["address"].startswith("tls://127.0.0.1:")
    assert (
        slurm(sys.executable, "-c", STRANGER, orders["address"], "\n" + orders["keys"]["tls_ca_file"]).count("refused")
        == 2
    )
    worker.write_text(real)
    slurm("scancel", *sleepers)
    wait_until(lambda: list((tmp_path / "a $run").glob("work/sample-*/*")))
    listening = re.findall(r"(\S+):\d+ +\S+ +users:\(\(\"python", slurm("ss", "-Hltnp"))
    assert len(listening) >= 4 and set(listening) == {"127.0.0.1"}
    slurm("scancel", next(job for job in run.status["slurm"]["workers"] if job not in sleepers))
    wait_until(lambda: list(worker.parent.glob("map-*.log")))
    assert slurm("squeue", "-h", "-t", "RUNNING,PENDING", "-o", "%j").split() in (["bigtsne-map"], [])
    slurm.drain()
    assert run.embedding.tobytes() == unbroken.tobytes() and not keys.exists()
