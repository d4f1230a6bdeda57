"""What the stages ask of a scheduler, and the default one: Dask's threads in the calling process."""

import contextlib
import functools
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple, Protocol

from bigtsne.cluster import machine
from bigtsne.settings import Resources


class Share(NamedTuple):
    """What one task may use, besides its process's own memory."""

    threads: int
    memory: int


class Capacity(NamedTuple):
    slots: int  # tasks that can run at once
    task_memory: int  # the most that an ordinary task can get on every worker
    large: Share  # the worker that takes the optimiser
    overhead: int  # of the processes themselves, on this machine


class Batch(NamedTuple):
    """Call work(share, item) for each item."""

    work: Callable[[Share, Any], Any]
    items: Sequence[Any]
    memory: int  # of one task
    large: bool  # on the large worker, with all its cores


Done = Callable[[Any], None]


class Pool(Protocol):
    in_process: bool

    def capacity(self) -> Capacity: ...

    def map(self, batch: Batch, done: Done, stop: threading.Event) -> list[Any]:
        """The results in order. `done` hears of each item. Tasks are safe to repeat."""

    def everywhere(self, check: Callable[[], Any]) -> None:
        """Run a check on every worker."""

    def compute(self, collection: Any) -> None:
        """Compute a Dask collection for its side effects."""

    def divide(self, most: int, need: int) -> int:
        """Prepare for up to `most` large tasks of `need` bytes at once, and return how many can run."""

    def resident_bytes(self) -> int: ...


_room = threading.Condition()
_taken = 0


@contextlib.contextmanager
def admitted(need: int, budget: int) -> Iterator[None]:
    """Hold a task back until its memory fits beside the others in this process."""
    global _taken
    with _room:
        _room.wait_for(lambda: _taken == 0 or _taken + need <= budget)
        _taken += need
    try:
        yield
    finally:
        with _room:
            _taken -= need
            _room.notify_all()


class ThreadPool:
    in_process = True

    def __init__(self, resources: Resources, held: int = 0) -> None:
        threads = resources.threads or machine.allowed_cores()
        memory = (resources.memory or machine.allowed_memory()) - machine.PROCESS_BYTES - held
        self._capacity = Capacity(threads, memory, Share(threads, memory), machine.PROCESS_BYTES + held)

    def capacity(self) -> Capacity:
        return self._capacity

    def map(self, batch: Batch, done: Done, stop: threading.Event) -> list[Any]:
        import dask.threaded

        threads, memory = self._capacity.large
        share = self._capacity.large if batch.large else Share(1, memory)

        def task(item: Any) -> Any:
            result = batch.work(share, item)
            done(item)
            return result

        width = 1 if batch.large else max(min(threads, memory // max(batch.memory, 1)), 1)
        graph = {("part", i): (functools.partial(task, item),) for i, item in enumerate(batch.items)}
        machine.release_memory()
        with ThreadPoolExecutor(width, "bigtsne-task") as pool:
            try:
                return list(dask.threaded.get(graph, list(graph), pool=pool))
            except KeyboardInterrupt:
                stop.set()  # leaving the pool waits for the optimiser's checkpoint
                raise

    def everywhere(self, check: Callable[[], Any]) -> None:
        """This process has already shown that it reaches the input and the run."""

    def compute(self, collection: Any) -> None:
        collection.compute(scheduler="threads", num_workers=self._capacity.slots)

    def divide(self, most: int, need: int) -> int:
        return 1

    def resident_bytes(self) -> int:
        return machine.resident_bytes(os.getpid())
