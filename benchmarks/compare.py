"""Make the data, run bigtsne beside the installed peers, score every map, and print a table.

    python compare.py fashion-70000 warped-1000000 --python PEERS/bin/python [--peers h2pack opentsne] [-- RUN OPTIONS]

A peer's time is its fit on an array in memory. bigtsne's is the whole command, from a zarr array to the
stored map and picture. Each program first runs on a small input, so that its code is compiled.
"""

import argparse
import json
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

import bigtsne
import inputs
from bigtsne.outputs.picture import draw
from measure import measured, split_arguments, table
from score import Judge, worse

MODULES = {"h2pack": "tsne_h2pack", "manifolds-fft": "manifolds_rs", "opentsne": "openTSNE", "sklearn": "sklearn"}
SEEDS_BELOW = 5000  # rows; with fewer, one seed is noisy, so the scores are medians of five


def run_peer(python: str, peer: str, x: Path, out: Path, seed: int = 0) -> dict:
    begun = time.perf_counter()
    printed = subprocess.check_output([python, inputs.HERE / "peers.py", peer, x, out, str(seed)], text=True)
    return {**json.loads(printed.splitlines()[-1]), "process": time.perf_counter() - begun, "map": np.load(out)}


def run_ours(data: Path, out: Path, *flags: object) -> dict:
    shutil.rmtree(out, ignore_errors=True)
    real = measured(data, out, *flags, watch_disk=False)
    return {
        **real,
        "process": real["seconds"],
        "peak_gib": real["peak_bytes"] / 2**30,
        "map": bigtsne.open(out).embedding,
    }


def compare(name: str, python: str, peers: list[str], flags: list[str]) -> list[list[object]]:
    folder, path, label_file = inputs.SCRATCH / "maps", inputs.npy(name), inputs.labels(name)
    x, labels = np.load(path, mmap_mode="r"), np.load(label_file) if label_file else None
    if "cosine" in flags:  # Euclidean distance between unit rows gives the same P
        np.save(path := folder / "unit.npy", x := x / np.linalg.norm(x, axis=1, keepdims=True))
    seeds, own = range(5 if len(x) < SEEDS_BELOW else 1), [*inputs.label_flags(name), *flags]
    runs = {"bigtsne": [run_ours(inputs.as_zarr(name), folder / name, "--seed", seed, *own) for seed in seeds]}
    runs |= {
        peer: [run_peer(python, peer, path, folder / f"{name}-{peer}.npy", seed) for seed in seeds] for peer in peers
    }
    judge, results = Judge(x, labels), {}
    for program, some in runs.items():
        figures = [
            {**{key: one[key] for key in ("seconds", "process", "peak_gib")}, **judge(one["map"])} for one in some
        ]
        results[program] = {key: float(np.median([one[key] for one in figures])) for key in figures[0]}
        names, codes = np.unique(labels, return_inverse=True) if labels is not None else ([], None)
        (folder / f"{name}-{program}.png").write_bytes(draw(some[0]["map"], program, codes, list(map(str, names))))
    rows, ours = [], results["bigtsne"]
    for program, r in results.items():
        times = [
            f"{r['seconds']:.1f}",
            f"{r['seconds'] / ours['seconds']:.1f}",
            f"{r['process']:.1f}",
            f"{r['peak_gib']:.2f}",
        ]
        scores = [f"{r[key]:.3f}" if key in r else "" for key in ("kl", "recall", "torn", "global", "label")]
        verdict = (", ".join(worse(r, results["opentsne"])) or "passes") if r is ours and "opentsne" in results else ""
        rows.append([" ".join([name, *flags]) if r is ours else "", program, *times, *scores, verdict])
    return rows


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", default=["digits", "fashion-70000"])
    parser.add_argument("--python", default=sys.executable, help="of the environment that holds the peers")
    parser.add_argument("--peers", nargs="*", choices=MODULES, default=["h2pack", "manifolds-fft", "opentsne"])
    args, flags = split_arguments(parser)
    peers = [
        p
        for p in args.peers
        if not subprocess.run([args.python, "-c", f"import {MODULES[p]}"], capture_output=True).returncode
    ]
    (maps := inputs.SCRATCH / "maps").mkdir(parents=True, exist_ok=True)
    for warm_up in ("atlas-3000", "atlas-100000"):
        run_ours(inputs.as_zarr(warm_up), maps / "warm-up", *flags)
    for peer in peers:
        run_peer(args.python, peer, inputs.npy("atlas-3000"), maps / "warm-up.npy")
    header = [
        "Input",
        "Program",
        "Seconds",
        "Ratio",
        "Process",
        "GiB",
        "kl",
        "recall",
        "torn",
        "global",
        "label",
        "Bar",
    ]
    table(header, (row for name in args.names for row in compare(name, args.python, peers, flags)))
