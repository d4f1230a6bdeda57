"""Builds a step: finds its missing parts, builds what they need, and hands them to the pool."""

import functools
import threading
import time
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

from bigtsne.cluster.pool import Batch, Pool, Share
from bigtsne.errors import BigTSNEError, Damaged
from bigtsne.sources.base import forget_band
from bigtsne.stages import forecast
from bigtsne.stages.job import Job, Step
from bigtsne.stages.layout import Layout
from bigtsne.stages.monitor import Monitor
from bigtsne.store.objects import Objects
from bigtsne.store.parts import Part
from bigtsne.store.records import write_record
from bigtsne.store.run import WORK

MENDS = 3  # of one part, before the store itself is blamed
READERS = ("survey", "moments", "products", "sample", "shuffled")  # steps whose parts are blocks of the input


def in_order(layout: Layout, *goals: Step) -> list[Step]:
    """The steps that the goals take, each after what it needs."""
    order: list[Step] = []

    def visit(step: Step | None) -> None:
        if step is not None and step not in order and step.parts(layout):
            for need in (*step.needs, step.follows):
                visit(need)
            order.append(step)

    for goal in goals:
        visit(goal)
    return order


def _task(job: Job, work: Step | Callable[[Job, int], Any], share: Share, numbers: Sequence[int]) -> list[Any]:
    job = job.but(share=share)
    try:
        job.check()
        return [(work.work if isinstance(work, Step) else work)(job, number) for number in numbers]
    finally:
        forget_band()


class Driver:
    def __init__(self, job: Job, pool: Pool, monitor: Monitor, donor: Objects | None, lends: bool = False) -> None:
        self.job, self.pool, self.monitor, self._donor = job, pool, monitor, donor
        self._keeps_neighbors = lends or forecast.keeps_neighbors(job.layout)
        self.capacity = pool.capacity()
        self.costs = forecast.costs(job.layout, job.source, self.capacity.large.threads)
        self._present: dict[str, set[int]] = {}
        self._mended: Counter[str] = Counter()
        self._lock = threading.Lock()

    def run(self, step: Step, numbers: Sequence[int], work: Callable[[Job, int], Any] | None = None) -> list[Any]:
        """Run parts of a step. Blocks that share a stored chunk of the input share a task."""
        job, cost, begun = self.job, forecast.cost_of(self.costs, step.name), time.monotonic()
        stride = max(job.source.chunk_rows, job.source.stride_rows)
        reads = step.name.startswith(READERS) or (job.layout.supplied and step.name in ("outbox", "judged"))
        together = max(min(stride // job.layout.block_rows, -(-len(numbers) // self.capacity.slots)), 1) if reads else 1
        items = [list(numbers[at : at + together]) for at in range(0, len(numbers), together)]
        finished = set() if work else self.present(step)

        def done(item: list[int]) -> None:
            with self._lock:
                finished.update(item)
                self.monitor.advance(step.stage, step.name, len(finished) / cost.parts)

        task = functools.partial(_task, job, work or step)
        self.monitor.advance(step.stage, step.name, len(finished) / cost.parts)
        with self.monitor.timing(step.stage, cost.parts if step.name == "descent" else 0):
            if step.large:  # one at a time, since each takes the whole worker
                results = [
                    self.pool.map(Batch(task, [item], int(cost.memory), True), done, self.monitor.stop)[0]
                    for item in items
                ]
            else:
                results = self.pool.map(Batch(task, items, int(cost.memory), False), done, self.monitor.stop)
        self.monitor.listener.detail(
            f"{step.stage}: {step.name}, {len(numbers)} parts, {time.monotonic() - begun:.2f} s"
        )
        return [result for some in results for result in some]

    def present(self, step: Step) -> set[int]:
        """The parts that are committed."""
        folder = self.job.folder(step)
        if folder not in self._present:
            numbers = {int(name) for name in self.job.objects.children(folder) if name.isdigit()}
            self._present[folder] = {number for number in numbers if self.job.part(step, number).exists()}
        return self._present[folder]

    def adopt(self, step: Step, donor: Objects | None = None) -> None:
        """Take over the parts of a step that the donor run has and this one lacks."""
        folder, present, donor = self.job.folder(step), self.present(step), donor or self._donor
        for name in donor.children(folder) if donor else ():
            theirs = Part(donor, f"{folder}/{name}")  # type: ignore[arg-type]
            if name.isdigit() and int(name) not in present and theirs.exists():
                write_record(self.job.objects, folder, {})
                theirs.copy_to(self.job.part(step, int(name)))
                present.add(int(name))

    def _build(self, step: Step, wanted: Sequence[int] | None = None) -> None:
        job = self.job
        wanted = range(step.parts(job.layout)) if wanted is None else wanted
        missing = [number for number in wanted if number not in self.present(step)]
        if missing:
            for need in step.needs:
                self._build(need)
            write_record(job.objects, job.folder(step), {})
            follows = step.follows if step.follows and step.follows.parts(job.layout) else None
            passing = follows is not None and not self._keeps_neighbors
            size = forecast.wave(self.capacity) if passing else len(missing)
            for numbers in (missing[at : at + size] for at in range(0, len(missing), size)):
                if follows is not None:
                    self._build(follows, numbers)
                self.run(step, numbers)
                for number in numbers if passing else ():
                    job.part(follows, number).discard()  # type: ignore[arg-type]
                    self.present(follows).discard(number)  # type: ignore[arg-type]
            for freed in step.frees:
                self.free(freed)

    def free(self, step: Step) -> None:
        self.job.objects.delete(self.job.folder(step))
        self._present.pop(self.job.folder(step), None)

    def build(self, step: Step, then: Callable[[Part], Any] = Part.record) -> Any:
        """Make a step whole and read its first part. A part found damaged on the way is made again."""
        while True:
            try:
                self._build(step)
                return then(self.job.part(step))
            except Damaged as damage:
                path = "/".join(damage.key.split("/")[:3])
                self._mended[path] += 1
                if not path.startswith(WORK) or self._mended[path] > MENDS:
                    raise BigTSNEError(
                        f"{damage.key} in the run is missing or damaged, and cannot be made again"
                    ) from None
                self.monitor.listener.note(f"{damage.key} is missing or damaged; making it again")
                Part(self.job.objects, path).discard()
                self._present.clear()
