"""What a descent leaves for the report: its KL along the way, and frames of the map as it formed."""

import numpy as np

from bigtsne.kernels.maths import Array, f4, log_kernel

MARKS, FRAME_ROWS = 40, 12_000


def frame_stride(rows: int) -> int:
    return -(-rows // FRAME_ROWS)


class History:
    """The KL comes from a fixed sample of edges, and is right only up to a constant until `close` sets that."""

    def __init__(self, steps: int, rows: int, dims: int, dof: float) -> None:
        self._dof, self._rows = dof, slice(0, rows, frame_stride(rows))
        self._marks = np.unique(np.linspace(0, steps, MARKS + 1).round()).astype(int).tolist()
        shares = [0, 0.04, 0.15, 0.38, 0.5, 0.62, 0.8, 1]
        self._shots = np.unique(np.round(np.multiply(shares, steps))).astype(int).tolist()
        blank = np.zeros((len(self._shots), min(dims, 2), len(range(rows)[self._rows])), f4)
        self.arrays: dict[str, Array] = {"curve": np.zeros(len(self._marks)), "frames": blank}

    def note(self, step: int, y: Array, kernel_sum: float, sample: list[tuple[Array, Array, Array]]) -> None:
        """`y` has an axis a row, and `sample` holds (rows, columns, weights) of edges."""
        if step in self._shots:
            frames = self.arrays["frames"]
            frames[self._shots.index(step)] = y[: frames.shape[1], self._rows]
        if step in self._marks:
            ours, theirs, p = (np.concatenate(arrays) for arrays in zip(*sample, strict=True))
            log_w = log_kernel(np.square(y.take(ours, 1) - y.take(theirs, 1)).sum(0), self._dof)
            cross = -(p * log_w).sum(dtype=float) / max(p.sum(dtype=float), 1e-30)
            self.arrays["curve"][self._marks.index(step)] = cross + np.log(kernel_sum)

    def close(self, kl: float) -> dict[str, Array]:
        curve = self.arrays["curve"] - self.arrays["curve"][-1] + kl
        return {
            "curve": np.column_stack([self._marks, curve]),
            "frames": self.arrays["frames"],
            "shots": np.array(self._shots),
        }
