"""Multiple maps t-SNE (van der Maaten and Hinton 2012)."""

import os
from typing import Any, Self

import numpy as np
import scipy.sparse
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from bigtsne import exports
from bigtsne.cluster.machine import allowed_cores
from bigtsne.descent import mixture
from bigtsne.descent.edges import as_matrix
from bigtsne.errors import InputError
from bigtsne.estimator import seed_of, threads_of
from bigtsne.family.shared import check_count, graph_in_memory
from bigtsne.kernels.maths import Array
from bigtsne.kernels.team import Team
from bigtsne.stages.affinities import GRAPH, load_graph
from bigtsne.stages.scores import recall, true_neighbors
from bigtsne.stages.table import input_order

MOST_ROWS, MOST_MAPS = 20_000, 64
SCORED = 10


class MultipleMapsTSNE(BaseEstimator):
    """Several maps, in each of which a row has a position and a weight. Two rows are similar if they are near in
    any map where both are heavy, so a word can lie beside two sets of words that have nothing else in common.

    `kind` is "features", "distances" or "similarities"; a matrix may be asymmetric. The fitted attributes are
    `embedding_` (row by map by 2), `weights_` (row by map; a row's add up to 1), `kl_divergence_`, and `recall_`, the
    share of a row's 10 nearest that are among its 10 most similar in the maps.
    """

    def __init__(
        self,
        n_maps: int = 3,
        *,
        kind: str = "features",
        perplexity: Any = None,
        metric: str = "euclidean",
        max_iter: int = 1000,
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_maps = n_maps
        self.kind = kind
        self.perplexity = perplexity
        self.metric = metric
        self.max_iter = max_iter
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any = None) -> Self:
        check_count("n_maps", self.n_maps, MOST_MAPS)
        check_count("max_iter", self.max_iter, 10**6)
        threads = threads_of(self.n_jobs) or allowed_cores()
        options = {"kind": self.kind, "perplexity": self.perplexity, "metric": self.metric, "threads": threads}
        job = graph_in_memory(X, MOST_ROWS, "the forces of multiple maps are exact", **options)
        rows, back = job.layout.rows, np.argsort(input_order(job))
        p = scipy.sparse.vstack([as_matrix(load_graph(part), rows) for part in job.parts(GRAPH)], format="csr")
        p *= np.float32(rows / p.sum(dtype=float))
        with Team(min(threads, max(rows // 300, 1))) as team:
            points, weights, kl = mixture.fit(p, self.n_maps, 2, self.max_iter, seed_of(self.random_state), team)
        (judged, truth), k = true_neighbors(job), min(SCORED, rows - 1)
        pieces = np.array_split(judged, len(judged) // 128 + 1)
        near = np.concatenate([_most_similar(points, weights, some, k) for some in pieces])
        self.embedding_, self.weights_, self.kl_divergence_ = points[back], weights[back], kl
        self.recall_, self.n_iter_, self.n_features_in_ = recall(near, truth, k), self.max_iter, job.layout.input_width
        return self

    def fit_transform(self, X: Any, y: Any = None) -> Array:
        return self.fit(X).embedding_

    def plot(
        self,
        output: str | os.PathLike[str] | None = None,
        names: Any = None,
        *,
        min_weight: float = 0.1,
        around: str | None = None,
        size: float = 6,
        dpi: float = 150,
    ) -> Any:
        """A panel for each map, with a marker's area in proportion to its weight. Returns the Matplotlib figure.

        `names` are written where they fit, heaviest first. `around` is one of them: then only the maps that hold
        it are shown, zoomed to its surroundings.
        """
        from bigtsne.outputs import figure, weighted

        check_is_fitted(self)
        texts = None if names is None else [str(name) for name in names]
        if texts is not None and len(texts) != len(self.weights_):
            raise InputError(f"there are {len(texts):,} names for {len(self.weights_):,} rows")
        if around is not None and around not in (texts or ()):
            raise InputError(f"around is {around!r}, which is not one of the names")
        path = None if output is None else exports.local_file(output, figure.FORMATS)
        focus = None if around is None or texts is None else texts.index(around)
        result = figure.compose(
            weighted.panels(self.embedding_, self.weights_, texts, min_weight, focus), None, size, dpi
        )
        if path:
            figure.save(result, path)
        return result


def _most_similar(points: Array, weights: Array, rows: Array, k: int) -> Array:
    similarity = np.zeros((len(rows), len(points)))
    for y, weight in zip(points.swapaxes(0, 1), weights.T, strict=True):
        similarity += np.outer(weight[rows], weight) / (1 + np.square(y[rows, None] - y).sum(2))
    similarity[np.arange(len(rows)), rows] = -1
    return np.argpartition(-similarity, k - 1)[:, :k]
