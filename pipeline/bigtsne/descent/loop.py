"""The descent itself: explicit state, one step at a time."""

import numpy as np

from bigtsne.descent.edges import Edges
from bigtsne.descent.forces import Forces
from bigtsne.descent.history import History
from bigtsne.descent.schedule import ALL, Phase, moves
from bigtsne.kernels.maths import Array, f4, padded, to_axes
from bigtsne.kernels.team import Team
from bigtsne.kernels.update import State, move
from bigtsne.settings import Settings


def threads_for(rows: int, settings: Settings, threads: int) -> int:
    """Waking threads costs time in proportion to their number, so the best number is the root of the work."""
    work = rows / 800 * (rows / 200 if settings.theta == 0 else 4 if settings.dims == 3 else 1)
    return min(threads, max(int(work**0.5), 1))


def fresh_state(points: Array) -> State:
    y = to_axes(points)
    return State(y, np.zeros_like(y), np.ones(y.shape[1], f4))


class Descent:
    """The state after a given number of steps is the same however the run was split or shared."""

    def __init__(
        self,
        state: State,
        step: int,
        mass: Array,
        edges: Edges,
        settings: Settings,
        team: Team,
        plan: list[Phase] | None = None,
    ) -> None:
        """A row of infinite mass stays where it is, and needs no edges. `plan` replaces the settings' schedule."""
        self.state, self.step, self.moves = state, step, moves(len(mass), settings, plan)
        self._rows, self._edges, self._settings, self._team = len(mass), edges, settings, team
        # Dividing a step by the row's share of P lets hubs and hermits settle alike. Classic does not.
        self._mass = np.ones(padded(self._rows), f4)
        if settings.schedule == "fast" or plan:
            self._mass[: self._rows] = np.where(mass > 0, np.maximum(mass, 0.25), 8)  # a row without edges only drifts
        self._forces = Forces(self._rows, settings.dims, settings.dof, edges, team)
        self._forces.look_at(state.y)
        self.history = History(len(self.moves), self._rows, settings.dims, settings.dof)

    def _note(self) -> None:
        self.history.note(self.step, self.state.y, self._forces.kernel_sum, self._edges.sample)

    def advance(self) -> None:
        now = self.moves[self.step]
        self._edges.use(now.edges)
        gradient = self._forces.gradient(now.exaggeration, now.theta, now.compression)
        self._note()
        self._team.run(move, self.state, gradient, self._mass, now.pace)
        if now.jitter:
            y = self.state.y[: self._settings.dims, : self._rows]
            y += np.random.default_rng([self._edges.seed, self.step, 1]).standard_normal(y.shape, f4) * f4(now.jitter)
        self._forces.look_at(self.state.y)
        self.step += 1

    def arrays(self) -> dict[str, Array]:
        """For a checkpoint."""
        return self.state._asdict() | self.history.arrays

    def cost(self) -> float:
        self._edges.use(ALL)
        kl = self._forces.cost(self._settings.theta / 2)
        self._note()
        return kl

    def points(self, centred: bool = True) -> Array:
        """The map, a point a row."""
        y = self.state.y[: self._settings.dims, : self._rows]
        return np.ascontiguousarray((y - y.mean(1, np.float64, keepdims=True).astype(f4) if centred else y).T)
