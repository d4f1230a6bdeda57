"""Parametric t-SNE (van der Maaten 2009)."""

import json
import math
import numbers
import os
from collections.abc import Iterator
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from bigtsne import exports
from bigtsne.errors import BigTSNEError, InputError
from bigtsne.estimator import checked, seed_of
from bigtsne.family.shared import check_count, check_width, graph_in_memory
from bigtsne.kernels.graph import SLACK
from bigtsne.kernels.maths import Array, f4
from bigtsne.outputs.export import replacing
from bigtsne.runs import Run
from bigtsne.settings import Settings
from bigtsne.sources import addresses
from bigtsne.sources.base import forget_band, reading, require
from bigtsne.stages.affinities import GRAPH, load_graph
from bigtsne.stages.finished import reopen
from bigtsne.stages.inherit import Origin, inherit, origin_of
from bigtsne.stages.job import Job
from bigtsne.stages.layout import Layout
from bigtsne.stages.partition import Frame, read_frame
from bigtsne.stages.prepare import Recipe, prepare_rows, read_recipe
from bigtsne.stages.survey import good_rows, plain_rows
from bigtsne.stages.table import Table
from bigtsne.store.objects import Bucket

MOST_ROWS, MOST_COLUMNS, MOST_UNITS, MOST_EDGES = 5_000_000, 10_000, 8192, 16_384
ROUND_VALUES = 1 << 27  # of the rows that are in memory at once, while training
LEAST_STEPS, MOST_STEPS = 600, 5000
FORMAT = 1


def _torch() -> Any:
    require("torch", "ParametricTSNE", "parametric")
    return require("safetensors.numpy", "ParametricTSNE", "parametric")


def _draw_edges(job: Job, count: int, rng: np.random.Generator) -> Array:
    """Pairs of ids, in proportion to P, in one pass over its partitions."""
    parts, pairs = job.parts(GRAPH), []
    masses = np.array([part.array("mass").sum(dtype=float) for part in parts])
    for number, wanted in enumerate(rng.multinomial(count, masses / masses.sum()).tolist()):
        if wanted:
            graph = load_graph(parts[number])
            ends = np.cumsum(graph.weights[:-SLACK].view(np.float16), dtype=float)
            at = np.searchsorted(ends, np.sort(rng.random(wanted)) * ends[-1])
            rows = np.searchsorted(graph.offsets, at, "right") - 1 + job.layout.partition(number).start
            pairs.append(np.column_stack([rows, graph.columns[at]]))
    return np.concatenate(pairs)[rng.permutation(count)]


def _batches(job: Job, steps: int, size: int, rng: np.random.Generator) -> Iterator[Array]:
    """In rounds, each of which reads only the rows that it needs."""
    table, layout = Table(job), job.layout
    most = 4096 if layout.rows * layout.width <= ROUND_VALUES else max(ROUND_VALUES // (2 * size * layout.width), 1)
    for first in range(0, steps, most):
        pairs = _draw_edges(job, min(most, steps - first) * size, rng)
        ids, places = np.unique(pairs, return_inverse=True)
        rows = table.take(ids)
        for batch in places.reshape(-1, size, 2):
            yield rows[batch.T.ravel()]


def _is_plain(X: Any) -> bool:
    """An array, which scikit-learn's checks can take. Frames and files are matched by their columns' names."""
    return not (hasattr(X, "columns") or hasattr(X, "obsm") or isinstance(X, Run) or addresses(X))


class ParametricTSNE(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """A network that is trained on the t-SNE cost, and then maps any row without a search.

    `fit` takes what `bigtsne.run` takes, or a finished `Run`, whose preparation and P replace the parameters from
    `perplexity` on. `dof` is a number or "learn". A step trains on `batch_size` edges of P; by default there is one for
    every 10 rows, from 600 to 5,000. The fitted attributes are `dof_`, `n_iter_` and `loss_curve_`.
    """

    def __init__(
        self,
        n_components: int = 2,
        *,
        dof: float | str = 1.0,
        exaggeration: float = 1.0,
        hidden: tuple[int, ...] = (256, 256, 256),
        max_iter: int | None = None,
        batch_size: int = 1024,
        learning_rate: float = 0.02,
        random_state: Any = None,
        perplexity: Any = 30.0,
        metric: str = "euclidean",
        pca: int | None = None,
        standardize: bool = False,
    ) -> None:
        self.n_components = n_components
        self.dof = dof
        self.exaggeration = exaggeration
        self.hidden = hidden
        self.max_iter = max_iter
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.random_state = random_state
        self.perplexity = perplexity
        self.metric = metric
        self.pca = pca
        self.standardize = standardize

    def _check(self) -> None:
        check_count("n_components", self.n_components, MOST_UNITS)
        check_count("max_iter", 1 if self.max_iter is None else self.max_iter, 10**8)
        check_count("batch_size", self.batch_size, MOST_EDGES, 2)
        if not isinstance(self.hidden, tuple | list):
            raise InputError(f"hidden is {self.hidden!r}; it must be a tuple of sizes, such as (256, 256)")
        for units in self.hidden:
            check_count("a size in hidden", units, MOST_UNITS)
        for name in ("exaggeration", "learning_rate", *["dof"] * (self.dof != "learn")):
            if not (isinstance(value := getattr(self, name), numbers.Real) and 0 < float(value) < math.inf):
                raise InputError(f"{name} is {value!r}; it must be a number above 0" + ", or 'learn'" * (name == "dof"))

    def _job(self, X: Any) -> Job:
        if not isinstance(X, Run):
            options = {name: getattr(self, name) for name in ("perplexity", "metric", "pca", "standardize")}
            rows = checked(self, X) if _is_plain(X) else X
            return graph_in_memory(rows, MOST_ROWS, "make a run, and fit that", most_columns=MOST_COLUMNS, **options)
        job = reopen(X.objects)
        if job.layout.supplied or job.layout.updating:
            lack = "rows for a network to take" if job.layout.supplied else "whole P; fit a run made with --refit"
            raise InputError(f"{X.path} has no {lack}")
        check_width(job.layout, MOST_COLUMNS)
        return job

    def fit(self, X: Any, y: Any = None) -> Self:
        _torch()
        from bigtsne.family import network

        self._check()
        job, seed = self._job(X), seed_of(self.random_state)
        net, rng = network.Network(job.layout.width, self.hidden, self.n_components, seed), np.random.default_rng(seed)
        net.centre_on(Table(job).take(np.unique(rng.integers(job.layout.rows, size=4096))))
        self.n_iter_ = self.max_iter or min(max(job.layout.rows // 10, LEAST_STEPS), MOST_STEPS)
        batches = _batches(job, self.n_iter_, min(self.batch_size, max(job.layout.rows, 16)), rng)
        dof = None if self.dof == "learn" else float(self.dof)
        costs = network.train(net, batches, self.n_iter_, self.learning_rate, dof, self.exaggeration)
        if not np.isfinite(costs[-1]):
            raise BigTSNEError("the training diverged; lower learning_rate")
        self.loss_curve_ = np.array(costs)
        return self._adopt(net, origin_of(job), read_recipe(job), read_frame(job))

    def _adopt(self, net: Any, origin: Origin, recipe: Recipe, frame: Frame) -> Self:
        self._network, self._origin, self._recipe, self._frame = net, origin, recipe, frame
        self._fitted_with = self.get_params()
        self.dof_ = math.exp(net.log_dof.clamp(-3, 5).item()) if self.dof == "learn" else float(self.dof)
        self.n_features_in_, self._n_features_out = origin.layout.input_width, self.n_components
        return self

    def transform(self, X: Any) -> Array:
        """Positions for an array, a data frame or files, which are read a slice at a time."""
        check_is_fitted(self)
        if isinstance(X, Run):
            raise InputError("a run holds no input to transform; call fit(run), and then transform its rows")
        layout, rows = self._origin.layout, checked(self, X, fitting=False) if _is_plain(X) else X
        source = inherit(self._origin, rows, None, layout.settings, {}).source
        job, out = Job(Bucket(), source, layout, 0, None), np.full((source.rows, self._n_features_out), np.nan, f4)
        for at in range(0, source.rows, layout.slice_rows):
            some = plain_rows(layout, source.slice(at, min(at + layout.slice_rows, source.rows)))
            if (good := good_rows(job, some, at)).any():
                prepared = prepare_rows(layout, self._recipe, some if good.all() else some[good])[0]
                out[at : at + len(good)][good] = self._network.place(self._frame.narrow(prepared))
        forget_band()
        return out

    def save(self, path: str | os.PathLike[str]) -> None:
        """One safetensors file: the weights, the preparation of the rows, and the parameters."""
        check_is_fitted(self)
        layout, recipe = self._origin.layout, self._recipe._asdict()
        arrays = {f"network.{name}": tensor.numpy() for name, tensor in self._network.state_dict().items()}
        arrays |= {f"recipe.{name}": np.asarray(value) for name, value in recipe.items() if value is not None}
        arrays |= {"frame.origin": self._frame.origin, "frame.scale": np.asarray(self._frame.scale)}
        seed = state if isinstance(state := self._fitted_with["random_state"], numbers.Integral) else None
        about = {
            "format": FORMAT,
            "parameters": {**self._fitted_with, "random_state": seed},
            "origin": {**self._origin._asdict(), "layout": layout.record()},
            "settings": {**layout.settings.record(), "init": None},
            "dtype": np.dtype(self._frame.dtype).name,
        }
        text = json.dumps(about, default=lambda value: np.asarray(value).tolist())
        with replacing(exports.local_file(path)) as partial:
            partial.write_bytes(
                _torch().save({name: np.array(a, order="C") for name, a in arrays.items()}, {"bigtsne": text})
            )

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Nothing in the file is run."""
        _torch()
        import torch
        from safetensors import safe_open

        from bigtsne.family.network import Network

        with reading(os.fspath(path)), safe_open(exports.local(path), "numpy") as file:
            if "bigtsne" not in (file.metadata() or {}):
                raise InputError(f"{path} was not saved by ParametricTSNE")
            about, names = json.loads(file.metadata()["bigtsne"]), file.keys()
            arrays = {name: file.get_tensor(name) for name in names}
            if about["format"] > FORMAT:
                raise InputError(f"{path} has format {about['format']}, from a newer bigtsne; upgrade to open it")

            def group(prefix: str) -> dict[str, Any]:
                return {name.removeprefix(prefix): a for name, a in arrays.items() if name.startswith(prefix)}

            model = cls(**{**about["parameters"], "hidden": tuple(about["parameters"]["hidden"])})
            model._check()
            layout = Layout(settings=Settings(**about["settings"]), **about["origin"].pop("layout"))
            net = Network(layout.width, model.hidden, model.n_components)
            net.load_state_dict({name: torch.from_numpy(array) for name, array in group("network.").items()})
            recipe = Recipe(**{**group("recipe."), "unit": float(arrays["recipe.unit"])})
            frame = Frame(arrays["frame.origin"], float(arrays["frame.scale"]), np.dtype(about["dtype"]))
            return model._adopt(net, Origin(layout, **about["origin"]), recipe, frame)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse, tags.transformer_tags.preserves_dtype = True, ["float32"]
        return tags
