"""What a running job tells the world: its heartbeat, its progress, and each stage's time and memory."""

import contextlib
import threading
import time
from collections.abc import Iterator
from typing import Any

from bigtsne.cluster.pool import Pool
from bigtsne.errors import BigTSNEError
from bigtsne.store.lease import HEARTBEAT, Lease
from bigtsne.store.records import find_record
from bigtsne.store.run import PROGRESS, STAGES

TICK = 0.05  # seconds


class Listener:
    """Hears of a run's progress. This one says nothing."""

    def note(self, text: str) -> None: ...

    def detail(self, text: str) -> None: ...

    def progress(self, stage: str, fraction: float) -> None: ...


class Monitor:
    def __init__(self, lease: Lease, stop: threading.Event, listener: Listener, stages: list[dict[str, Any]]) -> None:
        self.lease, self.stop, self.listener = lease, stop, listener
        self.pool: Pool | None = None
        self.stages: dict[str, Any] = {name: {"name": name, "seconds": 0.0, "peak_bytes": 0} for name in STAGES}
        self.stages.update({stage["name"]: dict(stage) for stage in stages})
        self.weights: dict[str, dict[str, float]] = {}  # stage, step: expected seconds
        self._done: dict[str, float] = {}
        self._stage, self._descents, self._fraction = STAGES[0], 0, 0.0
        self._closing, self._lock = threading.Event(), threading.Lock()
        self._threads = [threading.Thread(target=loop, daemon=True) for loop in (self._beat, self._observe)]
        for thread in self._threads:
            thread.start()

    def close(self) -> None:
        self._closing.set()
        for thread in self._threads:
            thread.join(10)
        self.lease.release()

    def _beat(self) -> None:
        last, stopping = time.monotonic(), False
        while not self._closing.wait(TICK):
            if time.monotonic() - last >= HEARTBEAT or stopping != self.stop.is_set():
                last, stopping = time.monotonic(), self.stop.is_set()
                with contextlib.suppress(OSError, BigTSNEError):  # a task will meet the same fault, and report it
                    if not self.lease.held():
                        return self.stop.set()
                    self.lease.renew(stop=stopping, progress={"stage": self._stage, "fraction": self._fraction})

    def _observe(self) -> None:
        ticks = 0
        while not self._closing.wait(TICK):
            self._measure()
            ticks += 1
            if self._descents and ticks % 5 == 0:
                with contextlib.suppress(OSError, BigTSNEError, ZeroDivisionError):
                    news = find_record(self.lease.objects, PROGRESS)
                    if news and news["lease"] == self.lease.number:
                        self.advance(
                            "optimize", "descent", (news["part"] + news["step"] / news["steps"]) / self._descents
                        )

    def _measure(self) -> None:
        if self.pool is not None:
            stage = self.stages[self._stage]
            stage["peak_bytes"] = max(stage["peak_bytes"], self.pool.resident_bytes())

    def advance(self, stage: str, step: str, fraction: float) -> None:
        with self._lock:
            self._done[step] = max(self._done.get(step, 0), fraction)
            weights = self.weights[stage]
            self._fraction = sum(w * self._done.get(name, 0) for name, w in weights.items()) / sum(weights.values())
            self.listener.progress(stage, self._fraction)

    def restart(self, *stages: str) -> None:
        """These stages are about to run a second time."""
        with self._lock:
            for step in (step for stage in stages for step in self.weights[stage]):
                self._done.pop(step, None)

    @contextlib.contextmanager
    def timing(self, stage: str, descents: int = 0) -> Iterator[None]:
        self._stage, self._descents, begun = stage, descents, time.monotonic()
        try:
            yield
        finally:
            self._descents = 0
            self._measure()
            self.stages[stage]["seconds"] = round(self.stages[stage]["seconds"] + time.monotonic() - begun, 3)
