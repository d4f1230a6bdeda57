import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bigtsne.descent.forces import MESH_SPACING
from bigtsne.kernels.barnes_hut import BarnesHut
from bigtsne.kernels.exact import repel_exactly
from bigtsne.kernels.maths import to_axes
from bigtsne.kernels.mesh import Mesh, lay_out
from bigtsne.kernels.team import Team
from support import exact_repulsion


def a_map(rows, dims, spread=20.0):
    rng = np.random.default_rng(dims)
    return (
        (rng.normal(size=(12, dims))[rng.integers(12, size=rows)] + rng.normal(size=(rows, dims)) / 5) * spread
    ).astype("f4")


def repel(points, dof, theta, how="tree", threads=2):
    y, rows = to_axes(points), len(points)
    force = np.zeros_like(y)
    with Team(threads) as team:
        if how == "exact":
            z = repel_exactly(y, rows, dof, force, team)
        elif how == "mesh":
            spacing = MESH_SPACING * theta * min(dof, 1) ** 0.5
            z = Mesh(rows, dof, team).repel(y, lay_out(points.min(0), points.max(0), spacing), force)
        else:
            z = BarnesHut(rows, points.shape[1], dof, team).repel(y, theta, force)
    return force[: points.shape[1], :rows].T, z


def errors(points, dof, *how):
    (force, z), (expected, sums) = repel(points, dof, *how), exact_repulsion(points, dof)
    return np.linalg.norm(force - expected) / np.linalg.norm(expected), abs(z / sums.sum() - 1)


@pytest.mark.parametrize("dof", [1, 0.4, 3, 100])
@pytest.mark.parametrize("dims", [1, 2, 3])
@pytest.mark.parametrize(("theta", "allowed"), [(0.01, 1e-4), (0.25, 0.003), (0.5, 0.03), (0.8, 0.15)])
def test_tree_against_the_exact_sum(theta, allowed, dims, dof):
    assert max(errors(a_map(2000, dims), dof, theta)) < allowed


@pytest.mark.parametrize("dof", [1, 0.4, 3])
@pytest.mark.parametrize(("theta", "allowed"), [(0.25, 0.003), (0.5, 0.03), (0.8, 0.12)])
def test_mesh_against_the_exact_sum(theta, allowed, dof):
    assert max(errors(a_map(2000, 2, 6), dof, theta, "mesh")) < allowed


@pytest.mark.parametrize("dof", [1, 0.4])
@pytest.mark.parametrize("dims", [1, 2, 3, 7])
def test_exact(dims, dof):
    assert max(errors(a_map(333, dims), dof, 0, "exact")) < 3e-5


@pytest.mark.parametrize("how", ["tree", "mesh"])
def test_a_tiny_start_keeps_its_gradient(how):
    assert max(errors(a_map(1500, 2, 1e-4), 1, 0.5, how)) < 1e-3


@pytest.mark.parametrize("how", ["tree", "mesh", "exact"])
def test_threads_do_not_change_a_bit(how):
    (force, z), *others = (repel(a_map(9000, 2), 1, 0.5, how, threads) for threads in (1, 2, 5))
    assert all(z == other_z and (force == other).all() for other, other_z in others)


@given(st.integers(2, 1200), st.integers(2, 3), st.sampled_from(["copies", "outlier", "line", "ladder"]))
def test_awkward_maps(rows, dims, kind):
    points = a_map(rows, dims)
    if kind == "copies":
        points[rows // 3 + 1 :] = points[0]
    elif kind == "outlier":
        points[0] = 1e6
    elif kind == "line":
        points[:, 1] = 0
    else:
        points *= np.geomspace(1e-6, 1e6, rows, dtype="f4")[:, None]
    (force, z), (expected, sums) = repel(points, 1, 0.4), exact_repulsion(points, 1)
    assert np.linalg.norm(force - expected) <= 0.04 * np.linalg.norm(expected) + 1e-6
    assert z == pytest.approx(sums.sum(), rel=0.01, abs=1e-5)
