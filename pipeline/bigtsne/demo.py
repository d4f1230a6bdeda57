"""Data for `bigtsne demo`."""

from typing import Any

import numpy as np

from bigtsne.sources.base import Array, Source

KINDS, WIDTH, BLOCK = 24, 50, 1 << 14


class Clusters(Source):
    """Curved sheets of uneven size, made a block at a time, so that any number of rows fits."""

    chunk_rows = BLOCK

    def __init__(self, rows: int) -> None:
        super().__init__("generated clusters", (rows, WIDTH), np.float32)

    def kinds(self, block: int) -> Array:
        shares = 1 / np.arange(3, KINDS + 3)
        return np.random.default_rng([1, block]).choice(KINDS, BLOCK, p=shares / shares.sum())

    def _block(self, block: int) -> Array:
        fixed, rng, kinds = np.random.default_rng(0), np.random.default_rng([2, block]), self.kinds(block)
        centres, sheets = fixed.normal(size=(KINDS, WIDTH)) * 2, fixed.normal(size=(KINDS, 6, WIDTH)) * 0.5
        rows, inner = centres[kinds] + rng.normal(size=(BLOCK, WIDTH)) * 0.2, rng.normal(size=(BLOCK, 3))
        for axis, values in enumerate(np.hstack([inner, np.sin(2 * inner)]).T):
            rows += values[:, None] * sheets[kinds, axis]
        return rows.astype(np.float32)

    def _read(self, start: int, stop: int) -> Array:
        rows = np.concatenate([self._block(block) for block in range(start // BLOCK, -(-stop // BLOCK))])
        return self._narrow(rows[start % BLOCK :][: stop - start])


def demo_data(rows: int | None) -> tuple[Any, dict[str, Array]]:
    """(input, labels): scikit-learn's copy of the UCI handwritten digits, or `rows` generated rows."""
    if rows is None:
        from sklearn.datasets import load_digits

        images, digits = load_digits(return_X_y=True)
        return images, {"digit": digits}
    source = Clusters(rows)
    return source, {"cluster": np.concatenate([source.kinds(block) for block in range(rows // BLOCK + 1)])[:rows]}
