"""One worker. Its orders and keys come on standard input or in a private file, never on the command line."""

import asyncio
import json
import logging
import os
import signal
import sys
import tempfile
import threading
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from bigtsne.cluster import machine


def _leave_with_the_driver() -> None:
    sys.stdin.read()
    os._exit(0)


async def _serve(orders: dict[str, Any], **how: Any) -> None:
    import dask
    from distributed import Security, Worker

    unmanaged = {f"distributed.worker.memory.{name}": False for name in ("target", "spill", "pause")}
    dask.config.set({**orders["config"], **unmanaged, "distributed.worker.http.routes": []})
    security = Security(require_encryption=True, **orders["keys"])
    no_pages: dict[str, Any] = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    async with Worker(orders["address"], security=security, **no_pages, **how) as worker:
        await worker.finished()


def _for_a_driver() -> None:
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1):  # SLURM signals every process; the driver decides
        signal.signal(number, signal.SIG_IGN)
    orders = json.loads(sys.stdin.readline() or sys.exit())
    threading.Thread(target=_leave_with_the_driver, daemon=True).start()
    logging.disable(logging.CRITICAL)  # a task's error reaches the driver, which reports it once
    asyncio.run(_serve(orders, host="127.0.0.1", nthreads=orders["threads"], memory_limit=0))


def _as_a_job(path: str) -> None:
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    orders = json.loads(Path(path).read_text())
    size = {"nthreads": machine.allowed_cores(), "memory_limit": machine.allowed_memory()}
    from distributed.utils import get_ip

    facing = get_ip(urlsplit(orders["address"]).hostname)  # left to itself, a worker listens on every network
    place = {"interface": orders["interface"]} if orders["interface"] else {"host": facing}
    with tempfile.TemporaryDirectory() as scratch:
        asyncio.run(
            _serve(orders, **size, **place, name=os.environ["SLURM_JOB_ID"], death_timeout=60, local_directory=scratch)
        )


if __name__ == "__main__":
    _as_a_job(sys.argv[1]) if sys.argv[1:] else _for_a_driver()
    os._exit(0)
