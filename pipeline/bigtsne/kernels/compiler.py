"""The one place that decides how kernels are compiled and where the result is kept."""

import contextlib
import fcntl
import hashlib
import os
import pickle
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numba
from numba.core import codegen, config
from numba.core.caching import FunctionCache
from numba.core.compiler_lock import global_compiler_lock

settings: Any = config
_features = codegen.get_host_cpu_features() if settings.CPU_FEATURES is None else settings.CPU_FEATURES
LANES = 16 if "+avx512f" in _features else 8

# Kernels never allocate (`_nrt`), which spares the reference counts that threads would fight over.
# Scalar arithmetic keeps IEEE rules, so NaN survives to be noticed; only `lanes` relaxes them.
_FLAGS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}


def _cache_folder() -> Path | None:
    """A folder that only this user can write, named by all kernel sources: numba tracks only one file."""
    sources = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
    name = hashlib.sha256(sources + repr((LANES, settings.BOUNDSCHECK)).encode()).hexdigest()[:16]
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    for parent in (settings.CACHE_DIR or home, tempfile.gettempdir()):
        with contextlib.suppress(OSError):
            root = Path(parent, f"bigtsne-{os.getuid()}")
            root.mkdir(mode=0o700, parents=True, exist_ok=True)
            if root.lstat().st_uid == os.getuid() and os.access(root, os.W_OK):
                (root / name).mkdir(exist_ok=True)
                return root / name
    return None


CACHE = _cache_folder()


@contextlib.contextmanager
def _one_compiler(folder: Path) -> Iterator[None]:
    """Workers that start cold together wait for the first one's result instead of racing it."""
    outermost = not global_compiler_lock.is_locked()
    with global_compiler_lock, contextlib.ExitStack() as stack:
        if outermost:
            with contextlib.suppress(OSError):  # some cluster file systems have no locks
                fcntl.flock(stack.enter_context(open(folder / "lock", "w")), fcntl.LOCK_EX)
        yield


class _Cache(FunctionCache):
    def load_overload(self, sig: Any, target_context: Any) -> Any:
        """numba first loads its whole compiler, half a second's work that finished kernels have no use for."""
        with contextlib.suppress(OSError, EOFError, pickle.UnpicklingError):
            return self._load_overload(sig, target_context)


def kernel(function: Callable[..., Any]) -> Any:
    """Compile a function that Python calls, and keep it on disk."""
    dispatcher: Any = numba.njit(**_FLAGS)(function)
    if CACHE is not None:
        theirs, settings.CACHE_DIR = settings.CACHE_DIR, str(CACHE)
        try:
            dispatcher._cache = _Cache(function)
        finally:
            settings.CACHE_DIR = theirs
        dispatcher.compile = _one_compiler(CACHE)(dispatcher.compile)
    return dispatcher


def helper(function: Callable[..., Any]) -> Any:
    """Compile a function that only kernels call."""
    return numba.njit(**_FLAGS, no_cpython_wrapper=True, forceinline=True)(function)


def uncached(function: Callable[..., Any]) -> Any:
    """Compile a function that takes another library's compiled function, which numba cannot keep."""
    return numba.njit(nogil=True, error_model="numpy")(function)
