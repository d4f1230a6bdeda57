"""P for an estimator."""

import math
import numbers
import threading
from typing import Any

from bigtsne.cluster import open_pool
from bigtsne.errors import InputError
from bigtsne.settings import split_options
from bigtsne.stages.job import Job
from bigtsne.stages.layout import Layout
from bigtsne.stages.monitor import Listener
from bigtsne.stages.pipeline import GraphOnly
from bigtsne.stages.request import make_request
from bigtsne.store.objects import Bucket


def check_count(name: str, value: Any, most: int, least: int = 1) -> None:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or not least <= int(value) <= most:
        raise InputError(f"{name} is {value!r}; it must be a whole number from {least} to {most:,}")


def check_width(layout: Layout, most: float) -> None:
    if layout.width > most:
        raise InputError(f"the rows have {layout.width:,} columns, and the limit is {most:,}; reduce them with pca")


def graph_in_memory(data: Any, most_rows: int, advice: str, most_columns: float = math.inf, **options: Any) -> Job:
    """The stages up to P, on a store in memory."""
    request = make_request(data, *split_options(options))
    if request.source.rows > most_rows:
        raise InputError(f"the input has {request.source.rows:,} rows, and the limit is {most_rows:,}; {advice}")
    check_width(request.layout, most_columns)
    with open_pool(request.resources) as pool:
        (pipeline := GraphOnly(request, Bucket(), pool, Listener(), threading.Event())).run()
    return pipeline.job
