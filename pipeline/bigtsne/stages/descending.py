"""A descent within a task: it checkpoints, reports its progress, and stops when asked."""

import time
from collections.abc import Callable

from bigtsne.descent.edges import Edges
from bigtsne.descent.loop import Descent, fresh_state
from bigtsne.descent.schedule import Phase
from bigtsne.kernels.maths import Array
from bigtsne.kernels.team import Team
from bigtsne.kernels.update import State
from bigtsne.stages.job import Job
from bigtsne.store.checkpoints import Checkpoints
from bigtsne.store.records import write_record
from bigtsne.store.run import PROGRESS

REPORT_EVERY = 0.25  # seconds


def descend(
    job: Job,
    checkpoints: Checkpoints,
    start: Callable[[], Array],
    mass: Array,
    edges: Edges,
    team: Team,
    plan: list[Phase] | None = None,
    restart: int = 0,
) -> Descent:
    """To the last step, from the latest checkpoint or else from `start()`."""
    last = checkpoints.latest()
    step, kept = last or (0, {})
    state = State(*(kept.pop(name) for name in State._fields)) if last else fresh_state(start())
    descent = Descent(state, step, mass, edges, job.settings, team, plan)
    descent.history.arrays |= kept
    saved = reported = time.monotonic()
    while descent.step < len(descent.moves):
        descent.advance()
        stopping = job.stopping
        if stopping or time.monotonic() - saved >= job.checkpoint_every:
            checkpoints.save(descent.step, **descent.arrays())
            saved = time.monotonic()
        if stopping:
            job.check()
        if time.monotonic() - reported >= REPORT_EVERY:
            record = {"lease": job.lease, "part": restart, "step": descent.step, "steps": len(descent.moves)}
            write_record(job.objects, PROGRESS, record)
            reported = time.monotonic()
    return descent
