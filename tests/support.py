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
from bigtsne.settings import Settings
from bigtsne.sources import open_source
from bigtsne.stages.monitor import Listener
from survival import running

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
    """The command in the background, killed when the block ends."""
    return running([*COMMAND, *args], stdout=subprocess.PIPE, stderr=subprocess.PIPE, **how)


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
    supplied = run.settings["kind"] != "features"
    order = np.arange(run.status["rows"]) if supplied else np.concatenate(stored(run, "rows", "ids"))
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


def table_of(data, labels=(), **options):
    """(the features as a reader gives them, its source)."""
    source = open_source(data, Settings(**options), labels)
    return source.dense(0, source.rows), source


def column_of(source, name):
    return np.concatenate(list(source.annotation(name))).tolist()


def fcs_bytes(events, names, version="3.1", order="<", more=(), shift_end=0, last=True):
    """One data set, written by hand so that its keywords and offsets can be wrong."""
    events = np.asarray(events)
    data = events.astype(events.dtype.newbyteorder(order)).tobytes()
    start, end = 2048, 2048 + len(data) - 1 + shift_end
    text = {"$BYTEORD": "1,2,3,4" if order == "<" else "4,3,2,1", "$MODE": "L", "$PAR": len(names), "$TOT": len(events)}
    text |= {
        "$DATATYPE": {"f4": "F", "f8": "D"}.get(events.dtype.str[1:], "I"),
        "$NEXTDATA": 0 if last else start + len(data),
    }
    text |= {} if version == "2.0" else {"$BEGINDATA": start, "$ENDDATA": end}
    for n, name in enumerate(names, 1):
        text |= {f"$P{n}N": name, f"$P{n}B": 8 * events.itemsize, f"$P{n}R": 1024, f"$P{n}E": "0,0"}
    words = ("/" + "".join(f"{key}/{value}/" for key, value in (text | dict(more)).items())).encode()
    header = f"FCS{version}    " + "".join(f"{offset:>8}" for offset in (58, 57 + len(words), start, end, 0, 0))
    return (header.encode() + words).ljust(start) + data


def an_anndata(rows=300, width=20):
    import anndata
    import pandas as pd

    x, labels = blobs(rows, width)
    obs = {"cell_type": pd.Categorical([None, *(f"type {n}" for n in labels[1:])]), "depth": x[:, 0]}
    obs["flag"] = pd.array([None, *labels[1:]], "Int64")
    names = [
        pd.Index([f"{kind}-{i}" for i in range(count)], dtype=object)
        for kind, count in (("cell", rows), ("gene", width))
    ]
    adata = anndata.AnnData(
        scipy.sparse.csr_matrix(np.maximum(x, 0)), pd.DataFrame(obs, names[0]), pd.DataFrame(index=names[1])
    )
    adata.obsm["X_pca"], adata.layers["dense"], adata.layers["by_column"] = x[:, :5], x, adata.X.tocsc()
    return adata


def save_anndata(adata, path):
    import warnings

    with warnings.catch_warnings(action="ignore"):
        adata.write_zarr(path) if path.suffix == ".zarr" else adata.write_h5ad(path)
    return path


class Slurm:
    """Runs commands within the test cluster's network."""

    def __init__(self, pid, folder):
        self._enter = ["nsenter", f"--net=/proc/{pid}/ns/net", "env", f"SLURM_CONF={folder}/slurm.conf"]

    def __call__(self, *command, expect=0, **how):
        done = subprocess.run([*self._enter, *map(str, command)], capture_output=True, text=True, timeout=100, **how)
        assert expect in (None, done.returncode), done.stderr
        return done.stdout + done.stderr

    def job(self, job):
        return dict(word.partition("=")[::2] for word in self("scontrol", "-o", "show", "job", job).split())

    def release(self, job):
        """A requeued job would wait two minutes. Its node would refuse it in the second in which it ended."""
        time.sleep(1.5)
        self("scontrol", "update", f"jobid={job}", "starttime=now", expect=None)

    def drain(self):
        """Wait for the queue to empty."""

        def empty():
            jobs = [line.split() for line in self("squeue", "-h", "-o", "%A %r").splitlines()]
            for job, reason in jobs:
                if reason == "BeginTime":
                    self.release(job)
            time.sleep(0.2)
            return not jobs

        wait_until(empty, 90)


def snapshot(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


ODD = ["<script>alert(1)</script>", "$\\frac{$", "_x", "细胞", "Клетка", "=1+1", "a & b", "x" * 300, "two\nlines", None]
