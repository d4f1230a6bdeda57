"""Whole runs from each file format beside zarr's, and sparse PCA beside scanpy's.

python formats.py dense warped-1000000 [--formats parquet csv] [--ingest-only]
python formats.py sparse 200000
"""

import argparse
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

import bigtsne
import inputs
from measure import COMMAND, measured, table

OUT = inputs.SCRATCH / "formats-run"
SCANPY = """
import resource, sys, time, scanpy
adata = scanpy.read_h5ad(sys.argv[1])
begun = time.perf_counter()
scanpy.pp.pca(adata, n_comps=50)
print(f"{time.perf_counter() - begun:.1f} s, {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20:.2f} GiB")
"""


def _write(x: np.ndarray, path: Path) -> None:
    import pyarrow as pa
    import pyarrow.csv
    import pyarrow.parquet

    names = [f"c{i}" for i in range(x.shape[1])]
    if path.suffix == ".h5ad":
        import anndata

        anndata.AnnData(x).write_h5ad(path)
    elif path.suffix == ".fcs":
        from array import array

        import flowio

        with path.open("wb") as file:
            flowio.create_fcs(file, array("f", x.tobytes()), names)
    else:
        (pa.csv.write_csv if path.suffix == ".csv" else pa.parquet.write_table)(pa.table(list(x.T), names), path)


def saved(name: str, ending: str) -> Path:
    path = inputs.as_zarr(name) if ending == "zarr" else inputs.npy(name).with_suffix(f".{ending}")
    if not path.exists():
        _write(np.load(inputs.npy(name)), path)
    return path


def ingest_only(path: Path) -> dict:
    """The run is paused as soon as ingest is over."""
    with subprocess.Popen([*COMMAND, "run", path, "--out", OUT], stderr=subprocess.PIPE, text=True) as job:
        next(line for line in job.stderr if line.startswith("partition"))
        job.terminate()
        job.communicate()
    status = bigtsne.open(OUT).status
    return {**status, "seconds": status["stages"][0]["seconds"]}


def dense(name: str, endings: list[str], whole: bool) -> None:
    rows, paths = [], [saved(name, ending) for ending in ["zarr", *endings]]
    for path in paths:
        shutil.rmtree(OUT, ignore_errors=True)
        real = measured(path, OUT, watch_disk=False) if whole else ingest_only(path)
        rows.append([path.name, real["seconds"], f"{real['stages'][0]['peak_bytes'] / 2**30:.2f}"])
    table(
        ["Input", "Seconds", "Ratio", "Ingest GiB"], [[n, f"{s:.1f}", f"{s / rows[0][1]:.2f}", m] for n, s, m in rows]
    )


def sparse(rows: int) -> None:
    """20,000 columns at 5% density. Each of 30 kinds of row has its own weight for each column."""
    import anndata
    import scipy.sparse

    if not (path := inputs.SCRATCH / "data" / f"sparse-{rows}.h5ad").exists():
        rng = np.random.default_rng(0)
        columns = rng.integers(20, size=(rows, 1000), dtype=np.int32) + np.arange(0, 20_000, 20, dtype=np.int32)
        values = rng.lognormal(0, 1, (30, 20_000)).astype("f4")[rng.integers(30, size=(rows, 1)), columns]
        values *= rng.random(values.shape, "f4") + 0.5
        arrays = np.log1p(values).ravel(), columns.ravel(), np.arange(rows + 1) * 1000
        anndata.AnnData(scipy.sparse.csr_matrix(arrays, (rows, 20_000))).write_h5ad(path)
        del columns, values, arrays
        time.sleep(5)  # for the file to reach the disk
    real = measured(path, OUT, "--pca", 50, watch_disk=False)
    peak = real["peak_bytes"] / 2**30
    components = sum(stage["seconds"] for stage in real["stages"][:2])
    print(f"bigtsne: {components:.1f} s to stored components, {real['seconds']:.1f} s in all, {peak:.2f} GiB")
    print("scanpy:", subprocess.check_output([sys.executable, "-c", SCANPY, path], text=True))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("test", choices=["dense", "sparse"])
    parser.add_argument("name")
    parser.add_argument("--formats", nargs="+", default=["parquet", "h5ad", "fcs", "csv"])
    parser.add_argument("--ingest-only", action="store_true")
    args = parser.parse_args()
    shutil.rmtree(OUT, ignore_errors=True)
    if args.test == "dense":
        dense(args.name, args.formats, not args.ingest_only)
    else:
        sparse(int(args.name))
    shutil.rmtree(OUT)
