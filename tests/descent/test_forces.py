import numpy as np
import pytest
import scipy.sparse
from scipy.spatial.distance import cdist

from bigtsne import BigTSNEError
from bigtsne.descent.edges import Edges, StoredGraph
from bigtsne.descent.forces import Forces
from bigtsne.descent.schedule import ALL, moves
from bigtsne.kernels.graph import SLACK, WEIGHT_SCALE, Graph
from bigtsne.kernels.maths import to_axes
from bigtsne.kernels.team import Team
from bigtsne.settings import Settings

ROWS = 60


def some_p():
    """(P as the kernels hold it, in three partitions; the same values as a dense matrix)."""
    p = scipy.sparse.random_array((ROWS, ROWS), density=0.3, rng=0).toarray() * (1 - np.eye(ROWS))
    halves = ((p + p.T) / (2 * p.sum()) * ROWS * WEIGHT_SCALE).astype("f2")
    parts = [scipy.sparse.csr_array(halves[at : at + 20].view("u2")) for at in range(0, ROWS, 20)]
    graphs = [
        Graph(m.indptr.astype("i8"), *(np.pad(a, (0, SLACK)) for a in (m.indices.astype("u4"), m.data))) for m in parts
    ]
    return StoredGraph(graphs.__getitem__, [0, 20, 40, 60], [m.nnz for m in parts]), halves.astype(
        float
    ) / ROWS / WEIGHT_SCALE


def kl(p, y, dof):
    square = cdist(y, y, "sqeuclidean")
    w = (np.exp(-square) if dof == np.inf else (1 + square / dof) ** -dof) * (1 - np.eye(len(y)))
    return (p * np.log(p / (w / w.sum() + 1e-300) + 1e-300)).sum()


def look(y, dof, budget=1 << 30, keep=ALL):
    edges = Edges(some_p()[0], 0, budget, team := Team(1))
    edges.use(keep)
    forces = Forces(ROWS, y.shape[1], dof, edges, team)
    forces.look_at(to_axes(y))
    return forces


@pytest.mark.parametrize("dof", [1, 0.5, 4])
@pytest.mark.parametrize(("dims", "theta"), [(1, 0.01), (2, 0.01), (3, 0.01), (2, 0), (5, 0)])
def test_gradient_against_finite_differences(dims, theta, dof):
    y, p = np.random.default_rng(0).normal(0, 2, (ROWS, dims)).astype("f4"), some_p()[1]
    nudges = np.eye(y.size).reshape(-1, *y.shape) * 1e-5
    expected = np.reshape([(kl(p, y + h, dof) - kl(p, y - h, dof)) / 2e-5 for h in nudges], y.shape)
    forces = look(y, dof)
    np.testing.assert_allclose(forces.gradient(1, theta)[:dims, :ROWS].T * 4 / ROWS, expected, atol=2e-6)
    assert forces.cost(theta) == pytest.approx(kl(p, y, dof), abs=2e-4)


@pytest.mark.parametrize("dims", [1, 2, 3, 5])
@pytest.mark.parametrize("compression", [0, 0.5])
def test_snes_gradient_against_finite_differences(dims, compression):
    y, p = np.random.default_rng(0).normal(0, 1.5, (ROWS, dims)).astype("f4"), some_p()[1]

    def cost(y):
        return kl(p, y, np.inf) + 2 * compression * np.square(y).sum(1).mean()

    expected = [(cost(y + h) - cost(y - h)) / 2e-5 for h in np.eye(y.size).reshape(-1, *y.shape) * 1e-5]
    forces = look(y, np.inf)
    found = forces.gradient(1, 0, compression)[:dims, :ROWS].T * 4 / ROWS
    np.testing.assert_allclose(found, np.reshape(expected, y.shape), atol=2e-6)
    assert forces.cost(0) == pytest.approx(kl(p, y, np.inf), abs=2e-4)


def test_the_early_aids_end():
    steps = moves(100, Settings(jitter=0.3, early_compression=0.5))
    assert [step.compression for step in steps] == [0.5] * 250 + [0] * 500
    assert steps[0].jitter == 0.3 > steps[300].jitter > 0 == steps[525].jitter


@pytest.mark.parametrize("keep", [ALL, 16])
def test_streamed_edges_give_the_same_bytes(keep):
    y = np.random.default_rng(0).normal(size=(ROWS, 2)).astype("f4")
    held, *others = (look(y, 1, budget, keep).gradient(3, 0.5) for budget in (1 << 30, 10_000, 0))
    assert all((held == other).all() for other in others)


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("row", [0, 17, ROWS - 1])
def test_a_position_that_is_not_finite_is_an_error(row, value):
    y = np.ones((ROWS, 2), "f4")
    y[row, 1] = value
    with pytest.raises(BigTSNEError, match="NaN"):
        look(y, 1)


@pytest.mark.parametrize("rows", [100, 10_000, 1_000_000])
@pytest.mark.parametrize("iterations", [1, 7, 1000])
def test_iterations_stretch_the_schedule(rows, iterations):
    assert len(moves(rows, Settings(iterations=iterations))) == iterations


def test_classic_is_opentsnes():
    steps = moves(120_000, Settings(schedule="classic"))
    expected = [(12, ALL, 1 / 12, 0.8, 5, 5, 1)] * 250 + [(1, ALL, 1, 0.8, 5, 5, 1)] * 500
    np.testing.assert_allclose([(m.exaggeration, m.edges, *m.pace) for m in steps], expected)
