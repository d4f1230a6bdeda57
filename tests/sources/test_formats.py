"""The same numbers give the same bytes in every format, and a damaged file is named."""

import gzip
import struct
import sys

import h5py
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import scipy.io
import scipy.sparse
import zarr

import bigtsne
from support import an_anndata, blobs, cli, column_of, fcs_bytes, save_anndata, table_of

X, LABELS = blobs(9000, 6)
NAMES = list("abcdef")
FRAME = pd.DataFrame(X, columns=NAMES)
QUICK = {"iterations": 10, "perplexity": 3}


def hdf5(path, header=b"", **arrays):
    with h5py.File(path, "w", userblock_size=512 if header else None) as file:
        for name, array in arrays.items():
            file.create_dataset(name, data=array, compression="gzip")
    with open(path, "r+b") as file:
        file.write(header)


def anndata_of(matrix):
    import anndata

    return anndata.AnnData(matrix)


def in_pieces(folder):
    folder.mkdir()
    FRAME[:5000].to_parquet(folder / "1.parquet", row_group_size=700, index=False)
    FRAME[:0].to_parquet(folder / "2.parquet", index=False)
    FRAME[5000:][NAMES[::-1]].to_parquet(folder / "3.parquet", index=False)
    (folder / "_SUCCESS").touch()


DENSE = {
    "x.npz": lambda p: np.savez_compressed(p, x=X, labels=LABELS),
    "fortran.npz": lambda p: np.savez(p, np.asfortranarray(X)),
    "x.h5": lambda p: hdf5(p, **{"group/x": X, "labels": LABELS}),
    "x.mat": lambda p: scipy.io.savemat(p, {"X": X, "Y": LABELS[:, None]}),
    "v73.mat": lambda p: hdf5(p, b"MATLAB 7.3".ljust(124) + b"\x00\x02IM", X=X.T),
    "x.h5ad": lambda p: save_anndata(anndata_of(X), p),
    "x.zarr": lambda p: save_anndata(anndata_of(X), p),
    "x.parquet": lambda p: FRAME.set_axis(np.arange(9000) * 2 + 0.5).assign(text="word").to_parquet(p),
    "vectors.parquet": lambda p: pq.write_table(pa.table({"n": LABELS, "v": list(X)}), p, row_group_size=2000),
    "pieces": in_pieces,
    "x.csv": lambda p: FRAME.astype(float).to_csv(p),
    "x.TSV.gz": lambda p: p.write_bytes(gzip.compress(FRAME.astype(float).to_csv(sep="\t", index=False).encode())),
    "x.fcs": lambda p: p.write_bytes(fcs_bytes(np.c_[X, LABELS].astype("f4"), [*NAMES, "Time"])),
    "data.dat": lambda p: p.write_bytes(struct.pack("<iiddii", *X.shape, 0.5, 30, 2, 1000) + X.astype("f8").tobytes()),
}


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("formats")
    for name, write in DENSE.items():
        write(folder / name)
    return folder


@pytest.fixture(scope="module")
def expected():
    return bigtsne.TSNE(max_iter=10, perplexity=3, random_state=0).fit_transform(X)


@pytest.fixture(scope="module")
def client():
    from distributed import Client, LocalCluster

    place = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 50}
    with LocalCluster(1, 2, **place) as cluster, Client(cluster, set_as_default=False) as client:
        yield client


@pytest.mark.parametrize("name", DENSE)
def test_every_dense_format_here_and_on_workers(tmp_path, files, expected, client, name):
    for out, where in (("here", None), ("there", client)):
        np.testing.assert_array_equal(
            bigtsne.run(files / name, tmp_path / out, client=where, **QUICK).embedding, expected
        )


@pytest.mark.parametrize("pca", [None, 5])
def test_every_sparse_format(tmp_path, client, pca):
    matrix = scipy.sparse.csr_matrix(scipy.sparse.random_array((1500, 2100), density=0.02, rng=0, dtype="f4"))
    for form in ("csr", "csc", "coo"):
        scipy.sparse.save_npz(tmp_path / f"{form}.npz", matrix.asformat(form))
    scipy.io.savemat(tmp_path / "x.mat", {"X": matrix.astype(float)})
    for name in ("csr.h5ad", "csc.h5ad", "csr.zarr"):
        save_anndata(anndata_of(matrix.asformat(name[:3])), tmp_path / name)
    inputs, expected = sorted(tmp_path.iterdir()), bigtsne.run(matrix, tmp_path / "run", pca=pca, **QUICK).embedding
    for number, path in enumerate(inputs):
        run = bigtsne.run(path, tmp_path / f"run{number}", pca=pca, client=client if number % 2 else None, **QUICK)
        np.testing.assert_array_equal(run.embedding, expected, path.name)


@pytest.mark.parametrize("name", [name for name in DENSE if name not in ("x.zarr", "pieces")])
def test_a_cut_off_file_is_named(tmp_path, files, name):
    data = (files / name).read_bytes()
    (tmp_path / name).write_bytes(data[: data.rindex(b",", 0, len(data) // 2) if name == "x.csv" else len(data) // 2])
    with pytest.raises(bigtsne.InputError, match=name):
        bigtsne.run(tmp_path / name, tmp_path / "run", **QUICK)


@pytest.mark.parametrize(
    ("name", "known"), [("x.npz", "x"), ("x.h5", "group/x"), ("x.mat", "X"), ("x.h5ad", "X"), ("vectors.parquet", "v")]
)
def test_an_unknown_key_gets_the_list(files, name, known):
    with pytest.raises(bigtsne.InputError, match=f"'nope'.* are: .*{known}"):
        table_of(files / name, key="nope")


@pytest.mark.parametrize(
    ("name", "label"), [("x.npz", "labels"), ("x.h5", "labels"), ("x.mat", "Y"), ("vectors.parquet", "n")]
)
def test_labels_beside_the_array(files, name, label):
    assert column_of(table_of(files / name)[1], label) == LABELS.tolist()


def test_a_pattern_and_several_inputs(tmp_path, files):
    rows, source = table_of(files / "pieces" / "*.parquet")
    np.testing.assert_array_equal(rows, X)
    assert column_of(source, "file") == ["1.parquet"] * 5000 + ["3.parquet"] * 4000
    np.testing.assert_array_equal(
        table_of([files / "x.csv", files / "x.parquet"], columns="e,b")[0], np.r_[X, X][:, [4, 1]]
    )
    FRAME.rename(columns={"c": "z"}).to_parquet(tmp_path / "odd.parquet")
    with pytest.raises(bigtsne.InputError, match="odd.parquet lacks c and also has z"):
        table_of([files / "x.csv", tmp_path / "odd.parquet"])
    FRAME.assign(b=np.where(np.arange(9000) == 12, np.nan, X[:, 1])).to_parquet(tmp_path / "nan.parquet")
    with pytest.raises(bigtsne.InputError, match='nan.parquet: row 12, column "b" is NaN'):
        bigtsne.run([files / "x.csv", tmp_path / "nan.parquet"], tmp_path / "run")


def test_ids_and_labels_are_never_features_and_the_columns_are_printed(tmp_path):
    FRAME[:300].assign(number=np.arange(300) + 7, kind=LABELS[:300]).to_parquet(tmp_path / "x.parquet")
    said = cli("run", tmp_path / "x.parquet", "--out", tmp_path / "run", "--id", "number", "--labels", "KIND").stderr
    assert "using: a, b, c, d, e, f\nleaving out: number, kind" in said
    run = bigtsne.open(tmp_path / "run")
    assert (run.ids[:2].tolist(), run.labels["KIND"].tolist()) == ([7, 8], LABELS[:300].tolist())
    assert (
        "a, b, c"
        in cli("run", tmp_path / "x.parquet", "--out", tmp_path / "other", "--labels", "nope", expect=2).stderr
    )


def test_ragged_vectors(tmp_path):
    pq.write_table(pa.table({"v": [[1.0, 2.0], None, [1.0]]}), tmp_path / "x.parquet")
    with pytest.raises(bigtsne.InputError, match='row 2 of "v" has 1 values, not 2'):
        table_of(tmp_path / "x.parquet")


def test_bhtsnes_header_gives_defaults(tmp_path):
    header = struct.pack("<iiddii", 200, 6, 0.3, 12, 3, 40)
    (tmp_path / "data.dat").write_bytes(header + X[:200].astype("f8").tobytes() + struct.pack("<i", 5))
    settings = bigtsne.run(tmp_path / "data.dat", tmp_path / "run", dims=2).settings
    assert [settings[name] for name in ("theta", "perplexity", "dims", "iterations", "seed")] == [0.3, 12, 2, 40, 5]


@pytest.mark.parametrize("name", ["x.h5ad", "x.zarr", "memory"])
def test_anndata(tmp_path, name):
    adata = an_anndata()
    data = adata if name == "memory" else save_anndata(adata, tmp_path / name)
    rows, source = table_of(data)
    np.testing.assert_array_equal(rows, adata.obsm["X_pca"])
    assert source.name.endswith("obsm/X_pca")
    assert column_of(source, source.ids) == list(adata.obs_names)
    assert column_of(source, "cell_type") == [None, *adata.obs["cell_type"][1:]]
    assert pd.isna(column_of(source, "flag")[0])
    for key, matrix in (
        ("X", adata.X.toarray()),
        ("layers/by_column", adata.X.toarray()),
        ("dense", adata.layers["dense"]),
    ):
        np.testing.assert_array_equal(table_of(data, key=key, columns="gene-3,gene-1")[0], matrix[:, [3, 1]])


def old_h5ad(path, x):
    """As AnnData before 0.7 wrote it: record arrays, and categories in uns."""
    obs = np.array([(f"c{i}", i % 2) for i in range(len(x))], [("index", "S8"), ("kind", "i1")])
    with h5py.File(path, "w") as file:
        file["obs"], file["var"] = obs, np.array([(f"g{i}",) for i in range(x.shape[1])], [("index", "S8")])
        file["obsm"], file["uns/kind_categories"] = (
            np.array([(row[:3],) for row in x], [("X_pca", "f4", 3)]),
            [b"T", b"B"],
        )
        matrix = scipy.sparse.csr_matrix(x)
        file.create_group("X").attrs.update(h5sparse_format="csr", h5sparse_shape=x.shape)
        file["X/data"], file["X/indices"], file["X/indptr"] = matrix.data, matrix.indices, matrix.indptr


def test_anndata_before_0_7_is_read_and_written(tmp_path):
    import anndata

    old_h5ad(path := tmp_path / "old.h5ad", X[:200])
    np.testing.assert_array_equal(table_of(path, key="X")[0], X[:200])
    run = bigtsne.run(path, tmp_path / "run", labels="kind")
    assert (run.status["columns"], run.ids[1], run.labels["kind"][:2].tolist()) == (3, "c1", ["T", "B"])
    assert [run.export_into(path), run.export_into(path)] == [None, "X_tsne_previous"]
    with pytest.warns(Warning):
        obsm = anndata.read_h5ad(path).obsm
    np.testing.assert_array_equal(obsm["X_tsne"], run.embedding)
    np.testing.assert_array_equal(obsm["X_pca"], X[:200, :3])


@pytest.mark.parametrize(
    ("array", "at", "value", "row"), [("indptr", 8, 0, 7), ("indptr", 300, 10**6, 299), ("indices", 0, 99, 0)]
)
def test_a_damaged_sparse_matrix_names_the_first_bad_row(tmp_path, array, at, value, row):
    with h5py.File(path := save_anndata(an_anndata(), tmp_path / "x.h5ad"), "r+") as file:
        file[f"X/{array}"][at] = value
    with pytest.raises(bigtsne.InputError, match=f"x.h5ad/X is damaged: row {row} "):
        table_of(path, key="X")


def test_a_half_copied_sparse_store(tmp_path):
    save_anndata(an_anndata(), path := tmp_path / "x.zarr")
    data = zarr.open_array(path / "X/data")
    (path / "X/data" / data.metadata.encode_chunk_key((0,))).unlink()
    with pytest.raises(bigtsne.InputError, match="no stored chunk"):
        table_of(path, key="X")


@pytest.mark.parametrize(
    ("name", "module", "extra"), [("x.h5", "h5py", "hdf5"), ("x.fcs", "flowio", "fcs"), ("x.csv", "pyarrow", "tables")]
)
def test_a_missing_extra_gets_the_install_command(files, monkeypatch, name, module, extra):
    monkeypatch.setitem(sys.modules, module, None)
    for reader in ("fcs", "delimited"):
        monkeypatch.delitem(sys.modules, f"bigtsne.sources.{reader}", raising=False)
    with pytest.raises(bigtsne.InputError, match=rf'pip install "\.\[{extra}\]"'):
        table_of(files / name)
