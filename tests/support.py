"""Data, independent answers and ways to look inside a run."""

import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import scipy.sparse
import zarr
from scipy.optimize import brentq
from scipy.spatial import cKDTree

import bigtsne
from bigtsne.stages.monitor import Listener

COMMAND = [sys.executable, "-m", "bigtsne"]
SURVIVAL = {"iterations": 120, "perplexity": 10}
SURVIVAL_FLAGS = [word for name, value in SURVIVAL.items() for word in (f"--{name}", str(value))]
ROOT = Path(__file__).parent.parent


def blobs(rows, width=10, seed=0):
    """Ten well-separated Gaussian clusters."""
    rng = np.random.default_rng(seed)
    labels = rng.integers(10, size=rows)
    return (rng.normal(size=(10, width))[labels] * 10 + rng.normal(size=(rows, width))).astype(np.float32), labels


def purity(y, labels):
    """The share of each point's five nearest in the map that have its label."""
    return (labels[cKDTree(y).query(y, 6)[1][:, 1:]] == labels[:, None]).mean()


def cli(*args, expect=0, **how):
    done = subprocess.run([*COMMAND, *map(str, args)], capture_output=True, text=True, timeout=300, **how)
    assert done.returncode == expect, done.stderr
    assert "Traceback" not in done.stderr
    return done


def spawn(*args, **how):
    return subprocess.Popen(
        [*COMMAND, *map(str, args)], stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **how
    )


def wait_until(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.02)
    return found


def wait_for_descent(out):
    wait_until((out / "progress" / "zarr.json").exists)


class Steps(Listener):
    """Remembers which steps ran."""

    def __init__(self):
        self.ran, self.notes = [], []

    def detail(self, text):
        self.ran.append(text.split()[1].rstrip(","))

    def note(self, text):
        self.notes.append(text)


def stored(run, step, name):
    """One array of each part of a step, read with the zarr library."""
    folder = Path(run.path, run.status["work"][step])
    numbers = sorted(int(part.name) for part in folder.iterdir() if part.name.isdigit())
    return [zarr.open_array(folder / str(number) / name, mode="r")[:] for number in numbers]


def in_input_order(run, rows):
    return rows[np.argsort(np.concatenate(stored(run, "rows", "ids")))]


def stored_neighbors(run):
    order = np.concatenate(stored(run, "rows", "ids"))
    return in_input_order(run, order[np.concatenate(stored(run, "neighbors", "ids"))])


def stored_p(run):
    order = np.concatenate(stored(run, "rows", "ids"))
    parts = zip(*(stored(run, "graph", name) for name in ("weights", "columns", "offsets")), strict=True)
    rows = [
        scipy.sparse.csr_array((w[: o[-1]].astype(float), c[: o[-1]], o), (len(o) - 1, len(order))) for w, c, o in parts
    ]
    back = np.argsort(order)
    return scipy.sparse.vstack(rows).tocsr()[back][:, back] / (256 * len(order))


def graph_of(data, out, **options):
    return bigtsne.run(data, out, **{"iterations": 3, "search": "exact", **options})


def entropy(p):
    return -(p * np.log(p + 1e-300)).sum(-1)


def gaussian_weights(square, perplexity):
    """(weights, sigma) of one row, by SciPy's root finder."""
    gaps = square - square.min()

    def weights(log_beta):
        w = np.exp(-np.exp(log_beta) * gaps / gaps.mean())
        return w / w.sum()

    root = brentq(lambda b: entropy(weights(b)) - np.log(perplexity), -20, 60)
    return weights(root), np.sqrt(gaps.mean() / np.exp(root) / 2)


def reference_p(x, k, perplexities):
    distances, ids = (a[:, 1:] for a in cKDTree(x).query(x, k + 1))
    rows = [np.mean([gaussian_weights(d**2, p)[0] for p in perplexities] or [np.full(k, 1 / k)], 0) for d in distances]
    p = scipy.sparse.csr_array((np.ravel(rows), ids.ravel(), np.arange(len(x) + 1) * k), (len(x), len(x)))
    return (p + p.T) / (2 * len(x))


def exact_repulsion(y, dof, rows=slice(None)):
    """(force on the rows, their kernel sums), in float64."""
    gaps = y[rows, None].astype(float) - y[None]
    u = 1 / (1 + (gaps**2).sum(2) / dof)
    return np.einsum("ij,ijk->ik", u ** (dof + 1), gaps), (u**dof).sum(1) - 1
