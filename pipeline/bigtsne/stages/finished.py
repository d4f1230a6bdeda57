"""A finished run as a job again, so that the stages' own readers open what it keeps."""

from typing import Any

from bigtsne.errors import InputError
from bigtsne.kernels.maths import Array
from bigtsne.settings import Settings
from bigtsne.stages.job import Job
from bigtsne.stages.layout import Layout
from bigtsne.stages.table import input_order
from bigtsne.store import run as stored
from bigtsne.store.arrays import read_array
from bigtsne.store.objects import Objects

NO_SOURCE: Any = None


def reopen(objects: Objects) -> Job:
    """It holds no lease, so it must only read."""
    record = stored.status(objects)
    if "layout" not in record or "zarr.json" not in objects.children(stored.EMBEDDING):
        raise InputError(f"{objects.address} has no map yet: the run is {record['state']}")
    layout = Layout(settings=Settings(**record["settings"]), **record["layout"])
    return Job(objects, NO_SOURCE, layout, 0, None, record["digests"], pinned=record["work"])


def map_points(job: Job) -> Array:
    """The map in cell order, without the skipped rows."""
    return read_array(job.objects, stored.EMBEDDING).take(input_order(job), 0)
