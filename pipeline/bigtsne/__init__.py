"""t-SNE for tens of millions of rows: fast, out of core and resumable."""

import importlib
from typing import TYPE_CHECKING, Any

from bigtsne.errors import BigTSNEError, InputError, Paused

if TYPE_CHECKING:
    from bigtsne.api import plan, run, update
    from bigtsne.estimator import TSNE
    from bigtsne.family.multiple_maps import MultipleMapsTSNE
    from bigtsne.family.parametric import ParametricTSNE
    from bigtsne.runs import Run, open
    from bigtsne.sweeping import sweep

__version__ = "0.1.0"
__all__ = [
    "TSNE",
    "BigTSNEError",
    "InputError",
    "MultipleMapsTSNE",
    "ParametricTSNE",
    "Paused",
    "Run",
    "open",
    "plan",
    "run",
    "sweep",
    "update",
]
_HOMES = {
    "TSNE": "estimator",
    "MultipleMapsTSNE": "family.multiple_maps",
    "ParametricTSNE": "family.parametric",
    "Run": "runs",
    "open": "runs",
    "plan": "api",
    "run": "api",
    "update": "api",
    "sweep": "sweeping",
}


def __getattr__(name: str) -> Any:
    """Imports wait until they are needed, so that `--help` and `status` answer at once."""
    if name == "tl":
        return importlib.import_module("bigtsne.tl")
    if name not in _HOMES:
        raise AttributeError(f"module 'bigtsne' has no attribute {name!r}")
    return getattr(importlib.import_module(f"bigtsne.{_HOMES[name]}"), name)
