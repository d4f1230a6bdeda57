"""Threads for kernels. Each thread makes one call and claims pieces until none is left."""

import contextlib
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits


class Team:
    def __init__(self, size: int) -> None:
        self.size = size
        self._pool = ThreadPoolExecutor(size, "bigtsne")

    def __enter__(self) -> "Team":
        return self

    def __exit__(self, *_: object) -> None:
        self._pool.shutdown()

    def each(self, work: Callable[[int], Any], most: int | None = None) -> list[Any]:
        """Call work(member) on up to `most` threads at once."""
        others = [self._pool.submit(work, member) for member in range(1, min(self.size, most or self.size))]
        return [work(0), *(other.result() for other in others)]

    def run(self, kernel: Callable[..., Any], *args: Any) -> list[Any]:
        """Call kernel(ticket, *args) on every thread."""
        shared = ticket()
        return self.each(lambda _: kernel(shared, *args))

    def map(self, work: Callable[[Any], Any], items: Any, most: int | None = None) -> list[Any]:
        """work(item) for each item, in order, on up to `most` threads."""
        queue = iter(list(enumerate(items)))
        done = self.each(lambda _: [(i, work(item)) for i, item in queue], min(most or self.size, len(items)) or 1)
        return [result for _, result in sorted((pair for some in done for pair in some), key=lambda pair: pair[0])]


def ticket() -> np.ndarray:
    return np.zeros(1, np.int64)


_blas_lock = threading.Lock()
_blas_limits: list[Any] = []
_blas_users = 0


@contextlib.contextmanager
def one_blas_thread() -> Iterator[None]:
    """BLAS rounds differently on several threads. The limit is process-wide, so the last user lifts it."""
    global _blas_users
    with _blas_lock:
        _blas_users += 1
        _blas_limits.append(threadpool_limits(1, "blas"))
    try:
        yield
    finally:
        with _blas_lock:
            _blas_users -= 1
            while _blas_limits and not _blas_users:
                _blas_limits.pop().restore_original_limits()
