"""Optimize: one task, on all the cores of the large worker, with checkpoints."""

import numpy as np

from bigtsne.descent import start
from bigtsne.descent.edges import Edges, StoredGraph
from bigtsne.descent.loop import threads_for
from bigtsne.descent.schedule import phases
from bigtsne.kernels.maths import Array, f4
from bigtsne.kernels.team import Team
from bigtsne.stages.affinities import GRAPH, load_graph
from bigtsne.stages.descending import descend
from bigtsne.stages.forecast import descent_bytes
from bigtsne.stages.job import Job, Step, fingerprint, settings_named
from bigtsne.stages.join import join
from bigtsne.stages.landmarks import LANDMARKS, WALKS, landmark_ids
from bigtsne.stages.layout import Layout
from bigtsne.stages.match import MATCH
from bigtsne.stages.partition import REGIONS, ROWS
from bigtsne.stages.pilot import TRUTH
from bigtsne.stages.scores import sampled_kl
from bigtsne.stages.table import input_order
from bigtsne.store.checkpoints import Checkpoints
from bigtsne.store.parts import Part
from bigtsne.store.records import Record
from bigtsne.store.run import WORK


def _start_digest(job: Job) -> str | None:
    if job.layout.lineage:
        return fingerprint(job.settings.record(), [job.digests.get(name) for name in ("input", "parent", "ids")])
    return job.digests.get("init")


def given_start(job: Job) -> Part:
    """Where the driver puts the user's start, or a refit's, in input order."""
    return Part(job.objects, f"{WORK}/start-{_start_digest(job)}/0")


def principal_components(job: Job, bucket: int, dims: int) -> Array:
    rows = job.part(ROWS, bucket).array("rows")
    points = np.zeros((len(rows), dims), f4)
    for axis, direction in enumerate(job.part(REGIONS).array("axes").T[:dims].astype(f4)):
        points[:, axis] = np.einsum("ij,j->i", rows, direction)
    return points


def _project(job: Job, bucket: int) -> None:
    job.part(PROJECTED, bucket).commit(points=principal_components(job, bucket, job.settings.dims))


def fitted_ids(job: Job) -> Array | slice:
    """The rows of the descent."""
    return landmark_ids(job) if job.layout.landmarking else slice(None)


def _first_points(job: Job, seed: int, mass: Array, edges: Edges) -> Array:
    settings, rng = job.settings, np.random.default_rng(seed)
    fitted = fitted_ids(job)
    if job.layout.start == "given":
        points = given_start(job).array("points")[input_order(job)[fitted]]
        # Copies would stay together for ever, and a flat start would stay flat.
        return points + rng.standard_normal(points.shape, f4) * f4(start.SPREAD * start.JITTER / 10)
    if job.parts(PROJECTED):
        points = start.settle(np.concatenate([part.array("points") for part in job.parts(PROJECTED)])[fitted], rng)
    else:
        points = rng.standard_normal((len(mass), settings.dims), f4) * f4(start.SPREAD)
    return start.settle(start.spectral(points, mass, edges), rng) if job.layout.start == "spectral" else points


def _fit(job: Job, folder: str, restart: int, team: Team) -> tuple[Record, dict[str, Array]]:
    layout, parts, seed = job.layout, job.parts(WALKS) or job.parts(GRAPH), job.settings.seed + restart
    starts = [*range(0, layout.rows, layout.partition_rows)[: len(parts)], layout.fitted]
    stored = StoredGraph(lambda at: load_graph(parts[at]), starts, [part.record()["edges"] for part in parts])
    edges = Edges(stored, seed, job.share.memory - descent_bytes(layout, team.size), team)
    mass, saved = np.concatenate([part.array("mass") for part in parts]), Checkpoints(job.objects, folder)
    plan = phases(layout.fitted, job.settings, refit=True) if layout.lineage else None
    descent = descend(job, saved, lambda: _first_points(job, seed, mass, edges), mass, edges, team, plan, restart)
    kl = descent.cost()
    return {"kl": kl, "steps": descent.step}, {"points": descent.points(), **descent.history.close(kl)}


def _descend(job: Job, restart: int) -> None:
    folder = f"{job.folder(DESCENT)}/checkpoints{restart}"
    with Team(threads_for(job.layout.fitted, job.settings, job.share.threads)) as team:
        if job.layout.updating:
            record, points = join(job, folder, team)
            record["kl"], arrays = sampled_kl(job, points, team), {"points": points}
        else:
            record, arrays = _fit(job, folder, restart, team)
    job.part(DESCENT, restart).commit({**record, "seed": job.settings.seed + restart}, **arrays)
    job.objects.delete(folder)


def best_descent(job: Job) -> Part:
    return min(job.parts(DESCENT), key=lambda part: part.record()["kl"])


def _projected_parts(layout: Layout) -> int:
    return 0 if layout.supplied or layout.start in ("given", "random") else layout.buckets


_SHAPE = settings_named(
    "dof",
    "exaggeration",
    "schedule",
    "iterations",
    "early_exaggeration",
    "learning_rate",
    "theta",
    "seed",
    "early_compression",
    "jitter",
)
PROJECTED = Step("optimize", "projected", _project, _projected_parts, (REGIONS, ROWS), depends=settings_named("dims"))
DESCENT = Step(
    "optimize",
    "descent",
    _descend,
    lambda layout: layout.settings.restarts,
    (ROWS, MATCH, TRUTH, GRAPH, LANDMARKS, WALKS, PROJECTED),
    depends=lambda job: (_SHAPE(job), job.settings.dims, _start_digest(job) or job.settings.init),
    frees=(PROJECTED,),
    large=True,
)
