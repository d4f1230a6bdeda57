"""Checkpoints of a descent: immutable, and named by step, so a second copy of the optimiser does no harm."""

import contextlib
from typing import NamedTuple

from bigtsne.errors import Damaged
from bigtsne.store.arrays import Array
from bigtsne.store.objects import Objects
from bigtsne.store.parts import Part

KEPT = 2  # the one before the last stands in if the last is damaged


class Checkpoints(NamedTuple):
    objects: Objects
    path: str

    def _newest_first(self) -> list[tuple[int, Part]]:
        steps = sorted((int(name) for name in self.objects.children(self.path) if name.isdigit()), reverse=True)
        return [(step, Part(self.objects, f"{self.path}/{step}")) for step in steps]

    def save(self, step: int, **arrays: Array) -> None:
        # A second copy that is further on may clear this folder away, and then its own checkpoint is the better one.
        with contextlib.suppress(FileNotFoundError, FileExistsError):
            Part(self.objects, f"{self.path}/{step}").commit({"arrays": list(arrays)}, **arrays)
        for _, part in [pair for pair in self._newest_first() if pair[0] <= step][KEPT:]:
            part.discard()

    def latest(self) -> tuple[int, dict[str, Array]] | None:
        for step, part in self._newest_first():
            with contextlib.suppress(Damaged):
                return step, {name: part.array(name) for name in part.record()["arrays"]}
            part.discard()
        return None
