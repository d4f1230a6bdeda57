"""Tasks on a `distributed` cluster."""

import contextlib
import os
import queue
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from typing import Any

import dask
from dask.utils import parse_timedelta
from distributed import Client, KilledWorker, get_worker

import bigtsne
from bigtsne.cluster.machine import PROCESS_BYTES, WORKER_SHARE, release_memory
from bigtsne.cluster.pool import Batch, Capacity, Done, Share, admitted
from bigtsne.errors import BigTSNEError, InputError, Paused

OPTIMIZER = "optimizer"  # the Dask resource that marks the large worker
ATTEMPTS = 3  # of a task that the scheduler has given up on, because workers kept dying under it
GRACE = 12.0  # seconds for running tasks to reach a checkpoint


def _patience() -> float:
    """How long to wait for a worker, in seconds."""
    return float(parse_timedelta(dask.config.get("bigtsne.worker-wait", "60s")))


def _share(threads: int, limit: int | None) -> Share:
    return Share(threads, int((limit or 1 << 60) * WORKER_SHARE) - PROCESS_BYTES)


def _run(batch: Batch, item: Any, given: Share | None) -> Any:
    worker = get_worker()
    threads, memory = given or _share(worker.state.nthreads, worker.memory_manager.memory_limit)
    with admitted(memory if batch.large else batch.memory, memory):
        try:
            return batch.work(Share(threads if batch.large else 1, memory), item)
        finally:
            release_memory()


@contextlib.contextmanager
def connect(scheduler: Any) -> Iterator[Client]:
    """TLS comes from Dask's own settings."""
    if "@" in scheduler:
        raise InputError("--scheduler takes no user name or password; use Dask's TLS settings")
    is_file = os.path.isfile(scheduler)
    if not is_file and ":" not in scheduler:
        raise InputError(f"--scheduler {scheduler} is neither a scheduler file nor an address such as tls://host:8786")
    try:
        client = Client(**{"scheduler_file" if is_file else "address": scheduler}, set_as_default=False)
    except (OSError, RuntimeError, TypeError, ValueError) as error:
        raise InputError(f"cannot connect to the Dask scheduler {scheduler}: {error}") from None
    with client:
        yield client


class ClusterPool:
    in_process = False

    def __init__(self, client: Client) -> None:
        self.client, self._memory, self._measured = client, 0, 0.0
        self.claims: dict[object, str] = {}
        self._lock = threading.Lock()

    def _workers(self) -> dict[str, Any]:
        return self.client.sync(self.client.scheduler.identity, n_workers=-1, callback_timeout=_patience())["workers"]

    def _wait_for(self, choose: Callable[[dict[str, Any]], list[str]], lack: str, stop: threading.Event) -> list[str]:
        deadline = time.monotonic() + _patience()
        while not (chosen := choose(self._workers())):
            if stop.wait(0.1):
                raise Paused("stopped while waiting for a worker")
            if time.monotonic() > deadline:
                raise BigTSNEError(f"{lack} within {_patience():.0f} s; add one and repeat the command to resume")
        return chosen

    def _allowance(self, worker: dict[str, Any], large: bool) -> Share:
        return _share(worker["nthreads"], worker["memory_limit"])

    def _given(self, large: bool) -> Share | None:
        """What overrides a worker's own threads and limit."""
        return None

    def _large_ones(self, workers: dict[str, Any], need: int) -> list[str]:
        """Those that can take a large task, best first. One with under half of the best one's memory would crawl."""
        marked = [address for address, worker in workers.items() if worker["resources"].get(OPTIMIZER)]
        memory = {address: self._allowance(workers[address], True).memory for address in marked or workers}
        ranked = sorted(memory, key=lambda address: (memory[address], workers[address]["nthreads"]), reverse=True)
        least = max(need, min(best := max(memory.values(), default=0), best // 2))
        return [address for address in ranked if memory[address] >= least]

    def claim(self, flight: object, workers: dict[str, Any], need: int) -> list[str]:
        """The best large worker that the fewest other tasks have claimed."""
        with self._lock:
            self.claims.pop(flight, None)
            best = sorted(self._large_ones(workers, need), key=list(self.claims.values()).count)[:1]
            self.claims.update({flight: best[0]} if best else {})
            return best

    def divide(self, most: int, need: int) -> int:
        return max(min(most, len(self._large_ones(self._workers(), need))), 1)

    def capacity(self) -> Capacity:
        self._wait_for(list, "no worker joined the Dask cluster", threading.Event())
        workers = self._workers()
        least = min(self._allowance(worker, False).memory for worker in workers.values())
        large = self._allowance(workers[self._large_ones(workers, -(1 << 60))[0]], True)
        return Capacity(sum(worker["nthreads"] for worker in workers.values()), least, large, PROCESS_BYTES)

    def everywhere(self, check: Callable[[], Any]) -> None:
        ours = bigtsne.__version__
        # A lambda travels by value, so this works on a worker that has no bigtsne.
        versions = self.client.run(lambda: __import__("bigtsne").__version__, on_error="return")
        for address, theirs in versions.items():
            if theirs != ours and not isinstance(theirs, OSError):  # a worker that has just left does no harm
                has = f"bigtsne {theirs}" if isinstance(theirs, str) else "no bigtsne"
                raise InputError(f"the worker {address} has {has}; install bigtsne {ours} on every worker")
        for address, problem in self.client.run(_in_thread, check, on_error="return").items():
            if problem is not None and not isinstance(problem, OSError):
                raise InputError(f"the worker {address} cannot do this run: {problem}")

    def compute(self, collection: Any) -> None:
        self.client.compute(collection, sync=True)

    def resident_bytes(self) -> int:
        if time.monotonic() - self._measured > 1:
            with contextlib.suppress(Exception):  # a reading is not worth a failure; tasks report a lost scheduler
                self._memory = sum(worker["metrics"]["memory"] for worker in self._workers().values())
            self._measured = time.monotonic()
        return self._memory

    def map(self, batch: Batch, done: Done, stop: threading.Event) -> list[Any]:
        flight = _Flight(self, batch, stop)
        try:
            return flight.run(done)
        except (KeyboardInterrupt, Paused):
            stop.set()
            flight.land()
            raise
        finally:
            flight.cancel()
            with self._lock:
                self.claims.pop(flight, None)


async def _in_thread(check: Callable[[], Any]) -> str | None:
    """Off the worker's event loop, which must go on sending heartbeats."""
    import asyncio

    try:
        await asyncio.wait_for(asyncio.to_thread(check), _patience())
    except Exception as error:
        return str(error) or "it got no answer from the input or the run"
    return None


class _Flight:
    """One batch on its way. Only a window of tasks is with the scheduler, and a result is fetched at once."""

    def __init__(self, pool: ClusterPool, batch: Batch, stop: threading.Event) -> None:
        self.pool, self.batch, self.stop = pool, batch, stop
        self.waiting = list(reversed(range(len(batch.items))))
        self.flying: dict[Any, int] = {}
        self.failures = [0] * len(batch.items)
        self.landed: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self.home: list[str] | None = None
        self.workers: dict[str, Any] = {}

    def _placing(self) -> dict[str, Any]:
        """An ordinary task keeps off the workers that other runs' optimisers hold, where it would wait for long."""
        if self.batch.large:
            return {"workers": self.home, "priority": -1}
        free = list(self.workers.keys() - dict(self.pool.claims).values())
        return {"workers": free, "allow_other_workers": True} if 0 < len(free) < len(self.workers) else {}

    def _look(self) -> int:
        """Make sure that some worker can take the tasks; return how many to have in flight."""
        pool, need = self.pool, self.batch.memory
        if not self.batch.large:
            pool._wait_for(list, "every worker has left, and none came back", self.stop)
            self.workers = pool._workers()
            return 2 * sum(worker["nthreads"] for worker in self.workers.values()) + 2
        if self.home is None or self.home[0] not in pool._workers():
            self.waiting += self.flying.values()  # a task tied to a worker that is gone would wait for ever
            self.cancel()
            limit = (need + PROCESS_BYTES) / WORKER_SHARE / 2**30
            lack = f"no worker could take the optimiser, which needs {limit:.1f} GiB,"
            self.home = pool._wait_for(lambda workers: pool.claim(self, workers, need), lack, self.stop)
        return 1

    def run(self, done: Done) -> list[Any]:
        batch, looked = self.batch, 0.0
        results: dict[int, Any] = {}
        while self.waiting or self.flying:
            if self.stop.is_set():
                raise Paused("stopped")
            if time.monotonic() - looked > 0.5:
                window, looked = self._look(), time.monotonic()
            while self.waiting and len(self.flying) < window:
                at = self.waiting.pop()
                args = batch._replace(items=()), batch.items[at], self.pool._given(batch.large)
                future = self.pool.client.submit(_Call(*args), key=f"bigtsne-{uuid.uuid4().hex}", **self._placing())
                self.flying[future] = at
                future.add_done_callback(self.landed.put)
            with contextlib.suppress(queue.Empty):
                future = self.landed.get(timeout=0.2)
                if future in self.flying and self._fetch(future, at := self.flying.pop(future), results):
                    done(batch.items[at])
        return [results[at] for at in range(len(batch.items))]

    def _fetch(self, future: Any, at: int, results: dict[int, Any]) -> bool:
        try:
            results[at] = future.result(timeout=10)
        except (KilledWorker, TimeoutError) as error:
            self.failures[at] += 1
            if self.failures[at] >= ATTEMPTS:
                raise BigTSNEError(f"workers keep dying under one task; they may need more memory ({error})") from None
            self.waiting.append(at)
        except Exception:
            if future.cancelled():
                raise BigTSNEError("the Dask scheduler is gone; repeat the command to resume") from None
            raise
        finally:
            future.release()
        return at in results

    def land(self) -> None:
        deadline = time.monotonic() + GRACE
        while not all(future.done() for future in self.flying) and time.monotonic() < deadline:
            time.sleep(0.05)

    def cancel(self) -> None:
        for future in self.flying:
            future.release()
        self.flying.clear()


class _Call:
    """Keeps the arguments opaque: Dask would search tuples for keys and tasks."""

    def __init__(self, batch: Batch, item: Any, given: Share | None) -> None:
        self.args = batch, item, given

    def __call__(self) -> Any:
        return _run(*self.args)
