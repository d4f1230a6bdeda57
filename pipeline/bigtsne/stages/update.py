"""An update: today's rows on a parent run's map, as a whole run of its own."""

import dataclasses
from collections.abc import Iterator
from typing import Any

import numpy as np

from bigtsne.errors import InputError
from bigtsne.kernels.maths import Array
from bigtsne.settings import Resources, Settings, flag_name
from bigtsne.sources.base import BATCH_ROWS
from bigtsne.sources.labels import gather_ids
from bigtsne.stages.driver import Driver, in_order
from bigtsne.stages.finish import DRAWING, FINISH
from bigtsne.stages.finished import reopen
from bigtsne.stages.inherit import inherit, is_bare, origin_of
from bigtsne.stages.job import Job, fingerprint
from bigtsne.stages.match import MATCH
from bigtsne.stages.optimize import DESCENT, given_start
from bigtsne.stages.pipeline import Pipeline
from bigtsne.stages.request import Request, request_for
from bigtsne.stages.table import input_order
from bigtsne.store.labels import Column, column_digest, read_column, stored_ids, stored_labels, write_columns
from bigtsne.store.records import Record
from bigtsne.store.run import read_run

# Rows placed under other values of these would not belong on the map.
SHAPING = (
    "arcsinh",
    "standardize",
    "pca",
    "metric",
    "perplexity",
    "affinity",
    "neighbors",
    "dof",
    "exaggeration",
    "landmarks",
)
MOST_TURNOVER, MOST_UNFAMILIAR = 0.25, 0.01  # shares of the rows since the last full fit, before a refit is due


def _check_loss(lost: int, parent: Job, resources: Resources, advice: str = "") -> None:
    if 2 * lost > parent.layout.rows and not resources.force:
        raise InputError(
            f"the input lacks {lost:,} of the {parent.layout.rows:,} rows of {parent.objects.address}, so it may be"
            f" cut short.{advice} If it is right, pass --force"
        )


def update_request(
    parent: Job, data: Any, labels: Any, settings: Settings, resources: Resources, given: dict[str, Any], refit: bool
) -> Request:
    if parent.layout.supplied or settings.kind != "features":
        raise InputError("update needs features: a new row would change every row of distances or similarities")
    for name in ("dims", *(() if refit else SHAPING)):
        if getattr(settings, name) != getattr(parent.settings, name):
            remedy = "make a new run" if name == "dims" else "add --refit"
            raise InputError(
                f"{flag_name(name)} differs from that of {parent.objects.address}; leave it out or {remedy}"
            )
    source, found, labels = inherit(origin := origin_of(parent), data, labels, settings, given)
    if settings.id and not found.id and not is_bare(source):
        raise InputError(f"the run's rows are named by {settings.id!r}, which {source.name} lacks; give --id")
    if found.id and not stored_ids(parent.objects):
        raise InputError(f"{parent.objects.address} has no ids to match; pass --id '' to match rows by content")
    _check_loss(parent.layout.rows - source.rows, parent, resources)
    request = request_for(source, data, found, resources, labels)
    digests = {"parent": fingerprint(parent.folder(FINISH)), **({"refit": "yes"} if refit else {})}
    layout = dataclasses.replace(request.layout, lineage="update").check()
    return dataclasses.replace(
        request,
        layout=layout,
        parent=parent.objects,
        digests=digests,
        passed_on=origin._asdict(),
        donor=request.donor or parent.objects,
    )


def _carried(column: Column, origin: Array) -> Iterator[Array]:
    values, complete = column.whole(), (origin >= 0).all()
    missing = np.array(None if values.dtype == object else np.nan)
    for some in np.split(origin, range(BATCH_ROWS, len(origin), BATCH_ROWS)):
        yield values[some] if complete else np.where(some >= 0, values[some], missing)


class Update(Pipeline):
    def _take_over(self, job: Job) -> None:
        """The ids decide which rows stay, so a repeat with other ids is a change too."""
        if (
            (ids := gather_ids(self.request.source, job.settings.id))
            and job.settings.id
            and "ids" in self.record.get("digests", ())
        ):
            job = job.but(digests={**job.digests, "ids": column_digest(ids)})
        super()._take_over(job)

    def _work(self, driver: Driver) -> None:
        parent = reopen(driver.job.parent)  # type: ignore[arg-type]
        fitted = {"turnover": 0, "unfamiliar": 0, "fitted_rows": parent.layout.rows}
        self._past = read_run(parent.objects).get("update") or fitted
        job = driver.job
        if job.settings.id:
            job = job.but(digests={**job.digests, "ids": (stored_ids(self.objects) or {})["digest"]})
            self._save(digests={**self.record["digests"], "ids": job.digests["ids"]})
        if self._is_unchanged(job, parent):
            return self._repeat(job, parent)
        driver = self._driver(job)
        counts = self._match(driver, parent)
        driver = self._driver(driver.job.but(layout=dataclasses.replace(job.layout, moving=counts.pop("moving"))))
        if "refit" in job.digests:
            driver, unfamiliar = self._refit(driver), 0
            summary = self._graph(driver)
        else:
            summary = self._graph(driver)
            unfamiliar = driver.build(DESCENT)["unfamiliar"]
        self._publish(driver, summary, update=self._account(driver.job, parent, counts, unfamiliar))

    def _is_unchanged(self, job: Job, parent: Job) -> bool:
        same_ids = not job.settings.id or job.digests["ids"] == (stored_ids(parent.objects) or {})["digest"]
        same_rows = job.digests["input"] == parent.digests["input"] and job.layout.rows == parent.layout.rows
        reading = {
            name: getattr(parent.settings, name)
            for name in ("key", "columns", "id", "init", "restarts", "search_neighbors")
        }
        settled = not self._past["turnover"] and dataclasses.replace(job.settings, **reading) == parent.settings
        return same_ids and same_rows and ("refit" not in job.digests or settled)

    def _repeat(self, job: Job, parent: Job) -> None:
        """The parent's work, as it is. Only the labels and the picture may be new."""
        pinned = {name: folder for name, folder in parent.pinned.items() if name != DRAWING.name}
        driver = self._driver(job.but(layout=parent.layout, pinned=pinned), check=False)
        self._carry_labels(driver, parent, np.arange(job.layout.input_rows))
        for step in in_order(parent.layout, *self.goals):
            driver.adopt(step, parent.objects)
        counts = {"kept": parent.layout.rows, "changed": 0, "added": 0, "deleted": 0}
        self._publish(driver, read_run(parent.objects)["graph"], update=self._account(job, parent, counts, 0))

    def _match(self, driver: Driver, parent: Job) -> Record:
        for step in in_order(driver.job.layout, MATCH):
            driver.adopt(step)
        counts = driver.build(MATCH)
        by_content = " Rows are matched by their exact values; to follow rows that change, use --id."
        _check_loss(
            0 if self.record.get("work") else counts["deleted"],
            parent,
            self.request.resources,
            "" if driver.job.settings.id else by_content,
        )
        self._carry_labels(driver, parent, driver.build(MATCH, lambda part: part.array("origin")))
        return counts

    def _carry_labels(self, driver: Driver, parent: Job, origin: Array) -> None:
        """Labels that today's input does not bring stay on the unchanged rows."""
        have = {column.name for column in self.request.labels}
        lacking = [read_column(parent.objects, e) for e in stored_labels(parent.objects) if e["name"] not in have]
        if lacking:
            write_columns(self.objects, None, [c._replace(batches=_carried(c, origin)) for c in lacking], first=False)
            self._note_labels(driver)

    def _refit(self, placing: Driver) -> Driver:
        """Place the new rows as any update does, and make that map the start of a descent of all rows."""
        job = placing.job.but(layout=dataclasses.replace(placing.job.layout, lineage="refit", moving=0))
        driver = self._driver(job)
        if not given_start(job).exists():
            self._graph(placing)
            points = np.zeros((job.layout.input_rows, job.settings.dims), np.float32)
            points[input_order(job)] = placing.build(DESCENT, lambda part: part.array("points"))
            # A map's size is the slowest thing to converge, so it gets the room for its added rows at once.
            more = 1 if job.layout.landmarking else job.layout.rows / self._past["fitted_rows"]
            growth = more ** (1 / max(job.settings.dims, 2))
            given_start(job).commit(points=points * np.float32(min(growth, 2)))
            self.monitor.restart("neighbors", "affinities", "optimize")
        return driver

    def _account(self, job: Job, parent: Job, counts: Record, unfamiliar: int) -> Record:
        refit, rows = "refit" in job.digests, job.layout.rows
        turnover = 0 if refit else self._past["turnover"] + counts["changed"] + counts["added"] + counts["deleted"]
        unfamiliar = 0 if refit else self._past["unfamiliar"] + unfamiliar
        return {
            "parent": parent.objects.address,
            "matched_by": "id" if job.settings.id else "content",
            **counts,
            "refit": refit,
            "turnover": turnover,
            "unfamiliar": unfamiliar,
            "fitted_rows": rows if refit else self._past["fitted_rows"],
            "refit_due": turnover > MOST_TURNOVER * rows or unfamiliar > MOST_UNFAMILIAR * rows,
        }
