"""Optimize: one task, on all the cores of the large worker, with checkpoints."""

import time

import numpy as np

from bigtsne.descent import start
from bigtsne.descent.edges import Edges, StoredGraph
from bigtsne.descent.loop import Descent, fresh_state, threads_for
from bigtsne.kernels.maths import Array, f4
from bigtsne.kernels.team import Team
from bigtsne.kernels.update import State
from bigtsne.stages.affinities import GRAPH, load_graph
from bigtsne.stages.forecast import descent_bytes
from bigtsne.stages.job import Job, Step, settings_named
from bigtsne.stages.layout import Layout
from bigtsne.stages.partition import REGIONS, ROWS
from bigtsne.stages.table import input_order
from bigtsne.store.checkpoints import Checkpoints
from bigtsne.store.parts import Part
from bigtsne.store.records import write_record
from bigtsne.store.run import PROGRESS, WORK

REPORT_EVERY = 0.25  # seconds


def given_start(job: Job) -> Part:
    """Where the driver puts a start that the user gave, in input order."""
    return Part(job.objects, f"{WORK}/start-{job.digests['init']}/0")


def _project(job: Job, bucket: int) -> None:
    rows, dims = job.part(ROWS, bucket).array("rows"), job.settings.dims
    points = np.zeros((len(rows), dims), f4)
    for axis, direction in enumerate(job.part(REGIONS).array("axes").T[:dims].astype(f4)):
        points[:, axis] = np.einsum("ij,j->i", rows, direction)
    job.part(PROJECTED, bucket).commit(points=points)


def _first_points(job: Job, seed: int, mass: Array, edges: Edges) -> Array:
    settings, rng = job.settings, np.random.default_rng(seed)
    if settings.given_start:
        points = given_start(job).array("points")[input_order(job)]
        # Copies would stay together for ever, and a flat start would stay flat.
        return points + rng.standard_normal(points.shape, f4) * f4(start.SPREAD * start.JITTER / 10)
    if job.parts(PROJECTED):
        points = start.settle(np.concatenate([part.array("points") for part in job.parts(PROJECTED)]), rng)
    else:
        points = rng.standard_normal((len(mass), settings.dims), f4) * f4(start.SPREAD)
    return start.settle(start.spectral(points, mass, edges), rng) if job.layout.start == "spectral" else points


def _run_to_the_end(job: Job, descent: Descent, checkpoints: Checkpoints, restart: int) -> None:
    saved = reported = time.monotonic()
    while descent.step < len(descent.moves):
        descent.advance()
        stopping = job.stop.is_set()
        if stopping or time.monotonic() - saved >= job.checkpoint_every:
            checkpoints.save(descent.step, **descent.state._asdict())
            saved = time.monotonic()
        if stopping:
            job.check()
        if time.monotonic() - reported >= REPORT_EVERY:
            record = {"lease": job.lease, "part": restart, "step": descent.step, "steps": len(descent.moves)}
            write_record(job.objects, PROGRESS, record)
            reported = time.monotonic()


def _descend(job: Job, restart: int) -> None:
    layout, settings, parts = job.layout, job.settings, job.parts(GRAPH)
    starts = [*range(0, layout.rows, layout.partition_rows), layout.rows]
    stored = StoredGraph(lambda at: load_graph(parts[at]), starts, [part.record()["edges"] for part in parts])
    checkpoints, seed = Checkpoints(job.objects, f"{job.folder(DESCENT)}/checkpoints{restart}"), settings.seed + restart
    with Team(threads_for(layout.rows, settings, job.share.threads)) as team:
        edges = Edges(stored, seed, job.share.memory - descent_bytes(layout, team.size), team)
        mass, last = np.concatenate([part.array("mass") for part in parts]), checkpoints.latest()
        step, state = (last[0], State(**last[1])) if last else (0, fresh_state(_first_points(job, seed, mass, edges)))
        descent = Descent(state, step, mass, edges, settings, team)
        _run_to_the_end(job, descent, checkpoints, restart)
        record = {"kl": descent.cost(), "steps": descent.step, "seed": seed}
        job.part(DESCENT, restart).commit(record, points=descent.points())
    checkpoints.clear()


def _projected_parts(layout: Layout) -> int:
    return 0 if layout.supplied or layout.start in ("given", "random") else layout.buckets


_SHAPE = settings_named(
    "dof", "exaggeration", "schedule", "iterations", "early_exaggeration", "learning_rate", "theta", "seed"
)
PROJECTED = Step("optimize", "projected", _project, _projected_parts, (REGIONS, ROWS), depends=settings_named("dims"))
DESCENT = Step(
    "optimize",
    "descent",
    _descend,
    lambda layout: layout.settings.restarts,
    (ROWS, GRAPH, PROJECTED),
    depends=lambda job: (_SHAPE(job), job.digests.get("init") or job.settings.init),
    frees=(PROJECTED,),
    large=True,
)
