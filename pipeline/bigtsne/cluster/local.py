"""A cluster of worker processes on this machine, on loopback and behind keys made for the run.

Workers are started as `python -m`, so the caller's script needs no `__main__` guard and its environment
is left alone. Each ends when its standard input closes, so none outlives a killed driver.
"""

import contextlib
import importlib.util
import json
import logging
import os
import subprocess
import sys
import threading
from collections.abc import Iterator
from typing import Any

import dask
from distributed import Client, Scheduler, Security, SpecCluster

from bigtsne.cluster import machine
from bigtsne.cluster.pool import Capacity, Share
from bigtsne.cluster.remote import ClusterPool
from bigtsne.errors import BigTSNEError, InputError, missing_extra
from bigtsne.settings import Resources

QUIET: dict[str, Any] = {
    "distributed.scheduler.worker-ttl": None,  # a dead process closes its socket, so silence proves nothing
    "distributed.scheduler.allowed-failures": 10,
    "distributed.admin.system-monitor.gil.enabled": False,
    "distributed.worker.profile.enabled": False,
}
KEYS = ("tls_ca_file", "tls_worker_key", "tls_worker_cert")
RESTARTS = 50  # of one worker


def orders_for(cluster: SpecCluster, security: Security) -> dict[str, Any]:
    return {
        "address": cluster.scheduler_address,
        "keys": {key: getattr(security, key) for key in KEYS},
        "config": QUIET,
    }


class Worker:
    """A worker process that is started again if it dies."""

    def __init__(self, orders: dict[str, Any]) -> None:
        self._orders, self._lock, self._closed = orders, threading.Lock(), False
        self._start()
        threading.Thread(target=self._supervise, daemon=True).start()

    def _start(self) -> None:
        command = [sys.executable, "-P", "-m", "bigtsne.cluster.worker"]
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, bufsize=0, start_new_session=True)
        with contextlib.suppress(BrokenPipeError):
            self.process.stdin.write(json.dumps(self._orders).encode() + b"\n")  # type: ignore[union-attr]

    def _supervise(self) -> None:
        for _ in range(RESTARTS):
            self.process.wait()
            with self._lock:
                if self._closed:
                    return
                self.process.stdin.close()  # type: ignore[union-attr]
                self._start()

    def close(self) -> None:
        with self._lock:
            self._closed = True
            self.process.kill()
            self.process.stdin.close()  # type: ignore[union-attr]
        self.process.wait()


class LocalPool(ClusterPool):
    """The workers share one budget. The optimiser gets all of it, and every core, since the others are idle."""

    def __init__(self, client: Client, workers: list[Worker], threads: int, memory: int) -> None:
        super().__init__(client)
        self._processes, self._overhead = workers, (len(workers) + 1) * machine.PROCESS_BYTES
        self._large, self._lanes = Share(threads, memory - self._overhead), 1

    def _given(self, large: bool) -> Share:
        threads, memory = self._large
        return (
            Share(threads // self._lanes, memory // self._lanes) if large else Share(1, memory // len(self._processes))
        )

    def _allowance(self, worker: dict[str, Any], large: bool) -> Share:
        return self._given(large)

    def capacity(self) -> Capacity:
        try:
            self.client.wait_for_workers(len(self._processes), timeout=120)
        except TimeoutError:
            raise BigTSNEError("the worker processes did not start within two minutes") from None
        return super().capacity()._replace(overhead=self._overhead)

    def divide(self, most: int, need: int) -> int:
        self._lanes = max(min(most, len(self._processes), self._large.threads, self._large.memory // need), 1)
        return self._lanes

    def resident_bytes(self) -> int:
        return machine.resident_bytes(os.getpid(), *(worker.process.pid for worker in self._processes))


@contextlib.contextmanager
def start(resources: Resources, held: int) -> Iterator[LocalPool]:
    if resources.dashboard and not importlib.util.find_spec("bokeh"):
        raise missing_extra("the dashboard", "dashboard")
    count, threads = resources.workers or 1, resources.threads or machine.allowed_cores()
    memory, security = resources.memory or machine.allowed_memory(), Security.temporary()
    if memory < (count + 1) * machine.PROCESS_BYTES:
        need = (count + 1) * machine.PROCESS_BYTES / 2**30
        raise InputError(f"{count} workers need {need:.1f} GiB before any data; raise --memory or lower --workers")
    options = {
        "host": "127.0.0.1",
        "port": 0,
        "protocol": "tls",
        "security": security,
        "dashboard_address": "127.0.0.1:0",
    }
    config = QUIET if resources.dashboard else {**QUIET, "distributed.scheduler.http.routes": []}
    with contextlib.ExitStack() as stack:
        stack.enter_context(dask.config.set(config))
        scheduler = {"cls": Scheduler, "options": {**options, "dashboard": resources.dashboard}}
        cluster = stack.enter_context(
            SpecCluster(scheduler=scheduler, security=security, silence_logs=logging.CRITICAL)
        )
        if resources.dashboard:
            print(f"Dask's dashboard: {cluster.dashboard_link}", file=sys.stderr)
        orders = orders_for(cluster, security)
        workers = []
        for i in range(count):
            workers.append(Worker({**orders, "threads": max((threads + i) // count, 1)}))
            stack.callback(workers[-1].close)
        client = stack.enter_context(Client(cluster, security=security, set_as_default=False))
        yield LocalPool(client, workers, threads, memory - held)
