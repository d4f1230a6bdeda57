"""A whole run: take the lease, check the input, build the stages, and publish the map."""

import contextlib
import dataclasses
import errno
import functools
import json
import threading
from collections.abc import Iterator
from typing import Any

import numpy as np
import xxhash

import bigtsne
from bigtsne.cluster.pool import Pool
from bigtsne.errors import BigTSNEError, Damaged, InputError, Paused
from bigtsne.sources.base import forget_band
from bigtsne.stages import changes, forecast, survey
from bigtsne.stages.affinities import GRAPH, JUDGED, SUMMARY
from bigtsne.stages.driver import Driver, in_order
from bigtsne.stages.finish import DRAWING, FINISH
from bigtsne.stages.job import Job, Step
from bigtsne.stages.match import MATCH
from bigtsne.stages.monitor import Listener, Monitor
from bigtsne.stages.neighbors import NEIGHBORS
from bigtsne.stages.optimize import given_start
from bigtsne.stages.request import Request, about_columns
from bigtsne.store import run as stored
from bigtsne.store.arrays import raw, read_array, write_array
from bigtsne.store.labels import stored_labels, write_columns
from bigtsne.store.lease import Lease, latest
from bigtsne.store.objects import Objects
from bigtsne.store.parts import Part
from bigtsne.store.records import Record, write_record

EFFORTS = 4  # neighbour searches, each harder than the last


def _reach(job: Job) -> None:
    """On a worker: fail unless it sees the driver's lease and can read the input."""
    if latest(job.objects)[0] != job.lease:
        raise InputError(f"it does not see the run {job.objects.address}; use a shared folder or S3")
    job.objects.put(f"{stored.WORK}/reached", b"")
    if job.source.chunk_rows * job.source.row_bytes < 1 << 26:
        job.source.slice(0, 1)
        forget_band()


class Pipeline:
    def __init__(
        self, request: Request, objects: Objects, pool: Pool, listener: Listener, stop: threading.Event
    ) -> None:
        self.goals = self._goals(objects)
        layout, capacity = request.layout, pool.capacity()
        costs = forecast.costs(layout, request.source, capacity.large.threads)
        steps = in_order(layout, *self.goals)
        forecast.check_fits(steps, costs, capacity)
        if not objects.children(stored.WORK) and request.donor is None:
            forecast.check_disk(forecast.forecast(layout, steps, costs, capacity), objects.free_bytes())
        stored.create_run(objects)
        self.request, self.objects, self.pool, self.listener = request, objects, pool, listener
        self.lease = Lease(objects)
        self.record = stored.read_run(objects)
        self.monitor = Monitor(self.lease, stop, listener, self.record["stages"])
        self.monitor.pool, self._ours = pool, "digests" not in self.record

    def _goals(self, objects: Objects) -> tuple[Step, ...]:
        """A run in memory has nowhere to keep a picture."""
        return (SUMMARY, FINISH, DRAWING) if objects.address else (SUMMARY, FINISH)

    def _save(self, **news: Any) -> None:
        if self._ours and self.lease.held():
            self.record = {**self.record, "error": None, **news, "stages": list(self.monitor.stages.values())}
            write_record(self.objects, "", self.record, durable=True)

    @contextlib.contextmanager
    def _accounted(self) -> Iterator[None]:
        """However the work ends, the record says how, and the lease is given up."""
        try:
            yield
        except BaseException as error:
            full = isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
            reason = f"the disk that holds {self.objects.address} is full; make room and repeat the command to resume"
            paused = isinstance(error, Paused | KeyboardInterrupt)
            with contextlib.suppress(OSError, BigTSNEError):
                self._save(
                    state="paused" if paused else "failed", error=None if paused else reason if full else str(error)
                )
            if full:
                raise BigTSNEError(reason) from None
            raise
        finally:
            self.monitor.close()

    def run(self) -> None:
        with self._accounted():
            self._save(state="running")
            driver, record = self._survey()
            self._take_over(driver.job)
            self._supply(driver, record)
            self._work(driver)

    def _work(self, driver: Driver) -> None:
        self._publish(driver, self._graph(driver))

    def _driver(self, job: Job, check: bool = True) -> Driver:
        """For a job whose layout is now better known."""
        driver = Driver(job, self.pool, self.monitor, self.request.donor, self.request.lends_neighbors)
        steps = in_order(job.layout, *self.goals)
        forecast.check_fits(steps if check else [], driver.costs, driver.capacity)
        for step in steps:
            seconds = forecast.cost_of(driver.costs, step.name).seconds
            self.monitor.weights.setdefault(step.stage, {})[step.name] = seconds + 1e-3
        return driver

    def _survey(self) -> tuple[Driver, Record]:
        request, source = self.request, self.request.source
        digests = {} if request.start is None else {"init": xxhash.xxh3_64_hexdigest(raw(request.start).data)}
        job = Job(self.objects, source, request.layout, self.lease.number, self.monitor.stop, digests | request.digests)
        if source.sequential or not (self.pool.in_process or source.portable):
            from bigtsne.sources.staged import stage

            for name in self.objects.children(stored.WORK):  # the copies of jobs that were stopped
                if name.startswith("input-"):
                    self.objects.delete(f"{stored.WORK}/{name}")
            with self.monitor.timing("ingest"):
                source = stage(
                    source, self.objects, f"{stored.WORK}/input-{self.lease.number}", self.pool.compute, job.check
                )
            forget_band()
        job = job.but(source=source, parent=request.parent, checkpoint_every=request.resources.checkpoint_every)
        self.pool.everywhere(functools.partial(_reach, job))
        driver = self._driver(job, check=False)
        job, record = survey.summarise(job, driver.run(survey.SURVEY, range(job.layout.blocks), survey.sight))
        if skipped := job.layout.input_rows - job.layout.rows:
            self.listener.note(f"skipping {skipped:,} bad row{'s' * (skipped > 1)}; the map has NaN there")
        if record["dropped"]:
            self.listener.note(f"left out {record['dropped']:,} entries: negative, infinite, repeated or a row's own")
        if job.layout.scales != job.settings.scales:
            self.listener.note(
                f"the graph has {job.layout.filled:.0f} neighbours a row, too few for a perplexity: weights are uniform"
            )
        return self._driver(job, check=False), record

    def _take_over(self, job: Job) -> None:
        """Make the stored record describe this job, unless that would silently replace another one."""
        found = changes.differences(self.record, job) if "digests" in self.record else []
        if found and not self.request.resources.force:
            raise InputError(
                f"{self.objects.address} was made differently: {'; '.join(found)}."
                " Pass --force to redo what that touches, or choose another --out"
            )
        if found:
            if place := changes.set_aside(job, self.record):
                self.listener.note(f"the old map is kept in {self.objects.address}/{place}")
            steps = in_order(job.layout, *self.goals)
            wanted = {job.but(effort=effort).folder(step) for step in steps for effort in range(EFFORTS)}
            self._keep_only({*wanted, f"{stored.WORK}/input-{self.lease.number}"})
            self.record.update(quality={}, graph=None, work={}, update=None)
            for stage in self.monitor.stages.values():
                stage.update(seconds=0.0, peak_bytes=0)
        layout, self._ours = job.layout, True
        self._save(
            state="running",
            version=bigtsne.__version__,
            input=self.request.source.name,
            inputs=self.request.inputs,
            label_columns=self.request.label_columns,
            rows=layout.input_rows,
            columns=layout.input_width,
            skipped_rows=layout.input_rows - layout.rows,
            settings=job.settings.record(),
            digests=job.digests,
        )

    def _supply(self, driver: Driver, record: Record) -> None:
        """Write what only the driver has."""
        job = driver.job
        for group in (stored.WORK, job.folder(survey.SURVEY)):
            write_record(self.objects, group, {})
        columns = about_columns(self.request)
        job.part(survey.SURVEY).commit(record, columns=np.frombuffer(json.dumps(columns).encode(), np.uint8))
        if self.request.start is not None:
            given_start(job).commit(points=self.request.start)
        if self.request.labels or self.request.ids:
            with self.monitor.timing("ingest"):
                write_columns(self.objects, self.request.ids, self.request.labels)
            forget_band()
        self._note_labels(driver)

    def _note_labels(self, driver: Driver) -> None:
        if first := stored_labels(self.objects)[:1]:
            driver.job = driver.job.but(digests={**driver.job.digests, "labels": first[0]["digest"]})

    def _graph(self, driver: Driver) -> Record:
        """Search harder until the graph's recall is met."""
        wanted = driver.job.settings.recall
        for effort in range(EFFORTS):
            driver.job = driver.job.but(effort=effort)
            for step in in_order(driver.job.layout, *self.goals):
                driver.adopt(step)
            summary = driver.build(SUMMARY)
            if summary["graph_recall"] >= wanted or summary["engine"] == "exact":
                self._save(graph=summary)
                return summary
            self.listener.note(f"the graph's recall is {summary['graph_recall']:.3f}; searching harder")
            driver.free(GRAPH)
            driver.free(NEIGHBORS)
        raise InputError(
            f"--recall {wanted:g} is out of reach on this data: the largest effort finds"
            f" {int(summary['graph_recall'] * 1000) / 1000:g}. Lower --recall, or pass --search exact"
        )

    def _publish(self, driver: Driver, summary: Record, **news: Any) -> None:
        job, objects = driver.job, self.objects
        result = driver.build(FINISH)
        png = driver.build(DRAWING, lambda part: part.array("png")) if DRAWING in self.goals else None
        if not self.lease.held():
            raise BigTSNEError(f"another job has taken over {objects.address}")
        try:
            read_array(objects, stored.EMBEDDING)
        except Damaged:
            driver.build(FINISH, lambda part: part.array(stored.EMBEDDING))
            Part(objects, stored.EMBEDDING).discard()
            Part(objects, f"{job.part(FINISH).path}/{stored.EMBEDDING}").copy_to(Part(objects, stored.EMBEDDING))
        if job.layout.landmarking:
            write_array(objects, stored.LANDMARKS, driver.build(FINISH, lambda part: part.array(stored.LANDMARKS)))
        if png is not None:
            objects.put(stored.PICTURE, png.data)
        self._tidy(job)
        quality = {"kl": result["kl"], "graph_recall": summary["graph_recall"], "recall": result["recall"]}
        news |= {"graph": summary, "layout": job.layout.record(), "steps": result["steps"], "seed": result["seed"]}
        self._save(state="done", quality=quality, **news)

    def _tidy(self, job: Job) -> None:
        """Keep only the steps of this map that are worth keeping, and the verdicts on searches that fell short."""
        steps = in_order(job.layout, *self.goals)
        freed = {freed for step in steps for freed in step.frees} | (
            {NEIGHBORS} if not forecast.keeps_neighbors(job.layout) else set()
        )
        kept = {step.name: job.folder(step) for step in steps if step not in freed}
        verdicts = (job.but(effort=effort).folder(SUMMARY) for effort in range(job.effort))
        placing = job.but(layout=dataclasses.replace(job.layout, lineage="update"))  # which a refit's repeat needs
        refit = (placing.folder(MATCH), given_start(job).path.rpartition("/")[0]) if job.layout.lineage else ()
        self._keep_only({*kept.values(), *verdicts, *refit})
        self.objects.delete(stored.PROGRESS)
        self.record["work"] = kept

    def _keep_only(self, folders: set[str]) -> None:
        for name in self.objects.children(stored.WORK):
            if name != "zarr.json" and f"{stored.WORK}/{name}" not in folders:
                self.objects.delete(f"{stored.WORK}/{name}")


class GraphOnly(Pipeline):
    """The stages up to P. The run is left paused, for a job that has the optimiser's worker."""

    job: Job  # afterwards, for reading them

    def _goals(self, objects: Objects) -> tuple[Step, ...]:
        return SUMMARY, JUDGED

    def _work(self, driver: Driver) -> None:
        self._graph(driver)
        driver.build(JUDGED, Part.exists)
        self.job = driver.job.but(stop=None)
        self._save(state="done" if self.record.get("work") else "paused")
