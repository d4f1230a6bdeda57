"""Neighbours: the k nearest rows in the whole data set, for one partition at a time."""

import numpy as np

from bigtsne.kernels.nearest import Neighbors
from bigtsne.stages import engines
from bigtsne.stages.job import Job, Step
from bigtsne.stages.partition import CELLS, ROWS
from bigtsne.stages.pilot import PILOT, TRUTH, hits
from bigtsne.stages.table import Probing, open_table


def _search(job: Job, ids: np.ndarray) -> Neighbors:
    table, plan, k, metric = open_table(job), job.part(PILOT).record(), job.layout.k, job.settings.metric
    if plan["engine"] == "exact":
        return engines.exact(table, table.take(ids), ids, np.arange(len(table.sizes)), k, metric)
    probing = Probing(plan["probes"], plan["wariness"])
    if plan["engine"] == "scan":
        found = engines.scan(table, ids, k, probing)
    else:
        found = engines.nndescent(table, ids, k, probing, metric, job.effort)
    engines.fill_short(table, ids, found, metric)
    return found


def _neighbors(job: Job, number: int) -> None:
    span, truth = job.layout.partition(number), job.part(TRUTH)
    found, judged = _search(job, np.arange(span.start, span.stop)), truth.array("rows")
    mine = slice(*np.searchsorted(judged, [span.start, span.stop]))
    record = {"hits": hits(found.square[judged[mine] - span.start], truth.array("square")[mine])}
    job.part(NEIGHBORS, number).commit(record, **found._asdict())


NEIGHBORS = Step("neighbors", "neighbors", _neighbors, lambda layout: layout.partitions, (ROWS, CELLS, TRUTH, PILOT))
