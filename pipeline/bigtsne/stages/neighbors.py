"""Neighbours: the k nearest rows in the whole data set, for one partition at a time."""

import numpy as np

from bigtsne.kernels.nearest import Neighbors
from bigtsne.stages import engines
from bigtsne.stages.job import Job, Step
from bigtsne.stages.match import MATCH
from bigtsne.stages.partition import CELLS, ROWS
from bigtsne.stages.pilot import PILOT, TRUTH, hits
from bigtsne.stages.table import Probing, open_table


def _search(job: Job, ids: np.ndarray) -> Neighbors:
    table, plan, k, metric = open_table(job), job.part(PILOT).record(), job.layout.k, job.settings.metric
    if plan["engine"] == "exact":
        return engines.exact(table, table.take(ids), ids, np.arange(len(table.sizes)), k)
    probing = Probing(plan["probes"], plan["wariness"])
    if plan["engine"] == "scan":
        found = engines.scan(table, ids, k, probing)
    else:
        found = engines.nndescent(table, ids, k, probing, metric, job.effort)
    engines.fill_short(table, ids, found)
    return found


def _neighbors(job: Job, number: int) -> None:
    span, truth = job.layout.partition(number), job.part(TRUTH)
    ids = searched = np.arange(span.start, span.stop)
    judged = truth.array("rows")
    mine = slice(*np.searchsorted(judged, [span.start, span.stop]))
    if job.layout.updating:  # few judged rows are moving, so the first task searches for them as well
        ids, mine = job.part(MATCH).array("moving")[ids], slice(0 if number else None)
        searched = np.union1d(ids, judged[mine])
    found = _search(job, searched)
    record = {"hits": hits(found.square[np.searchsorted(searched, judged[mine])], truth.array("square")[mine])}
    wanted = slice(None) if ids is searched else np.searchsorted(searched, ids)
    job.part(NEIGHBORS, number).commit(record, ids=found.ids[wanted], square=found.square[wanted])


NEIGHBORS = Step(
    "neighbors", "neighbors", _neighbors, lambda layout: layout.partitions, (ROWS, CELLS, MATCH, TRUTH, PILOT)
)
