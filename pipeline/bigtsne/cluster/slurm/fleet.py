"""Many small worker jobs around a scheduler in this job, behind TLS keys that only their owner can read."""

import asyncio
import contextlib
import json
import logging
import os
import shutil
import socket
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import dask
from dask_jobqueue.slurm import SLURMCluster, SLURMJob
from distributed import Client, Security

from bigtsne.cluster import local
from bigtsne.cluster.pool import Capacity, Share
from bigtsne.cluster.remote import ClusterPool
from bigtsne.cluster.slurm import commands
from bigtsne.cluster.slurm.keeper import workers_name
from bigtsne.errors import BigTSNEError

SCRIPT, ORDERS = "worker.sh", "keys/orders.json"
LOOK_EVERY = 10.0  # seconds between questions to SLURM, unless a worker has left
FALSE_STARTS = 5  # beyond one for each worker: jobs in a row that end without ever joining
CONFIG = {
    **{name: value for name, value in local.QUIET.items() if "worker-ttl" not in name},  # a node can die in silence
    "distributed.scheduler.http.routes": [],
    "distributed.deploy.lost-worker-timeout": "3650d",  # `Fleet` replaces them
    "bigtsne.worker-wait": "3650d",  # they wait in a queue
}


class _Job(SLURMJob):
    """dask-jobqueue's own script quotes no path, and would serve a worker's pages to the whole network."""

    def __init__(self, *args: Any, script: Path, refusals: list[str], **options: Any) -> None:
        super().__init__(*args, **{**options, "security": None})
        self._script, self._refusals = script, refusals

    async def _submit_job(self, _: str) -> str:
        name = workers_name(os.environ.get("SLURM_JOB_ID", "none"))
        try:
            return await asyncio.to_thread(commands.sbatch, self._script, f"--job-name={name}")
        except BigTSNEError as error:  # as at a limit on queued jobs; the fleet tries again
            self._refusals.append(str(error))
            return "0"


class _Cluster(SLURMCluster):
    job_cls: Any = _Job

    def _get_worker_security(self, security: Security) -> None:
        """The keys are in the orders."""


class Fleet(ClusterPool):
    """Keeps `count` worker jobs in the queue, whatever ends them."""

    def __init__(
        self, client: Client, count: int, threads: int, refusals: list[str], tell: Callable[..., None]
    ) -> None:
        super().__init__(client)
        self._count, self._threads, self._refusals, self._tell = count, threads, refusals, tell
        self._joined: set[str] = set()
        self._told: list[str] = []
        self._false_starts, self._looked = 0, 0.0

    def capacity(self) -> Capacity:
        """As it will be once all have started. `submit` has sized their memory."""
        return Capacity(self._count * self._threads, 1 << 60, Share(self._threads, 1 << 60), 0)

    def _wait_for(self, choose: Callable[[dict[str, Any]], list[str]], lack: str, stop: threading.Event) -> list[str]:
        def tending(workers: dict[str, Any]) -> list[str]:
            self._tend({str(worker["name"]) for worker in workers.values()})
            return choose(workers)

        return super()._wait_for(tending, lack, stop)

    def _tend(self, present: set[str]) -> None:
        cluster = self.client.cluster
        jobs = {name: job.job_id for name, job in dict(cluster.workers).items() if name in cluster.worker_spec}
        if (ids := sorted(set(jobs.values()) - {"0"})) != self._told:
            self._told = ids
            self._tell(ids)
        self._false_starts *= present <= self._joined
        self._joined |= present
        missing = bool(self._joined & set(jobs.values()) - present)
        if time.monotonic() - self._looked < (1 if missing else LOOK_EVERY):
            return
        self._looked, alive = time.monotonic(), set(jobs.values())
        with contextlib.suppress(BigTSNEError):  # a busy controller is asked again later
            alive = commands.in_queue(alive)
        for name, job in jobs.items():
            if job not in alive:
                self._false_starts += job not in self._joined and not present
                del cluster.worker_spec[name]
        if self._false_starts >= self._count + FALSE_STARTS:
            reason = self._refusals[-1] if self._refusals else "see worker-*.log beside this job's log"
            raise BigTSNEError(f"{self._false_starts} worker jobs ended without joining the scheduler; {reason}")
        cluster.scale(self._count)


def _own_address() -> str:
    """Where SLURM reaches this node, which the other nodes can too."""
    node = os.environ.get("SLURMD_NODENAME")
    return socket.gethostbyname(commands.show("node", node)["NodeAddr"] if node else socket.gethostname())


@contextlib.contextmanager
def start(folder: Path, count: int, threads: int, interface: str | None, tell: Callable[..., None]) -> Iterator[Fleet]:
    """`folder` holds the workers' script. `tell` hears their job ids. All are released at the end."""
    security, orders = Security.temporary(), folder / ORDERS
    place = {"interface": interface} if interface else {"host": _own_address()}
    scheduler = {**place, "port": 0, "dashboard": False, "dashboard_address": "127.0.0.1:0"}
    refusals: list[str] = []
    with contextlib.ExitStack() as stack:
        stack.enter_context(dask.config.set(CONFIG))
        job: Any = {"cores": 1, "processes": 1, "memory": "1GiB", "script": folder / SCRIPT, "refusals": refusals}
        cluster = _Cluster(security=security, scheduler_options=scheduler, silence_logs=logging.CRITICAL, **job)
        stack.enter_context(cluster)
        shutil.rmtree(orders.parent, ignore_errors=True)
        orders.parent.mkdir(0o700)
        stack.callback(shutil.rmtree, orders.parent, ignore_errors=True)
        orders.touch(0o600)
        orders.write_text(json.dumps({**local.orders_for(cluster, security), "interface": interface}))
        client = stack.enter_context(Client(cluster, security=security, set_as_default=False))
        cluster.scale(count)
        stack.callback(tell, [])
        yield Fleet(client, count, threads, refusals, tell)
