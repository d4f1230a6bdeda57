import csv
import os
import struct
import warnings

import anndata
import numpy as np
import pandas as pd
import pytest
import zarr

import bigtsne
from support import an_anndata, blobs, cli, save_anndata

WORDS = ["=1+1", "@cmd", "-2+3", "-1", "<script>", 'a,"b"\nc', "细胞", None]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    frame = pd.DataFrame(blobs(70_000, 3)[0], [f"{i:05}" for i in range(70_000)]).assign(
        **{"=a/b": WORDS * 8750, "tsne1": 0.5}
    )
    frame.iloc[2, 0] = np.nan
    options = {"labels": ["=a/b", "tsne1"], "bad_rows": "skip", "iterations": 3, "perplexity": 2}
    return bigtsne.run(frame, tmp_path_factory.mktemp("export") / "run", **options)


def test_csv_keeps_text_as_text(tmp_path, run):
    run.export(tmp_path / "map.csv")
    with open(tmp_path / "map.csv", encoding="utf-8", newline="") as file:
        header, *rows = csv.reader(file)
    assert header == ["id", "tsne1", "tsne2", "'=a/b", "tsne1_"]
    assert [row[3] for row in rows[:8]] == ["'=1+1", "'@cmd", "'-2+3", "-1", *WORDS[4:7], ""]
    assert [row[0] for row in rows] == run.ids.tolist()
    np.testing.assert_array_equal(np.array([[cell or "nan" for cell in row[1:3]] for row in rows], "f4"), run.embedding)


def test_parquet(tmp_path, run):
    run.export(tmp_path / "map.parquet")
    table = pd.read_parquet(tmp_path / "map.parquet")
    np.testing.assert_array_equal(table[["tsne1", "tsne2"]], run.embedding)
    assert (
        table["id"].tolist() == run.ids.tolist()
        and table["=a/b"][:7].tolist() == WORDS[:7]
        and pd.isna(table["=a/b"][7])
    )


def test_zarr_replaces_only_its_own_folders(tmp_path, run):
    for force in (False, True):
        run.export(tmp_path / "map.zarr", force)
    group = zarr.open_group(tmp_path / "map.zarr", mode="r")
    np.testing.assert_array_equal(group["embedding"][:], run.embedding)
    assert group["ids"][:].tolist() == run.ids.tolist() and group["labels/%3Da%2Fb"][:7].tolist() == WORDS[:7]
    zarr.save_array(tmp_path / "mine.zarr", np.ones(3))
    for path in (tmp_path / "mine.zarr", f"{run.path}/x.zarr"):
        with pytest.raises(bigtsne.InputError, match="did not export|part of the run"):
            run.export(path, force=True)
    assert sorted(os.listdir(tmp_path)) == ["map.zarr", "mine.zarr"]


def test_bhtsnes_result_format(tmp_path, run):
    run.export(tmp_path / "result.dat")
    data = (tmp_path / "result.dat").read_bytes()
    assert struct.unpack("<ii", data[:8]) == (70_000, 2) and len(data) == 8 + 70_000 * 28
    np.testing.assert_array_equal(np.frombuffer(data, "<f8", 140_000, 8).reshape(-1, 2), run.embedding)


def test_the_input_is_never_replaced(tmp_path, small):
    with pytest.raises(bigtsne.InputError, match="its input"):
        bigtsne.run(small, tmp_path / "run", iterations=1).export(small, force=True)


def read(path):
    with warnings.catch_warnings(action="ignore"):
        return anndata.read_zarr(path) if path.suffix == ".zarr" else anndata.read_h5ad(path)


@pytest.fixture(params=["x.h5ad", "x.zarr"])
def mapped(request, tmp_path):
    (adata := an_anndata()).obsm["X_tsne"] = np.ones((300, 2))
    path = save_anndata(adata, tmp_path / request.param)
    return adata, path, bigtsne.run(path, tmp_path / "run", iterations=20)


def test_into_matches_rows_by_id_and_keeps_the_old_map(tmp_path, mapped):
    adata, path, run = mapped
    assert "X_tsne_previous" in cli("export", run.path, "--into", path).stderr
    after = read(path)
    np.testing.assert_array_equal(after.obsm["X_tsne"], run.embedding)
    assert (after.obsm["X_tsne_previous"] == 1).all() and (after.X != adata.X).nnz == 0
    assert after.obs["depth"].tolist() == adata.obs["depth"].tolist()
    run.export_into(turned := save_anndata(adata[::-1].copy(), tmp_path / f"turned{path.suffix}"))
    np.testing.assert_array_equal(read(turned).obsm["X_tsne"], run.embedding[::-1])


def test_into_refuses_other_rows(tmp_path, mapped):
    adata, path, run = mapped
    renamed, repeated = adata.copy(), adata[[0, *range(299)]].copy()
    renamed.obs_names = pd.Index([f"other-{i}" for i in range(300)], dtype=object)
    for name, other, message in (
        ("a", adata[:299].copy(), "299 rows"),
        ("b", renamed, "'other-0'"),
        ("c", repeated, "repeated"),
    ):
        with pytest.raises(bigtsne.InputError, match=message):
            run.export_into(save_anndata(other, tmp_path / f"{name}{path.suffix}"))
    bigtsne.run(adata.obsm["X_pca"], tmp_path / "bare", iterations=1).export_into(path)
    with pytest.raises(bigtsne.InputError, match="no ids"):
        bigtsne.run(adata.obsm["X_pca"][::-1], tmp_path / "wrong", iterations=1).export_into(path)


def test_a_kill_at_any_step_leaves_the_file_whole(mapped, monkeypatch):
    """The file is looked at before each call that changes the file system, as a kill there would leave it."""
    adata, path, run = mapped
    looks, busy = [], []

    def watched(real):
        def call(*args, **more):
            if not busy and os.fspath(args[0]).startswith(str(path.parent)):
                busy.append(True)
                now = read(path)
                assert (now.X != adata.X).nnz == 0 and any((array == 1).all() for array in now.obsm.values())
                looks.append(busy.pop())
            return real(*args, **more)

        return call

    for name in ("rename", "replace", "unlink"):
        monkeypatch.setattr(os, name, watched(getattr(os, name)))
    run.export_into(path)
    assert looks
