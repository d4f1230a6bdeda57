import dask.array
import numpy as np
import pandas as pd
import pytest
import zarr

import bigtsne
from bigtsne.settings import Settings
from bigtsne.sources import open_source
from bigtsne.sources.labels import gather_labels
from support import blobs

X = blobs(9000, 6)[0]
QUICK = {"iterations": 10, "perplexity": 3}


@pytest.fixture(scope="module")
def expected():
    return bigtsne.TSNE(max_iter=10, perplexity=3, random_state=0).fit_transform(X)


@pytest.mark.parametrize(
    "form",
    [
        {"zarr_format": 2, "chunks": (777, 4), "order": "F"},
        {"chunks": (9000, 1)},
        {"chunks": (100, 3), "shards": (3000, 6)},
        {"chunks": (20_000, 6), "name": "obsm/X_pca"},
    ],
    ids=str,
)
def test_any_zarr_gives_the_same_bytes(tmp_path, expected, form):
    zarr.create_array(tmp_path / "in.zarr", data=X, **form)
    run = bigtsne.run(tmp_path / "in.zarr", tmp_path / "run", key=form.get("name"), **QUICK)
    np.testing.assert_array_equal(run.embedding, expected)


@pytest.mark.parametrize(
    "wrap", [pd.DataFrame, zarr.array, lambda x: dask.array.from_array(x, (1234, 4)), np.ndarray.tolist]
)
def test_arrays_in_memory_give_the_same_bytes(tmp_path, expected, wrap):
    np.testing.assert_array_equal(bigtsne.run(wrap(X), tmp_path / "run", **QUICK).embedding, expected)
    np.testing.assert_array_equal(
        bigtsne.TSNE(max_iter=10, perplexity=3, random_state=0).fit_transform(wrap(X)), expected
    )


def test_columns_by_number_range_and_name():
    def chosen(data, columns):
        return open_source(data, Settings(columns=columns)).slice(0, 5)

    np.testing.assert_array_equal(chosen(X, "4,0-2"), X[:5, [4, 0, 1, 2]])
    frame = pd.DataFrame(X, columns=list("abcdeb")).assign(text="word")
    np.testing.assert_array_equal(chosen(frame, ["C", "b", "b.1"]), X[:5, [2, 1, 5]])
    np.testing.assert_array_equal(chosen(frame, None), X[:5])
    with pytest.raises(bigtsne.InputError, match="its columns are a, b, c"):
        chosen(frame, "z")
    with pytest.raises(bigtsne.InputError, match='"a" is not numeric'):
        chosen(frame.assign(a=["oops", *X[1:, 0]]), None)
    with pytest.raises(bigtsne.InputError, match="numbered 0 to 5"):
        chosen(X, "3-6")


@pytest.mark.parametrize("key", [None, "group/array"])
def test_a_store_without_metadata_at_its_top(tmp_path, key):
    zarr.create_array(tmp_path / "in.zarr", name="group/array", data=X)
    (tmp_path / "in.zarr/zarr.json").unlink()
    np.testing.assert_array_equal(open_source(tmp_path / "in.zarr", Settings(key=key)).slice(0, 9), X[:9])


def test_an_unknown_key_gets_the_list(tmp_path):
    zarr.save_group(tmp_path / "in.zarr", a=X, b=X)
    for key in (None, "c"):
        with pytest.raises(bigtsne.InputError, match="a, b"):
            open_source(tmp_path / "in.zarr", Settings(key=key))


@pytest.mark.parametrize("form", [{"zarr_format": 2}, {}, {"shards": (200, 6)}], ids=str)
def test_rows_with_no_stored_chunk(tmp_path, form):
    x = X[:600].copy()
    x[200:400], x[:200, :3] = 0, 0
    zarr.create_array(tmp_path / "in.zarr", data=x, chunks=(200, 3), **form)
    with pytest.raises(bigtsne.InputError, match=r"rows 200 to 399 .* --missing-chunks fill"):
        bigtsne.run(tmp_path / "in.zarr", tmp_path / "run")
    assert bigtsne.run(tmp_path / "in.zarr", tmp_path / "run", missing_chunks="fill", **QUICK).state == "done"


def test_stored_rows_of_zeros_are_data(tmp_path):
    zarr.create_array(tmp_path / "in.zarr", data=X * 0, chunks=(200, 3), config={"write_empty_chunks": True})
    assert not open_source(tmp_path / "in.zarr", Settings()).slice(0, 400).any()


def test_damaged_files_are_named(tmp_path):
    np.save(tmp_path / "short.npy", X)
    (tmp_path / "short.npy").write_bytes((tmp_path / "short.npy").read_bytes()[:-9])
    (tmp_path / "text.npy").write_text("these are not the bytes of an array")
    np.save(tmp_path / "objects.npy", X.astype(object))
    np.save(tmp_path / "cube.npy", X.reshape(-1, 2, 3))
    zarr.save_array(tmp_path / "torn.zarr", X)
    next((tmp_path / "torn.zarr/c").rglob("0/0")).write_bytes(b"torn")
    for name in ("short.npy", "text.npy", "objects.npy", "cube.npy", "torn.zarr", "absent.npy"):
        with pytest.raises(bigtsne.InputError, match=name):
            bigtsne.run(tmp_path / name, tmp_path / "run")


@pytest.mark.parametrize(
    "text",
    ["a\nb\na\n", "\ufeffkind\r\na\r\nb\r\na\r\n\r\n", '"x"\n"a"\n"b"\n"a"', ",kind\n0,a\n1,b\n2,a\n", "a\n\nb\n\na\n"],
)
def test_labels_from_text(tmp_path, text):
    (tmp_path / "kind.csv").write_bytes(text.encode())
    (column,) = gather_labels(tmp_path / "kind.csv", open_source(X[:3], Settings()))
    assert (column.name, column.whole().tolist()) == ("kind", ["a", "b", "a"])


def test_labels_of_another_length():
    with pytest.raises(bigtsne.InputError, match=r"7 values.* 9 rows"):
        gather_labels(np.arange(7), open_source(X[:9], Settings()))


def test_new_labels_redraw_the_picture_and_keep_the_old_ones(tmp_path, small):
    run = bigtsne.run(small, tmp_path / "run", labels={"<b>$x_$": np.array(["=1+1", "细胞"] * 300)})
    before = (tmp_path / "run/picture.png").read_bytes()
    bigtsne.run(small, tmp_path / "run", labels={"depth": np.r_[np.nan, np.linspace(0, 1, 599)]})
    assert (tmp_path / "run/picture.png").read_bytes() != before
    assert list(run.labels) == ["depth", "<b>$x_$"]
    assert run.labels["<b>$x_$"][:2].tolist() == ["=1+1", "细胞"]
