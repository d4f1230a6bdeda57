"""Real schedulers and worker processes, on loopback."""

import asyncio
import importlib.metadata
import json
import os
import signal
import subprocess
import sys
import threading

import dask
import dask.array
import numpy as np
import psutil
import pytest
from distributed import Client, LocalCluster, Security, rpc

import bigtsne
import survival
from bigtsne.cluster import machine
from support import SURVIVAL, SURVIVAL_FLAGS, Steps, cli, spawn, wait_for_descent, wait_until

LOOPBACK = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1, "silence_logs": 50}


@pytest.fixture(scope="module")
def client():
    with (
        LocalCluster(n_workers=2, memory_limit="2GiB", **LOOPBACK) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.mark.parametrize("workers", [1, 3])
def test_local_workers_give_the_same_bytes(tmp_path, medium, unbroken, workers):
    cli("run", medium, "--out", tmp_path / "run", "--workers", workers, *SURVIVAL_FLAGS)
    np.testing.assert_array_equal(bigtsne.open(tmp_path / "run").embedding, unbroken)


@pytest.mark.parametrize("wrap", [np.load, lambda path: dask.array.from_array(np.load(path), (5000, 5))])
def test_a_client_gives_the_same_bytes_and_is_left_running(tmp_path, medium, unbroken, client, wrap):
    np.testing.assert_array_equal(
        bigtsne.run(wrap(medium), tmp_path / "run", client=client, **SURVIVAL).embedding, unbroken
    )
    assert not list((tmp_path / "run/work").glob("input-*"))
    assert client.submit(sum, [1, 2]).result() == 3


def test_a_scheduler_by_address_and_by_file(tmp_path, medium, unbroken, client):
    (tmp_path / "scheduler.json").write_text(json.dumps({"address": client.scheduler.address}))
    for name, scheduler in (("a", client.scheduler.address), ("b", "scheduler.json")):
        cli(
            "run",
            os.path.relpath(medium, tmp_path),
            "--out",
            name,
            "--scheduler",
            scheduler,
            *SURVIVAL_FLAGS,
            cwd=tmp_path,
        )
        np.testing.assert_array_equal(bigtsne.open(tmp_path / name).embedding, unbroken)


def test_a_bad_value_on_a_worker_is_an_input_error(tmp_path, client):
    with pytest.raises(bigtsne.InputError, match="row 1, column 1 is NaN"):
        bigtsne.run(np.diag([1, np.nan, *range(98)]), tmp_path / "run", client=client)


def test_another_version_on_a_worker(tmp_path, small, client):
    def pretend(version):
        import importlib.metadata

        import bigtsne

        bigtsne.__version__ = version or importlib.metadata.version("bigtsne")

    client.run(pretend, "0.0.1")
    try:
        with pytest.raises(bigtsne.InputError, match="has bigtsne 0.0.1"):
            bigtsne.run(small, tmp_path / "run", client=client)
    finally:
        client.run(pretend, importlib.metadata.version("bigtsne"))


@pytest.mark.skipif(not survival.can_unshare(), reason="needs to hide a folder from a worker")
@pytest.mark.parametrize(("hidden", "message"), [("in", "cannot read"), ("out", "does not see the run")])
def test_a_worker_that_cannot_reach_the_files(tmp_path, small, hidden, message):
    for name in ("in", "out"):
        (tmp_path / name).mkdir()
    os.link(small, tmp_path / "in/x.npy")
    with LocalCluster(n_workers=0, **LOOPBACK) as cluster:
        hide = ["unshare", "--mount", "sh", "-c", 'mount -t tmpfs none "$0" && exec "$@"', tmp_path / hidden]
        with survival.running([*hide, *survival.worker_command(cluster.scheduler_address, "127.0.0.1")]):
            args = "--out", tmp_path / "out/run", "--scheduler", cluster.scheduler_address
            assert message in cli("run", tmp_path / "in/x.npy", *args, expect=2).stderr


def test_no_worker_and_no_room_are_errors(tmp_path, medium):
    with (
        LocalCluster(n_workers=0, memory_limit="300MiB", **LOOPBACK) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        with (
            dask.config.set({"bigtsne.worker-wait": "1s"}),
            pytest.raises(bigtsne.BigTSNEError, match="no worker joined"),
        ):
            bigtsne.run(medium, tmp_path / "run", client=client)
        cluster.scale(1)
        with pytest.raises(bigtsne.InputError, match="does not fit"):
            bigtsne.run(medium, tmp_path / "run", client=client)


def test_the_marked_worker_optimises_and_its_loss_is_no_endless_wait(tmp_path, small):
    with LocalCluster(n_workers=0, **LOOPBACK) as cluster, Client(cluster, set_as_default=False) as client:
        command = survival.worker_command(cluster.scheduler_address, "127.0.0.1")
        with (
            survival.running([*command, "--memory-limit", "4GiB", "--name", "plain"]) as plain,
            survival.running(
                [*command, "--memory-limit", "1GiB", "--name", "marked", "--resources", "optimizer=1"]
            ) as marked,
        ):
            client.wait_for_workers(2, 60)
            args = "--out", tmp_path / "run", "--scheduler", cluster.scheduler_address, "--iterations", 300_000
            with spawn("run", small, *args, env={**os.environ, "DASK_BIGTSNE__WORKER_WAIT": "3s"}) as job:
                wait_for_descent(tmp_path / "run")
                busy = client.run(lambda dask_worker: (dask_worker.name, len(dask_worker.state.executing)))
                assert dict(busy.values()) == {"plain": 0, "marked": 1}
                plain.kill()
                progress = (tmp_path / "run/progress/zarr.json").read_text
                before = progress()
                wait_until(lambda: progress() != before)
                marked.kill()
                assert "no worker could take the optimiser" in job.communicate(timeout=60)[1]
                assert job.returncode == 1


def test_the_optimisers_worker_dies_and_the_run_goes_on(tmp_path, medium):
    flags = "--iterations", 1500, "--perplexity", 5, "--checkpoint-every", "0.2s"
    with spawn("run", medium, "--out", tmp_path / "run", "--workers", 2, *flags) as job:
        wait_for_descent(tmp_path / "run")
        for worker in psutil.Process(job.pid).children():
            worker.kill()
        assert job.wait(200) == 0, job.stderr.read()
    expected = bigtsne.run(medium, tmp_path / "alone", iterations=1500, perplexity=5).embedding
    np.testing.assert_array_equal(bigtsne.open(tmp_path / "run").embedding, expected)


def test_random_kills_of_workers_and_driver(tmp_path, medium):
    assert sum(survival.kill_at_random(medium, tmp_path, kills=4, workers=2, flags=SURVIVAL_FLAGS).values()) == 4


def answers(address, security):
    async def ask():
        async with rpc(address, connection_args=security.get_connection_args("client")) as server:
            return await asyncio.wait_for(server.identity(), 1)

    try:
        return bool(asyncio.run(ask()))
    except (OSError, TimeoutError):
        return False


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL])
def test_local_workers_are_private_and_end_with_the_driver(tmp_path, medium, client, ending):
    with spawn("run", medium, "--out", tmp_path / "run", "--workers", 2, "--iterations", 300_000) as job:
        wait_for_descent(tmp_path / "run")
        family = [psutil.Process(job.pid), *psutil.Process(job.pid).children(recursive=True)]
        ports = [c.laddr for process in family for c in process.net_connections() if c.status == "LISTEN"]
        assert len(family) == 3 and {port.ip for port in ports} == {"127.0.0.1"}
        assert answers(client.scheduler.address, Security())
        for port in ports if ending == signal.SIGTERM else ():
            assert not answers(f"tcp://127.0.0.1:{port.port}", Security())
            assert not answers(f"tls://127.0.0.1:{port.port}", Security.temporary())
        job.send_signal(ending)
        assert job.wait(20) == (75 if ending == signal.SIGTERM else -ending)
        wait_until(lambda: all(not p.is_running() or p.status() == "zombie" for p in family[1:]), 10)
    assert ending == signal.SIGKILL or list((tmp_path / "run/work").glob("descent-*/checkpoints0/*/zarr.json"))


def test_dasks_tls_settings_are_honoured(tmp_path, small):
    security = Security.temporary()
    for name in ("tls_ca_file", "tls_client_key", "tls_client_cert"):
        (tmp_path / name).write_text(getattr(security, name))
    names = {"CA_FILE": "tls_ca_file", "CLIENT__KEY": "tls_client_key", "CLIENT__CERT": "tls_client_cert"}
    keys = {f"DASK_DISTRIBUTED__COMM__TLS__{variable}": str(tmp_path / name) for variable, name in names.items()}
    with LocalCluster(n_workers=1, security=security, protocol="tls", **LOOPBACK) as cluster:
        args = "run", small, "--out", tmp_path / "run", "--scheduler", cluster.scheduler_address
        assert "cannot connect" in cli(*args, expect=2).stderr
        cli(*args, env={**os.environ, **keys})


@pytest.mark.skipif(not survival.can_unshare(), reason="needs to make network namespaces")
def test_a_worker_cut_off_the_network(tmp_path, medium):
    command = [sys.executable, survival.__file__, "cut", medium, tmp_path, "--seconds", "3", "--", *SURVIVAL_FLAGS]
    done = subprocess.run(command, capture_output=True, text=True, timeout=280)
    assert done.returncode == 0 and "same bytes" in done.stdout, done.stderr


def test_slurm_affinity_and_cgroups_limit_the_cores(monkeypatch):
    code = "import os; os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})\n"
    code += "from bigtsne.cluster.machine import allowed_cores; print(allowed_cores())"
    assert subprocess.check_output([sys.executable, "-c", code]) == b"1\n"
    limits = {("cpu.max",): ["max 100000", "50000 100000"], ("memory.max",): ["max", "123456789"]}
    with monkeypatch.context() as patch:
        patch.setattr(machine, "_cgroup_values", lambda *names: limits.get(names, []))
        assert (machine.allowed_cores(), machine.allowed_memory()) == (1, 123456789)
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "1")
    monkeypatch.setenv("SLURM_MEM_PER_CPU", "700")
    assert (machine.allowed_cores(), machine.allowed_memory()) == (1, 700 << 20)


def test_one_allowed_core_is_one_working_thread(tmp_path, medium, monkeypatch):
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "1")
    counts = set()

    class Counting(Steps):
        def progress(self, stage, fraction):
            counts.add(sum(thread.name.startswith("bigtsne") for thread in threading.enumerate()))

    bigtsne.run(medium, tmp_path / "run", listener=Counting(), **SURVIVAL)
    assert max(counts) == 1
