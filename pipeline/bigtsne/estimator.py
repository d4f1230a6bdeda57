"""The scikit-learn estimator: the same stages, on a store in memory."""

import numbers
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from bigtsne.api import run
from bigtsne.cluster.machine import allowed_cores
from bigtsne.errors import InputError
from bigtsne.stages.monitor import Listener
from bigtsne.store.objects import Bucket

GRADIENT_FACTOR = 4  # scikit-learn's gradient has it and ours does not, so its learning rates are a quarter


class _Printer(Listener):
    def detail(self, text: str) -> None:
        print(f"[t-SNE] {text}")


def seed_of(random_state: Any) -> int:
    whole = isinstance(random_state, numbers.Integral)
    return int(random_state if whole else check_random_state(random_state).randint(2**31))


def threads_of(n_jobs: int | None) -> int | None:
    return n_jobs if n_jobs is None or n_jobs >= 0 else max(allowed_cores() + 1 + n_jobs, 1)


def checked(estimator: BaseEstimator, X: Any, fitting: bool = True) -> Any:
    """The pipeline checks every value itself, and names the row."""
    if type(X).__module__.split(".")[0] in ("dask", "zarr"):
        return X
    checks = {"accept_sparse": "csr", "ensure_all_finite": False, "ensure_min_samples": 3 if fitting else 1}
    return validate_data(estimator, X, reset=fitting, **checks)


class TSNE(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """t-SNE with scikit-learn's parameters and fitted attributes.

    `max_iter=None` takes the schedule's own number of steps, and a number stretches it. A numeric
    `learning_rate` selects the classic schedule. The descent never stops early, so `min_grad_norm` and
    `n_iter_without_progress` have no effect. `n_jobs=None` uses every core that the process is allowed.
    The parameters from `dof` on are those of `bigtsne.run`.
    """

    def __init__(
        self,
        n_components: int = 2,
        *,
        perplexity: Any = 30.0,
        early_exaggeration: float = 12.0,
        learning_rate: float | str = "auto",
        max_iter: int | None = None,
        n_iter_without_progress: int = 300,
        min_grad_norm: float = 1e-7,
        metric: str = "euclidean",
        metric_params: dict[str, Any] | None = None,
        init: Any = "pca",
        verbose: int = 0,
        random_state: Any = None,
        method: str = "barnes_hut",
        angle: float = 0.5,
        n_jobs: int | None = None,
        dof: float = 1.0,
        exaggeration: float = 1.0,
        schedule: str | None = None,
        affinity: str = "perplexity",
        neighbors: int | None = None,
        search: str = "auto",
        recall: float = 0.95,
        pca: int | None = None,
        restarts: int = 1,
        jitter: float | None = None,
        early_compression: float | None = None,
    ) -> None:
        self.n_components = n_components
        self.perplexity = perplexity
        self.early_exaggeration = early_exaggeration
        self.learning_rate = learning_rate
        self.max_iter = max_iter
        self.n_iter_without_progress = n_iter_without_progress
        self.min_grad_norm = min_grad_norm
        self.metric = metric
        self.metric_params = metric_params
        self.init = init
        self.verbose = verbose
        self.random_state = random_state
        self.method = method
        self.angle = angle
        self.n_jobs = n_jobs
        self.dof = dof
        self.exaggeration = exaggeration
        self.schedule = schedule
        self.affinity = affinity
        self.neighbors = neighbors
        self.search = search
        self.recall = recall
        self.pca = pca
        self.restarts = restarts
        self.jitter = jitter
        self.early_compression = early_compression

    def _options(self) -> dict[str, Any]:
        if self.method not in ("barnes_hut", "exact"):
            raise InputError(f"method is {self.method!r}; it must be 'barnes_hut' or 'exact'")
        if self.metric_params:
            raise InputError("metric_params is not supported: no metric of bigtsne takes parameters")
        rate = self.learning_rate
        same = "early_exaggeration metric init dof exaggeration schedule affinity neighbors search recall pca restarts"
        same += " jitter early_compression"
        return {
            **{name: getattr(self, name) for name in same.split()},
            **({"kind": "distances", "metric": None} if self.metric == "precomputed" else {}),
            "dims": self.n_components,
            "perplexity": None if self.affinity == "uniform" else self.perplexity,
            "learning_rate": None if rate == "auto" else rate if isinstance(rate, str) else GRADIENT_FACTOR * rate,
            "iterations": self.max_iter,
            "theta": 0 if self.method == "exact" else self.angle,
            "seed": seed_of(self.random_state),
            "threads": threads_of(self.n_jobs),
        }

    def fit_transform(self, X: Any, y: Any = None) -> Any:  # type: ignore[override]
        """The map of X: a NumPy, SciPy sparse, Dask or zarr array, or a data frame."""
        options = self._options()
        self._run = done = run(checked(self, X), Bucket(), listener=_Printer() if self.verbose else None, **options)
        status = done.status
        for step in status["work"].keys() & {"neighbors", "graph", "descent", "finish"}:  # of no use to `transform`
            done.objects.delete(status["work"][step])
        self.embedding_, self.quality_, self.n_features_in_ = done.embedding, status["quality"], status["columns"]
        self.kl_divergence_, self.n_iter_ = status["quality"]["kl"], status["steps"]
        usual = np.maximum(status["rows"] / self.early_exaggeration / GRADIENT_FACTOR, 50)
        self.learning_rate_ = usual if self.learning_rate == "auto" else self.learning_rate
        return self.embedding_

    def fit(self, X: Any, y: Any = None) -> Self:
        self.fit_transform(X)
        return self

    def transform(self, X: Any) -> Any:
        """Place new rows on the fitted map, each by itself. A copy of a fitted row gets that row's position."""
        check_is_fitted(self)
        return self._run.project(checked(self, X, fitting=False), threads=threads_of(self.n_jobs))

    @property
    def _n_features_out(self) -> int:
        return self.embedding_.shape[1]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse, tags.input_tags.pairwise = True, self.metric == "precomputed"
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags
