"""Progress on standard error: bars on a terminal, plain lines in a log."""

import contextlib
import sys
import time
from collections.abc import Iterator
from typing import Any

from bigtsne.outputs.units import duration
from bigtsne.stages.monitor import Listener

LINE_EVERY = 10.0  # seconds


class Lines(Listener):
    def __init__(self, verbose: bool) -> None:
        self._verbose = verbose
        self._first: dict[str, tuple[float, float]] = {}
        self._said: dict[str, tuple[float, float]] = {}

    def note(self, text: str) -> None:
        with contextlib.suppress(OSError):  # a lost terminal or a full log must not end the run
            print(text, file=sys.stderr, flush=True)

    def detail(self, text: str) -> None:
        if self._verbose:
            self.note(text)

    def progress(self, stage: str, fraction: float) -> None:
        now = time.monotonic()
        begun, start = self._first.setdefault(stage, (now, fraction))
        when, said = self._said.get(stage, (-LINE_EVERY, -1))
        if fraction > said and (now - when >= LINE_EVERY or fraction >= 1):
            self._said[stage] = now, fraction
            left = (
                f", {duration((now - begun) * (1 - fraction) / (fraction - start))} left"
                if start < fraction < 1
                else ""
            )
            self.note(f"{stage}: {int(fraction * 100)}%{left}")


class Bars(Lines):
    def __init__(self, verbose: bool, display: Any) -> None:
        super().__init__(verbose)
        self._display = display
        self._tasks: dict[str, Any] = {}

    def note(self, text: str) -> None:
        self._display.console.out(text, highlight=False)

    def progress(self, stage: str, fraction: float) -> None:
        if stage not in self._tasks:
            self._tasks[stage] = self._display.add_task(stage, total=1)
        self._display.update(self._tasks[stage], completed=fraction)


@contextlib.contextmanager
def listen(quiet: bool, verbose: bool) -> Iterator[Listener]:
    if quiet or not sys.stderr.isatty():
        yield Listener() if quiet else Lines(verbose)
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TimeRemainingColumn

    columns = "{task.description}", BarColumn(), TaskProgressColumn(), TimeRemainingColumn(elapsed_when_finished=True)
    with Progress(*columns, console=Console(stderr=True), refresh_per_second=5) as display:
        yield Bars(verbose, display)
