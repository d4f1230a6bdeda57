"""The files in workflows/, as a user would copy them."""

import fcntl
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import yaml

import bigtsne
from support import ROOT, blobs, wait_for_descent, wait_until
from survival import can_unshare, running

X, WORKFLOWS = blobs(400)[0], ROOT / "workflows"
BIGTSNE = str(Path(sys.executable).with_name("bigtsne"))


def variables(folder, **more):
    return {**os.environ, "INPUT": f"{folder}/in put.npy", "RUNS": f"{folder}/my $runs", "BIGTSNE": BIGTSNE, **more}


def night(folder, x, expect=0, **more):
    np.save(folder / "in put.npy", x)
    done = subprocess.run(
        [WORKFLOWS / "nightly.sh", "-q"], env=variables(folder, **more), capture_output=True, text=True
    )
    assert done.returncode == expect, done.stderr
    return (folder / "my $runs/latest").resolve()


def edited(name, folder):
    """With the places that are marked EDIT pointing into `folder`, and to run every minute."""
    np.save(folder / "in.npy", X)
    text = (WORKFLOWS / name).read_text().replace("30 2 *", "* * *")
    paths = {"/data/atlas.zarr": folder / "in.npy", "/data/runs": folder, "/opt/bigtsne/bin/bigtsne": BIGTSNE}
    for old, new in {**paths, "/opt/bigtsne/nightly.sh": WORKFLOWS / "nightly.sh"}.items():
        text = text.replace(old, str(new))
    (folder / name).write_text(text)
    return folder / name


def test_several_nights_of_which_some_fail(tmp_path):
    runs = tmp_path / "my $runs"
    (runs / "2001-01-01").mkdir(parents=True)
    first = night(tmp_path, X[:300], KEEP="2")
    shutil.copytree(first, runs / "2002-02-02")
    second = night(tmp_path, X[:330], KEEP="2")
    np.testing.assert_array_equal(bigtsne.open(second).embedding[:300], bigtsne.open(first).embedding)
    assert night(tmp_path, X[:100], 2, KEEP="1") == second == night(tmp_path, X + 1, 2, KEEP="1") and first.exists()
    third = night(tmp_path, X, KEEP="2")
    assert bigtsne.open(third).status["update"]["added"] == 70
    names = {".nightly", "latest", "2001-01-01", "2002-02-02"}
    assert {path.name for path in runs.iterdir()} == names | {second.name, third.name}
    fourth = night(tmp_path, X, KEEP="1", REFIT="yes")
    assert {path.name for path in runs.iterdir()} == names | {fourth.name} and fourth.name != first.name
    assert bigtsne.open(fourth).status["update"]["refit"] and night(tmp_path, X, 2, KEEP="0") == fourth
    with open(runs / ".nightly/lock") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        assert night(tmp_path, X, 75) == fourth


def test_a_signal_pauses_the_night_and_the_next_one_resumes_it(tmp_path, medium):
    command, how = [WORKFLOWS / "nightly.sh", "-v", "--iterations", "700"], variables(tmp_path, INPUT=str(medium))
    with subprocess.Popen(command, env=how, stderr=subprocess.DEVNULL) as job:
        wait_for_descent(tmp_path / "my $runs/.nightly/unfinished")
        job.terminate()
    assert job.returncode == 75 and not (tmp_path / "my $runs/latest").exists()
    assert subprocess.run(command, env={**how, "INPUT": "absent.npy"}, capture_output=True).returncode == 2
    log = subprocess.run(command, env=how, capture_output=True, text=True, check=True).stderr
    assert "descent" in log and "affinities: graph" not in log


def alone(script, *arguments):
    """A daemon with process ids, a network and a /run of its own, which all end with the block."""
    private = ["unshare", "--mount", "--net", "--pid", "--fork", "--kill-child", "--mount-proc"]
    return running([*private, "bash", "-ec", f"mount -t tmpfs none /run; {script}", "-", *arguments], stderr=None)


@pytest.mark.skipif(not (shutil.which("cron") and can_unshare()), reason="needs cron, and namespaces")
def test_cron(tmp_path):
    table = edited("crontab", tmp_path)
    hide = "for place in /var/spool/cron/crontabs /etc/cron.d; do mount -t tmpfs none $place; done"
    with alone(f'{hide}; mount --bind /dev/null /etc/crontab; crontab "$1"; exec cron -f', table):
        wait_until((tmp_path / "atlas/latest").exists, 100)
    assert bigtsne.open(tmp_path / "atlas/latest").state == "done"


@pytest.mark.skipif(not shutil.which("scrontab"), reason="needs a SLURM that has scrontab, which Debian 12 lacks")
def test_scrontab(slurm, tmp_path):
    slurm("scrontab", edited("scrontab", tmp_path))
    wait_until((tmp_path / "atlas/latest").exists, 130)
    slurm("scrontab", "-r")
    assert bigtsne.open(tmp_path / "atlas/latest").state == "done"


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="needs systemd")
def test_systemd_accepts_the_units(tmp_path):
    units = [edited(f"bigtsne-nightly.{kind}", tmp_path) for kind in ("service", "timer")]
    done = subprocess.run(["systemd-analyze", "verify", *units], capture_output=True, text=True)
    assert done.returncode == 0 and "bigtsne" not in done.stderr, done.stderr


def tool(*command, **how):
    """From an environment of its own."""
    return subprocess.run(["uv", "tool", "run", "--quiet", *command], capture_output=True, text=True, **how)


@pytest.mark.skipif(not shutil.which("uv"), reason="needs uv")
def test_snakemake(tmp_path):
    np.save(tmp_path / "in put.npy", X)
    config = ["input=in put.npy", "runs=my runs", f"nightly={WORKFLOWS}/nightly.sh"]
    path = {**os.environ, "PATH": f"{Path(BIGTSNE).parent}:{os.environ['PATH']}"}
    done = tool("snakemake", "-s", WORKFLOWS / "Snakefile", "-c", "2", "--config", *config, cwd=tmp_path, env=path)
    assert done.returncode == 0, done.stderr
    assert len((tmp_path / "results/tsne.csv").read_text().splitlines()) == 401


@pytest.mark.skipif(not shutil.which("uv"), reason="needs uv")
def test_the_cronjob_and_the_compose_file_fit_their_schemas(tmp_path):
    text = (WORKFLOWS / "cronjob.yaml").read_text()
    (tmp_path / "bad.yaml").write_text(text.replace("backoffLimit", "backOff"))
    checks = [
        tool("kubernetes-validate", "--strict", path) for path in (WORKFLOWS / "cronjob.yaml", tmp_path / "bad.yaml")
    ]
    assert [check.returncode for check in checks] == [0, 1], checks[0].stdout
    compose = tool("check-jsonschema", "--builtin-schema", "vendor.compose-spec", ROOT / "docker/compose.yaml")
    assert compose.returncode == 0, compose.stdout + compose.stderr


def test_the_compose_files_commands_make_a_cluster(tmp_path):
    services = yaml.safe_load((ROOT / "docker/compose.yaml").read_text())["services"]
    assert all(port.startswith("127.0.0.1:") for service in services.values() for port in service.get("ports", []))
    if not can_unshare():
        pytest.skip("needs a network namespace")
    np.save(tmp_path / "x.npy", X)
    lines = [f"export {name}={value}" for name, value in services["bigtsne"]["environment"].items()]
    lines += ["ip link set lo up", f"python {ROOT}/docker/make-keys.py keys"]
    lines += [
        shlex.join(services[name]["entrypoint"]) + " 2>/dev/null &" for name in ("scheduler", "worker", "optimizer")
    ]
    lines += ["bigtsne run x.npy --out run --scheduler tls://scheduler:8786"]
    text = "\n".join(lines).replace("/keys/", f"{tmp_path}/keys/").replace("//scheduler:", "//127.0.0.1:")
    (tmp_path / "keys").mkdir()
    with alone(f'cd "$1"; PATH="$2:$PATH"\n{text}', tmp_path, Path(BIGTSNE).parent) as cluster:
        assert cluster.wait(90) == 0
    assert bigtsne.open(tmp_path / "run").state == "done"
