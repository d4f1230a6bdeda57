"""The benchmark inputs, made on first use in the scratch folder: NAME.npy, NAME.zarr and NAME-labels.npy."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import zarr

HERE = Path(__file__).parent
SCRATCH = Path(os.environ.get("BIGTSNE_SCRATCH", HERE / "scratch"))


def _make(name: str, stem: Path) -> None:
    kind, _, rows = name.partition("-")
    if kind in ("fashion", "warped", "atlas") and rows:
        subprocess.run(
            [sys.executable, HERE / "datasets.py", kind, stem.parent, "--rows", rows], check=True, capture_output=True
        )
        return
    if kind == "wide":  # the atlas, spread over 784 columns
        x, spread = np.load(npy(f"atlas-{rows}")), np.random.default_rng(0).standard_normal((50, 784), np.float32)
        out = np.lib.format.open_memmap(f"{stem}.npy", "w+", np.float32, (len(x), 784))
        np.matmul(x, spread, out=out)
        return
    if name == "raw":
        from datasets import read_fashion

        x, labels = read_fashion()
    elif name == "digits":
        from sklearn.datasets import load_digits

        x, labels = load_digits(return_X_y=True)
    else:
        raise SystemExit(
            f"no input {name}: use digits, raw, fashion-N, warped-N, atlas-N, wide-N, or put {stem}.npy in place"
        )
    np.save(f"{stem}.npy", x.astype(np.float32))
    np.save(f"{stem}-labels.npy", labels)


def npy(name: str) -> Path:
    stem = SCRATCH / "data" / name
    stem.parent.mkdir(parents=True, exist_ok=True)
    if not Path(f"{stem}.npy").exists():
        _make(name, stem)
    return Path(f"{stem}.npy")


def as_zarr(name: str) -> Path:
    """With zarr's default compression, in chunks of whole rows."""
    path = npy(name).with_suffix(".zarr")
    if not path.exists():
        x, partial = np.load(npy(name), mmap_mode="r"), path.with_suffix(".partial")
        height = min(len(x), max((1 << 21) // x.shape[1] // 1000 * 1000, 1))
        array = zarr.create_array(partial, shape=x.shape, dtype=x.dtype, chunks=(height, x.shape[1]), overwrite=True)
        for at in range(0, len(x), 8 * height):
            array[at : at + 8 * height] = x[at : at + 8 * height]
        partial.rename(path)
    return path


def labels(name: str) -> Path | None:
    path = npy(name).with_name(f"{name}-labels.npy")
    return path if path.exists() else None


def label_flags(name: str) -> list[object]:
    return ["--labels", path] if (path := labels(name)) else []


def arrays(name: str) -> tuple[np.ndarray, np.ndarray]:
    """(rows, labels)"""
    return np.load(npy(name), mmap_mode="r"), np.load(labels(name))


def blank(name: str) -> Path:
    """A place in the scratch folder with nothing in it."""
    shutil.rmtree(path := SCRATCH / "maps" / name, ignore_errors=True)
    path.parent.mkdir(parents=True, exist_ok=True)
    return path
