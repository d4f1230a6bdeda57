import json
import os
import pty
import subprocess
import sys

import numpy as np
import pytest
import zarr

import bigtsne
from support import COMMAND, cli


def test_run_status_export(tmp_path, small):
    out = tmp_path / "a 'run' $HOME"
    done = cli("run", small, "--out", out, "--perplexity", 10, "--perplexity", 20)
    assert f"{out}/picture.png" in done.stdout
    assert "optimize: 100%" in done.stderr
    status = json.loads(cli("status", out, "--json").stdout)
    assert (status["state"], status["rows"], status["settings"]["perplexity"]) == ("done", 600, [10, 20])
    assert [stage["name"] for stage in status["stages"]] == [
        "ingest",
        "partition",
        "neighbors",
        "affinities",
        "optimize",
        "finish",
    ]
    assert all(stage["seconds"] > 0 and stage["peak_bytes"] > 0 for stage in status["stages"])
    assert set(status["quality"]) == {"kl", "graph_recall", "recall"}
    assert "done" in cli("status", out).stdout
    cli("export", out, tmp_path / "map.npy")
    np.testing.assert_array_equal(np.load(tmp_path / "map.npy"), zarr.open_array(f"{out}/embedding", mode="r")[:])
    assert "--force" in cli("export", out, tmp_path / "map.npy", expect=2).stderr
    cli("export", out, tmp_path / "map.npy", "--force")


@pytest.mark.parametrize("args", [(), ("--rows", 3000)])
def test_demo(tmp_path, args):
    picture = cli("demo", *args, cwd=tmp_path).stdout.split("picture: ")[1].strip()
    assert picture.startswith(str(tmp_path)) and os.path.getsize(picture) > 10_000


def test_config_gives_defaults_and_the_command_line_wins(tmp_path, small):
    (tmp_path / "c.toml").write_text(
        f'perplexity = 7\nearly-exaggeration = 4\nseed = 1\nquiet = true\nout = "{tmp_path}/run"'
    )
    done = cli("run", small, "--config", tmp_path / "c.toml", "--seed", 2)
    assert done.stdout == done.stderr == ""
    settings = bigtsne.open(tmp_path / "run").settings
    assert (settings["perplexity"], settings["early_exaggeration"], settings["seed"]) == (7, 4, 2)
    (tmp_path / "c.toml").write_text("perplexitty = 7")
    assert "perplexitty" in cli("run", small, "--config", tmp_path / "c.toml", expect=2).stderr


@pytest.mark.parametrize(
    ("args", "message"),
    [
        ("--dims 0", "1 or more"),
        ("--dims 4", "--theta 0"),
        ("--metric nonsense", "euclidean, cosine"),
        ("--metric manhattan --search scan", "nndescent"),
        ("--perplexity nan", "--perplexity"),
        ("--perplexity 600", "largest allowed is 599"),
        ("--neighbors 5", "too few"),
        ("--pca 11", "10 columns"),
        ("--init nonsense", "pca, random, spectral"),
        ("--memory lots", "such as 16G"),
        ("--memory 100M", "does not fit"),
        ("--time-limit soon", "such as 90s"),
        ("--labels absent.txt", "absent"),
        ("--reuse absent", "not a bigtsne run"),
        ("--learning-rate 200 --schedule fast", "classic"),
        ("--scheduler absent.json", "neither"),
    ],
)
def test_a_bad_option_is_refused_before_any_work(tmp_path, small, args, message):
    assert message in cli("run", small, "--out", tmp_path / "run", *args.split(), expect=2).stderr
    assert not (tmp_path / "run").exists()


def test_exact_tsne_has_a_limit(tmp_path, medium):
    assert "at most 10,000 rows" in cli("run", medium, "--out", tmp_path / "run", "--theta", 0, expect=2).stderr


def test_help_and_status_import_nothing_heavy(tmp_path, small):
    bigtsne.run(small, tmp_path / "run", iterations=1)
    for args in (["--help"], ["run", "--help"], ["status", tmp_path / "run"]):
        done = subprocess.run(
            [sys.executable, "-X", "importtime", *COMMAND[1:], *args], capture_output=True, text=True, check=True
        )
        imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
        assert "click" in imported
        assert not imported & {"numpy", "numba", "dask", "zarr"}


def test_a_terminal_gets_bars(tmp_path, small):
    ours, theirs = pty.openpty()
    with subprocess.Popen(
        [*COMMAND, "run", small, "--out", tmp_path / "run"], stderr=theirs, env={**os.environ, "TERM": "xterm"}
    ):
        os.close(theirs)
        shown = b""
        with open(ours, "rb", buffering=0) as terminal, pytest.raises(OSError):
            while True:
                shown += terminal.read(4096)
    assert b"optimize" in shown and b"100%" in shown and b"0:00:0" in shown


def test_plan_writes_nothing_and_is_not_under_the_real_run(tmp_path, medium):
    plan = json.loads(cli("plan", medium, "--json", cwd=tmp_path).stdout)
    assert "large worker" in cli("plan", medium, cwd=tmp_path).stdout
    assert not list(tmp_path.iterdir())
    from measure import measured

    real = measured(medium, tmp_path / "run")
    assert real["peak_bytes"] <= plan["peak_bytes"] and real["disk_bytes"] <= plan["disk_bytes"]


def test_two_hundred_million_rows_can_be_planned(tmp_path):
    plans = []
    for rows in (20_000_000, 200_000_000):
        zarr.create_array(tmp_path / f"{rows}.zarr", shape=(rows, 50), dtype="f4", chunks=(50_000, 50))
        plans.append(bigtsne.plan(tmp_path / f"{rows}.zarr", memory="400G", threads=64))
    assert plans[1]["problem"] is None
    assert plans[1]["tasks"] <= 10.1 * plans[0]["tasks"] and plans[1]["files"] <= 10.1 * plans[0]["files"]
    assert plans[1]["worker_bytes_per_thread"] < 1.5 * plans[0]["worker_bytes_per_thread"]
    assert "optimize stage needs" in bigtsne.plan(tmp_path / "200000000.zarr", memory="4G")["problem"]
