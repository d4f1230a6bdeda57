import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import zarr
from scipy.spatial import cKDTree
from scipy.spatial.distance import cdist

import bigtsne
from support import SURVIVAL, an_anndata, blobs, cli, fcs_bytes, save_anndata, snapshot, table_of

X, LABELS = blobs(900)
NAMES = list("abcdefghij")


def accuracy(run, y, old, new):
    return (old[cKDTree(run.embedding).query(y)[1]] == new).mean()


@pytest.fixture(scope="module")
def table_run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("table")
    frame = pd.DataFrame(X.astype(float), columns=NAMES).assign(name=[f"r{i}" for i in range(900)], kind=LABELS)
    frame[:600].to_csv(folder / "old.csv", index=False)
    return bigtsne.run(folder / "old.csv", folder / "run", id="name", labels="kind", standardize=True), frame[600:]


def test_a_place_does_not_depend_on_the_batch_or_the_cluster(tmp_path):
    x, labels = blobs(47_000, 12)
    x[42_000:42_100] = x[42_000:42_100].round()  # ties
    run = bigtsne.run(x[:42_000].round(1), tmp_path / "run", **SURVIVAL)
    before, new = snapshot(run.path), x[42_000:]
    y = run.project(new)
    assert accuracy(run, y, labels[:42_000], labels[42_000:]) > 0.995
    np.testing.assert_array_equal(run.project(new[::-1], threads=1)[::-1], y)
    np.testing.assert_array_equal(run.project(new[7:8]), y[7:8])
    np.testing.assert_array_equal(run.project(new, workers=2), y)
    np.testing.assert_array_equal(run.project(x[:5000].round(1)), run.embedding[:5000])
    assert snapshot(run.path) == before


@pytest.mark.parametrize(
    "options",
    [{"pca": 4, "standardize": True}, {"arcsinh": 5}, {"metric": "cosine"}, {"metric": "manhattan"}, {"dims": 3},
     {"dims": 1}, {"dims": 4, "theta": 0}, {"affinity": "uniform"}, {"exaggeration": 4, "dof": 0.7}],
    ids=str,
)  # fmt: skip
def test_new_rows_get_the_runs_preparation(tmp_path, options):
    x = X * np.geomspace(1, 1000 if "pca" in options else 1, 10, dtype="f4")
    run = bigtsne.run(x[:600], tmp_path / "run", **options)
    assert accuracy(run, run.project(x[600:]), LABELS[:600], LABELS[600:]) > 0.96


def test_sparse_and_dense_rows_land_alike(tmp_path):
    x = np.pad(np.maximum(X, 0), ((0, 0), (0, 400)))
    run = bigtsne.run(scipy.sparse.csr_array(x[:600]), tmp_path / "run")
    y = run.project(scipy.sparse.csr_array(x[600:]))
    assert accuracy(run, y, LABELS[:600], LABELS[600:]) > 0.96
    np.testing.assert_array_equal(run.project(x[600:]), y)


@pytest.mark.parametrize("kind", ["distances", "similarities"])
def test_a_supplied_matrix_has_a_column_for_each_old_row(tmp_path, kind):
    matrix = cdist(X, X[:600]) if kind == "distances" else np.exp(-cdist(X, X[:600]))
    run = bigtsne.run(matrix[:600], tmp_path / "run", kind=kind)
    assert accuracy(run, run.project(matrix[600:]), LABELS[:600], LABELS[600:]) > 0.96
    with pytest.raises(bigtsne.InputError, match="a column for each"):
        run.project(X[600:])


def test_columns_match_by_name_and_a_bare_array_by_place(tmp_path, table_run):
    run, new = table_run
    y = run.project(X[600:])
    new[["kind", *NAMES[::-1], "name"]].assign(extra=1.5).to_csv(tmp_path / "new.csv", index=False)
    cli("project", run.path, tmp_path / "new.csv", "--out", tmp_path / "out.csv")
    written = pd.read_csv(tmp_path / "out.csv")
    assert list(written) == ["id", "tsne1", "tsne2", "kind"] and written["id"].tolist() == new["name"].tolist()
    np.testing.assert_allclose(written[["tsne1", "tsne2"]], y, atol=1e-4)
    np.testing.assert_array_equal(run.project(new[NAMES]), y)
    with pytest.raises(bigtsne.InputError, match="no column 'c'"):
        run.project(new.drop(columns="c"))
    with pytest.raises(bigtsne.InputError, match="9 columns, and the run needs 10"):
        run.project(X[:, :9])


@pytest.mark.parametrize("suffix", [".npy", ".parquet", ".zarr", ".dat"])
def test_formats(tmp_path, table_run, suffix):
    run, new = table_run
    run.project(new, out := tmp_path / f"out{suffix}")
    read = {
        ".npy": np.load,
        ".parquet": lambda path: pd.read_parquet(path)[["tsne1", "tsne2"]],
        ".zarr": lambda path: zarr.open_array(path / "embedding")[:],
        ".dat": lambda path: np.fromfile(path, "<f8", 600, offset=8).reshape(-1, 2),
    }
    np.testing.assert_array_equal(read[suffix](out), run.project(new))
    with pytest.raises(bigtsne.InputError, match="--force"):
        run.project(new, out)


def test_fcs_copies_and_other_gains(tmp_path):
    for name, rows, more in (("old", X[:600], {}), ("new", X[600:], {}), ("loud", X[600:], {"$P2G": 4})):
        (tmp_path / f"{name}.fcs").write_bytes(fcs_bytes(rows, NAMES, more=more))
    run = bigtsne.run(tmp_path / "old.fcs", tmp_path / "run")
    run.project(tmp_path / "new.fcs", tmp_path / "copies")
    copied = table_of(tmp_path / "copies/new.fcs", columns="tSNE1,tSNE2")[0]
    np.testing.assert_array_equal(copied, run.project(X[600:]))
    with pytest.raises(bigtsne.InputError, match="gain"):
        run.project(tmp_path / "loud.fcs")


def test_an_inherited_key_id_and_labels_give_way_to_a_bare_array(tmp_path):
    path = save_anndata(adata := an_anndata(), tmp_path / "a.h5ad")
    run = bigtsne.run(path, tmp_path / "run", key="layers/dense", id="obs_names", labels="cell_type")
    np.save(tmp_path / "x.npy", adata.layers["dense"])
    zarr.save_array(tmp_path / "x.zarr", adata.layers["dense"])
    for data in (path, tmp_path / "x.npy", tmp_path / "x.zarr"):
        np.testing.assert_array_equal(run.project(data), run.embedding)
    del adata.layers["dense"]
    with pytest.raises(bigtsne.InputError, match="layers/dense"):
        run.project(adata)


def test_bad_rows_and_bad_places(tmp_path, table_run):
    run, x = table_run[0], X[600:].copy()
    x[5, 2] = np.nan
    with pytest.raises(bigtsne.InputError, match="row 5, column 2 is NaN"):
        run.project(x, tmp_path / "out.npy")
    assert not list(tmp_path.iterdir())
    assert np.flatnonzero(np.isnan(run.project(x, bad_rows="skip")).any(1)).tolist() == [5]
    assert np.isnan(run.project(x[5:6], bad_rows="skip")).all()
    assert np.isfinite(run.project(X[:9] * 1e30)).all()
    with pytest.raises(bigtsne.InputError, match="part of the run"):
        run.project(X, f"{run.path}/new.npy")


def test_memory_does_not_grow_with_the_new_rows(tmp_path):
    run, peaks = bigtsne.run(X[:200, :2], tmp_path / "run", perplexity=3), []
    for rows in (600_000, 1_800_000):
        np.save(tmp_path / "x.npy", np.resize(X[:, :2], (rows, 2)))
        tracemalloc.start()
        run.project(tmp_path / "x.npy", tmp_path / "y.npy", force=True, threads=1)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < peaks[0] + 4e6


def test_transform_survives_a_pickle():
    fitted = bigtsne.TSNE(random_state=0).fit(X[:600])
    y = fitted.transform(X[600:])
    assert (LABELS[cKDTree(fitted.embedding_).query(y)[1]] == LABELS[600:]).mean() > 0.98
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(fitted)).transform(X[600:]), y)


def test_sparse_distances_onto_a_map_of_dense_ones(tmp_path):
    matrix = cdist(X, X[:600])
    run, new = bigtsne.run(matrix[:600], tmp_path / "run", kind="distances"), matrix[600:]
    new = np.where(new <= np.sort(new)[:, [100]], new, 0)
    new[0] = 0
    y = run.project(scipy.sparse.csr_array(new))
    assert np.isnan(y[0]).all() and np.abs(y[1:] - run.project(matrix[601:])).max() < 0.01


def test_the_array_that_an_anndata_gave_by_default_is_inherited(tmp_path):
    adata = an_anndata()
    pca = adata.obsm.pop("X_pca")
    run = bigtsne.run(adata, tmp_path / "run")
    adata.obsm["X_pca"] = pca
    np.testing.assert_array_equal(run.project(save_anndata(adata, tmp_path / "a.h5ad")), run.embedding)


def test_given_columns_match_by_name_and_the_runs_input_is_safe(table_run):
    run, new = table_run
    np.testing.assert_array_equal(run.project(new, columns=NAMES[::-1]), run.project(new))
    with pytest.raises(bigtsne.InputError, match="of its input"):
        run.project(new, run.status["inputs"][0], force=True)
