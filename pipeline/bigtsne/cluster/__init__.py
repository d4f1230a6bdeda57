"""The only code that knows which Dask scheduler runs the tasks."""

import contextlib
from collections.abc import Iterator
from typing import Any

from bigtsne.cluster.pool import Pool, ThreadPool
from bigtsne.errors import InputError
from bigtsne.settings import Resources


@contextlib.contextmanager
def open_pool(resources: Resources, client: Any = None, held: int = 0) -> Iterator[Pool]:
    """Threads by default. Someone else's cluster is left running. `held` bytes of the budget are already taken."""
    if client is not None and (resources.workers or resources.scheduler):
        raise InputError("client= is already a cluster; leave out workers= and scheduler=")
    if client is None and not resources.workers and not resources.scheduler:
        yield ThreadPool(resources, held)
        return
    from bigtsne.cluster import local, remote

    if resources.workers:
        with local.start(resources, held) as pool:
            yield pool
    else:
        with contextlib.nullcontext(client) if client is not None else remote.connect(resources.scheduler) as joined:
            yield remote.ClusterPool(joined)
