"""The gradient and the cost of a map."""

import numpy as np

from bigtsne.descent.edges import Edges
from bigtsne.errors import BigTSNEError
from bigtsne.kernels.attraction import attract, attract_any, divergence
from bigtsne.kernels.barnes_hut import BarnesHut
from bigtsne.kernels.exact import repel_exactly
from bigtsne.kernels.maths import Array, f4, kernel_dof, padded
from bigtsne.kernels.mesh import Mesh, lay_out
from bigtsne.kernels.team import Team
from bigtsne.kernels.update import PIECE, tabulate

MESH_ROWS = 100_000  # with fewer, the tree is quicker
MESH_NODES_PER_ROW = 3  # with more, the tree is quicker
MESH_SPACING = 0.9  # times theta: about the tree's force error


class Forces:
    def __init__(self, rows: int, dims: int, dof: float, edges: Edges, team: Team) -> None:
        self._rows, self._dims, self._dof, self._edges, self._team = rows, dims, dof, edges, team
        self._axes = (0,) * max(dims, 2)
        self._table = np.zeros((rows, 4 if dims == 3 else len(self._axes)), f4)
        self._bounds = np.empty((-(-rows // PIECE), len(self._axes), 3), f4)
        self._force = np.zeros((len(self._axes), padded(rows)), f4)
        self._mesh = Mesh(rows, dof, team)
        self._tree: BarnesHut | None = None
        self.kernel_sum = 1.0  # at the last gradient or cost

    def look_at(self, y: Array) -> None:
        """Take in new positions, which must be finite."""
        self._y = y
        self._team.run(tabulate, y, self._table, self._bounds)
        if not (np.abs(self._bounds) < 1e18).all():
            raise BigTSNEError(
                "the map holds NaN or infinity; the last good checkpoint is kept, and nothing is published"
            )

    def _repel(self, theta: float) -> float:
        """Leaves the repulsion in `_force`, and returns the sum of the kernel over all pairs."""
        y, rows, force = self._y, self._rows, self._force
        if theta == 0:
            return repel_exactly(y, rows, self._dof, force, self._team)
        if self._dims == 2 and rows >= MESH_ROWS:
            spacing = MESH_SPACING * theta * min(self._dof, 1) ** 0.5
            grid = lay_out(self._bounds[:, :, 0].min(0), self._bounds[:, :, 1].max(0), spacing)
            if grid.rows * grid.columns <= MESH_NODES_PER_ROW * rows:
                return self._mesh.repel(y, grid, force)
        self._tree = self._tree or BarnesHut(rows, self._dims, self._dof, self._team)
        return self._tree.repel(y, theta, force)

    def gradient(self, exaggeration: float, theta: float, compression: float = 0.0) -> Array:
        """The gradient of KL + 2 compression mean(|y|^2), times rows / 4."""
        self.kernel_sum = max(self._repel(theta), 1e-30)
        scales = float(exaggeration), self._rows / self.kernel_sum
        if self._dims <= 3:
            self._edges.run(attract, self._table, self._axes, kernel_dof(self._dof), scales, self._force)
        else:
            self._edges.run(attract_any, self._table, float(self._dof), scales, self._force)
        if compression:
            self._force += f4(compression) * self._y
        return self._force

    def cost(self, theta: float) -> float:
        """KL(P || Q) over the edges in use."""
        parts = self._edges.each(
            lambda graph, base: divergence(graph, base, self._table, float(self._dof), np.empty(16, f4))
        )
        cost, mass = np.sum(parts, axis=0)
        self.kernel_sum = max(self._repel(theta), 1e-30)
        return float(cost / mass + np.log(self.kernel_sum / mass))
