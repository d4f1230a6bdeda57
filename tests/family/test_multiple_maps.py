import numpy as np
import pytest
import scipy.sparse
from scipy.spatial.distance import cdist
from sklearn.base import clone

import bigtsne
from bigtsne.descent.mixture import gradient, softmax
from bigtsne.kernels.team import Team
from support import blobs, graph_of, purity, stored_p


def kl(p, y, weights):
    s = sum(np.outer(w, w) / (1 + cdist(m, m, "sqeuclidean")) for m, w in zip(y.swapaxes(0, 1), weights.T, strict=True))
    return (p * np.log(p / s + 1e-300)).sum() + np.log(s.sum() - np.trace(s))


def words(count=200):
    """Asymmetric associations. Each word belongs to two of 20 topics, which no one map can show."""
    rng = np.random.default_rng(0)
    topics = np.column_stack([np.arange(count) % 10, 10 + rng.permutation(count) % 10])
    return (topics[:, None] == topics).any(2) * rng.random((count, count))


def test_the_gradient_against_finite_differences():
    rng = np.random.default_rng(0)
    p = scipy.sparse.random_array((30, 30), density=0.3, rng=0).toarray() * (1 - np.eye(30))
    p, y, logits = (p + p.T) / (2 * p.sum()), rng.normal(size=(30, 3, 2)).astype("f4"), rng.normal(size=(30, 3))
    found = gradient(scipy.sparse.csr_array(30 * p, dtype="f4"), y, softmax(logits).astype("f4"), Team(2))

    def slopes(cost, at):
        return [(cost(at + h) - cost(at - h)) / 2e-5 for h in np.eye(at.size).reshape(-1, *at.shape) * 1e-5]

    np.testing.assert_allclose(found.points.ravel() * 4 / 30, slopes(lambda y: kl(p, y, softmax(logits)), y), atol=1e-6)
    np.testing.assert_allclose(found.logits.ravel() * 4 / 30, slopes(lambda v: kl(p, y, softmax(v)), logits), atol=1e-6)
    assert found.kl == pytest.approx(kl(p, y, softmax(logits)), abs=1e-5)


def test_more_maps_show_what_one_cannot(tmp_path):
    one, four = (bigtsne.MultipleMapsTSNE(n, kind="similarities", random_state=0).fit(words()) for n in (1, 4))
    assert four.kl_divergence_ < 0.8 * one.kl_divergence_ and four.recall_ > one.recall_
    assert four.embedding_.shape == (200, 4, 2) and np.allclose(four.weights_.sum(1), 1)
    p = stored_p(graph_of(words(), tmp_path / "run", kind="similarities")).toarray()
    assert four.kl_divergence_ == pytest.approx(kl(p, four.embedding_, four.weights_), abs=1e-3)


def test_features_are_seeded_whatever_the_threads():
    x, kinds = blobs(700)
    model = bigtsne.MultipleMapsTSNE(1, random_state=1, max_iter=300, n_jobs=2)
    y = model.fit_transform(x)[:, 0]
    assert purity(y, kinds) > 0.99
    np.testing.assert_array_equal(clone(model).set_params(n_jobs=1).fit_transform(x)[:, 0], y)


def test_the_plot(tmp_path):
    matrix = words(60)
    matrix[5] = matrix[:, 5] = 0
    model = bigtsne.MultipleMapsTSNE(3, kind="similarities", random_state=0).fit(scipy.sparse.csr_array(matrix))
    names = ["$\\frac{$", *(f"w{i}" for i in range(1, 60))]
    figure = model.plot(tmp_path / "maps.png", names, min_weight=0)
    areas = np.sort(figure.axes[1].collections[0].get_sizes())
    assert len(figure.axes) == 3 and np.isfinite(model.embedding_).all() and (tmp_path / "maps.png").exists()
    np.testing.assert_allclose(areas / areas[-1], np.sort(model.weights_[:, 1]) / model.weights_[:, 1].max(), rtol=1e-5)
    near = model.plot(names=names, around=names[0]).axes
    assert len(near) == (model.weights_[0] >= 0.1).sum() and all(ax.texts[0].get_text() == names[0] for ax in near)
    with pytest.raises(bigtsne.InputError, match="2 names for 60 rows"):
        model.plot(names=["a", "b"])


@pytest.mark.parametrize(("maps", "rows", "message"), [(0, 50, "n_maps is 0"), (2, 20_001, "limit is 20,000")])
def test_refusals(maps, rows, message):
    with pytest.raises(bigtsne.InputError, match=message):
        bigtsne.MultipleMapsTSNE(maps).fit(np.zeros((rows, 2)))
