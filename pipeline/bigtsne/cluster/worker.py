"""One process of `--workers`. Its orders and keys come on standard input, never on the command line."""

import asyncio
import json
import logging
import os
import signal
import sys
import threading
from typing import Any


def _leave_with_the_driver() -> None:
    sys.stdin.read()
    os._exit(0)


async def _serve(orders: dict[str, Any]) -> None:
    import dask
    from distributed import Security, Worker

    dask.config.set({**orders["config"], "distributed.worker.http.routes": []})
    logging.disable(logging.CRITICAL)  # a task's error reaches the driver, which reports it once
    security = Security(require_encryption=True, **orders["keys"])
    place: dict[str, Any] = {"host": "127.0.0.1", "dashboard": False, "dashboard_address": "127.0.0.1:0"}
    async with Worker(
        orders["address"], nthreads=orders["threads"], security=security, memory_limit=0, **place
    ) as worker:
        await worker.finished()


if __name__ == "__main__":
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1):  # SLURM signals every process; the driver decides
        signal.signal(number, signal.SIG_IGN)
    given = json.loads(sys.stdin.readline() or sys.exit())
    threading.Thread(target=_leave_with_the_driver, daemon=True).start()
    asyncio.run(_serve(given))
    os._exit(0)
