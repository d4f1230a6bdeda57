"""Single parts of a run, some beside a peer's.

python parts.py step warped-1000000 --python PEERS/bin/python     a classic step beside openTSNE's
python parts.py neighbors warped-1000000                          the search beside pynndescent's
python parts.py serial warped-1000000                             the optimiser's serial share
python parts.py checkpoint warped-1000000                         the cost of a checkpoint
python parts.py estimator fashion-500 --python PEERS/bin/python   TSNE, process against process
python parts.py workers warped-1000000                            one-thread workers beside threads
python parts.py compile warped-1000000                            a cold start beside a warm one
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

import bigtsne
import inputs
from bigtsne.descent.edges import Edges, StoredGraph
from bigtsne.descent.loop import Descent, fresh_state
from bigtsne.descent.start import settle
from bigtsne.kernels.team import Team
from bigtsne.settings import Settings
from bigtsne.stages.affinities import load_graph
from bigtsne.store.checkpoints import Checkpoints
from bigtsne.store.parts import Part
from measure import measured, timed

CORES, OUT = len(os.sched_getaffinity(0)), inputs.SCRATCH / "parts-run"

# One gradient on our P and map. Its sign and scale are undone so that only the repulsion is left.
OPENTSNE_STEP = """
import sys, time, numpy as np, scipy.sparse
from openTSNE import tsne
d = np.load(sys.argv[1]); y = d["y"].astype(float); n = len(y)
arrays = d["weights"].view("f2") / np.float64(256 * n), d["columns"].astype("i4"), d["offsets"].astype("i4")
p = scipy.sparse.csr_matrix(arrays, (n, n))
grid = dict(n_interpolation_points=3, min_num_intervals=50, ints_in_interval=1)
how = dict(dof=1, n_jobs=int(sys.argv[2]))
optimizer = tsne.gradient_descent()
begun = time.perf_counter()
optimizer(y.copy(), p, 5, tsne.kl_divergence_fft, learning_rate=1.0, momentum=0.8, max_step_norm=5, **grid, **how)
print((time.perf_counter() - begun) / 5)
np.save(sys.argv[1] + ".npy", -tsne.kl_divergence_fft(y, scipy.sparse.csr_matrix((n, n)), fft_params=grid, **how)[1])
"""
FIT = "import sys, numpy; from {} import TSNE; TSNE(n_jobs={}, random_state=0).fit(numpy.load(sys.argv[1]))"


def seconds_of(work: Callable[[], object]) -> float:
    return timed(work)[0]


def fresh_run(name: str, *flags: object) -> dict:
    shutil.rmtree(OUT, ignore_errors=True)
    return measured(inputs.as_zarr(name), OUT, *flags, watch_disk=False)


@contextmanager
def a_descent(name: str, threads: int, settings: Settings) -> Iterator[tuple[Descent, Edges, Team]]:
    """From a PCA start, on the P of a finished run."""
    fresh_run(name, "--iterations", 1)
    run = bigtsne.open(OUT)

    def parts(step: str) -> list[Part]:
        folder = run.status["work"][step]
        return [Part(run.objects, f"{folder}/{i}") for i in range(len(run.objects.children(folder)) - 1)]

    graph, axes = parts("graph"), parts("regions")[0].array("axes")[:, : settings.dims].astype("f4")
    masses, points = (
        [part.array("mass") for part in graph],
        np.concatenate([p.array("rows") @ axes for p in parts("rows")]),
    )
    stored = StoredGraph(
        lambda i: load_graph(graph[i]),
        [0, *np.cumsum(list(map(len, masses))).tolist()],
        [p.record()["edges"] for p in graph],
    )
    with Team(threads) as team:
        edges, state = Edges(stored, 0, 1 << 40, team), fresh_state(settle(points, np.random.default_rng(0)))
        yield Descent(state, 0, np.concatenate(masses), edges, settings, team), edges, team


def step(name: str, python: str) -> None:
    with a_descent(name, CORES, Settings(schedule="classic")) as (descent, edges, _):
        ours = np.mean([seconds_of(descent.advance) for _ in descent.moves][-20:])
        rows = edges.stored.starts[-1]
        y, (offsets, columns, weights) = descent.state.y[:, :rows].T.copy(), edges._resident
        force = -descent._forces.gradient(0, descent.moves[-1].theta)[:, :rows].T / rows
    np.savez(
        path := OUT / "step.npz", y=y, offsets=offsets, columns=columns[: offsets[-1]], weights=weights[: offsets[-1]]
    )
    theirs = float(subprocess.check_output([python, "-c", OPENTSNE_STEP, path, str(CORES)]))
    some, exact = np.arange(0, rows, rows // 500), []
    for i in some:
        gaps = y[i].astype(float) - y
        exact.append((1 + np.einsum("ij,ij->i", gaps, gaps)) ** -2 @ gaps)

    def error(found: np.ndarray) -> float:
        """After the best common factor, since the exact normaliser is out of reach."""
        found = found[some].astype(float)
        return np.linalg.norm(found * (found * exact).sum() / (found**2).sum() - exact) / np.linalg.norm(exact)

    print(f"bigtsne {1e3 * ours:.0f} ms, force error {error(force):.2%}", end="; ")
    print(f"openTSNE {1e3 * theirs:.0f} ms, {error(np.load(f'{path}.npy')):.2%}; ratio {theirs / ours:.1f}")


def neighbors(name: str, _: str) -> None:
    from pynndescent import NNDescent

    real, x = fresh_run(name, "--iterations", 1), np.load(inputs.npy(name))
    ours = sum(stage["seconds"] for stage in real["stages"][1:3])
    NNDescent(x[:20_000], n_neighbors=91)
    theirs = seconds_of(lambda: NNDescent(x, n_neighbors=91).neighbor_graph)
    print(f"partition and neighbors {ours:.1f} s, recall {real['quality']['graph_recall']:.3f}", end="; ")
    print(f"pynndescent {theirs:.1f} s; ratio {theirs / ours:.1f}")


def serial(name: str, _: str) -> None:
    """On one thread: the share of the descent spent outside calls that a team divides."""
    for dims in (2, 3):
        with a_descent(name, 1, Settings(dims=dims)) as (descent, _, team):
            shared, each = [], team.each

            def watched(*args, shared=shared, each=each):
                begun = time.perf_counter()
                results = each(*args)
                shared.append(time.perf_counter() - begun)
                return results

            team.each = watched
            whole = sum(seconds_of(descent.advance) for _ in descent.moves)
            print(f"{dims}-D: {whole:.1f} s on one thread, serial share {1 - sum(shared) / whole:.1%}")


def checkpoint(name: str, _: str) -> None:
    with a_descent(name, CORES, Settings()) as (descent, _, _):
        store = Checkpoints(bigtsne.open(OUT).objects, "checkpoints")
        seconds = np.mean([seconds_of(lambda i=i: store.save(i, **descent.state._asdict())) for i in range(10)])
    print(f"one checkpoint {1e3 * seconds:.0f} ms: {seconds / 60:.2%} of the default interval")


def estimator(name: str, python: str) -> None:
    for module, interpreter in {"bigtsne": sys.executable, "sklearn.manifold": python, "openTSNE": python}.items():
        command = [interpreter, "-c", FIT.format(module, CORES), inputs.npy(name)]
        print(
            module,
            f"{min(seconds_of(lambda c=command: subprocess.run(c, check=True)) for _ in range(2)):.1f} s",
            end="; ",
        )
    print(f"the command {min(fresh_run(name)['seconds'] for _ in range(2)):.1f} s")


def workers(name: str, _: str) -> None:
    runs = (fresh_run(name, "--iterations", 1, *flags) for flags in ((), ("--workers", CORES)))
    threads, processes = (sum(stage["seconds"] for stage in run["stages"][:4]) for run in runs)
    print(f"before the optimiser: threads {threads:.1f} s, workers {processes:.1f} s; ratio {processes / threads:.2f}")


def cold(name: str, _: str) -> None:
    with tempfile.TemporaryDirectory() as cache:
        os.environ["NUMBA_CACHE_DIR"] = cache
        first, second = (fresh_run(name)["seconds"] for _ in range(2))
        print(f"cold {first:.1f} s, warm {second:.1f} s; {len(list(Path(cache).rglob('*.nbc')))} kernels")


if __name__ == "__main__":
    tests = {test.__name__: test for test in (step, neighbors, serial, checkpoint, estimator, workers)} | {
        "compile": cold
    }
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("test", choices=tests)
    parser.add_argument("names", nargs="+")
    parser.add_argument("--python", default=sys.executable, help="of the environment that holds the peers")
    args = parser.parse_args()
    for name in args.names:
        print(name, end=": ", flush=True)
        tests[args.test](name, args.python)
    shutil.rmtree(OUT, ignore_errors=True)
