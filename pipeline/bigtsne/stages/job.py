"""A job is all that a task needs to know; a step is one kind of task."""

import dataclasses
import functools
import hashlib
import json
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from bigtsne.cluster.pool import Share
from bigtsne.errors import Paused
from bigtsne.settings import Settings
from bigtsne.sources.base import Source
from bigtsne.stages.layout import Layout
from bigtsne.store.lease import Watch
from bigtsne.store.objects import Objects
from bigtsne.store.parts import Part
from bigtsne.store.run import FORMAT, WORK


def fingerprint(*things: Any) -> str:
    return hashlib.sha256(json.dumps(things, sort_keys=True).encode()).hexdigest()[:20]


@dataclass(frozen=True, eq=False)
class Step:
    """`work(job, part)` commits one part. Its result depends only on `needs`, `follows` and `depends`."""

    stage: str
    name: str
    work: Callable[["Job", int], None]
    cut: Callable[[Layout], int] = lambda layout: 1
    needs: tuple["Step", ...] = ()  # all of their parts
    follows: "Step | None" = None  # only the part with the same number
    depends: Callable[["Job"], Any] = lambda job: None
    frees: tuple["Step", ...] = ()  # what is of no more use once this step is whole
    large: bool = False

    def __post_init__(self) -> None:
        STEPS[self.name] = self

    def parts(self, layout: Layout) -> int:
        """A supplied matrix has no rows to partition or to search."""
        return 0 if layout.supplied and self.stage in ("partition", "neighbors") else int(self.cut(layout))

    def __reduce__(self) -> Any:
        return _step_named, (self.name,)


STEPS: dict[str, Step] = {}


def _step_named(name: str) -> Step:
    import importlib

    importlib.import_module("bigtsne.stages.finish")  # the last step brings in all the others
    return STEPS[name]


def settings_named(*names: str) -> Callable[["Job"], Any]:
    return lambda job: [getattr(job.settings, name) for name in names]


@dataclass(frozen=True)
class Job:
    objects: Objects
    source: Source
    layout: Layout
    lease: int
    stop: threading.Event | Watch | None
    digests: dict[str, str] = field(default_factory=dict)  # of the input, and of any start and labels
    effort: int = 0  # how many neighbour searches have fallen short
    checkpoint_every: float = 60.0
    share: Share = Share(1, 0)
    parent: Objects | None = None  # the run that this one updates
    pinned: dict[str, str] = field(default_factory=dict)  # folders that a finished run names itself

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "stop": Watch(self.objects, self.lease) if self.lease else None}

    @property
    def settings(self) -> Settings:
        return self.layout.settings

    def but(self, **changes: Any) -> "Job":
        return dataclasses.replace(self, **changes)

    @functools.cached_property
    def _folders(self) -> dict[str, str]:
        return dict(self.pinned)

    def folder(self, step: Step) -> str:
        """Named by a fingerprint of all that the step depends on, so stale parts can never be taken for fresh."""
        if step.name not in self._folders:
            before = [self.folder(need) for need in (*step.needs, step.follows) if need is not None]
            self._folders[step.name] = f"{WORK}/{step.name}-{fingerprint(FORMAT, before, step.depends(self))}"
        return self._folders[step.name]

    def part(self, step: Step, number: int = 0) -> Part:
        return Part(self.objects, f"{self.folder(step)}/{number}")

    def parts(self, step: Step) -> list[Part]:
        return [self.part(step, number) for number in range(step.parts(self.layout))]

    @property
    def stopping(self) -> bool:
        return self.stop is not None and self.stop.is_set()

    def check(self) -> None:
        if self.stopping:
            raise Paused("the run is paused; the same command resumes it")
