"""Numbers that break other t-SNE programs."""

import numpy as np
import pytest
from scipy.spatial import cKDTree

import bigtsne
from support import blobs, graph_of, purity, reference_p, stored_p


@pytest.fixture(params=["file", "estimator"])
def mapped(request, tmp_path):
    """The map of an array, from a file as the command reads it, and through TSNE."""

    def through(x, **options):
        if request.param == "estimator":
            return bigtsne.TSNE(random_state=0, **options).fit_transform(x)
        np.save(path := tmp_path / f"{len(list(tmp_path.iterdir()))}.npy", x)
        return bigtsne.run(path, path.with_suffix(""), **options).embedding

    return through


@pytest.mark.parametrize(("dtype", "scale"), [("f8", 1e-305), ("f8", 1e305), ("f4", 1e-36), ("f4", 5e36)])
@pytest.mark.parametrize("options", [{}, {"pca": 10}], ids=str)
def test_any_scale_gives_the_same_p(tmp_path, dtype, scale, options):
    x = blobs(300)[0].astype(float)
    assert (
        abs(stored_p(graph_of((x * scale).astype(dtype), tmp_path / "run", **options)) - reference_p(x, 90, [30])).sum()
        < 1e-3
    )


@pytest.mark.parametrize("far", ["all", "one row", "half"])
def test_values_far_from_the_origin(tmp_path, far):
    x = blobs(400)[0].astype(float)
    x[{"all": slice(None), "one row": slice(1), "half": slice(200)}[far]] += 1e10
    found, expected = stored_p(graph_of(x, tmp_path / "run")), reference_p(x, 90, [30])
    assert abs(found - expected).sum() < (6e-3 if far == "one row" else 1e-3)


def test_type_and_order_do_not_matter(mapped):
    x = np.round(blobs(200)[0] * 2 + 100)
    expected = mapped(x)
    for other in (*(x.astype(t) for t in ("u1", "i2", ">i8", "f2", ">f4", "f8", "g")), np.asfortranarray(x)):
        before = other.copy()
        np.testing.assert_array_equal(mapped(other), expected)
        np.testing.assert_array_equal(other, before)


@pytest.mark.parametrize("rows", [1000, 30_000])
def test_many_identical_rows(mapped, rows):
    x, labels = blobs(rows)
    x[: rows * 3 // 10], labels[: rows * 3 // 10] = x[0], labels[0]
    assert purity(mapped(x), labels) > 0.98


def test_four_distinct_rows(tmp_path):
    labels = np.arange(20_000) % 4
    run = bigtsne.run(np.eye(4)[labels], tmp_path / "run")
    assert purity(run.embedding, labels) > 0.99
    assert run.status["graph"]["rows_off_perplexity"] == 20_000
    assert run.status["graph"]["edges"] >= 20_000 * 90


@pytest.mark.parametrize("shape", ["constant columns", "rank one", "one column"])
def test_degenerate_columns(mapped, shape):
    labels = np.arange(500) % 5
    line = (labels * 20 + np.random.default_rng(0).normal(size=500))[:, None]
    y = mapped(
        {"constant columns": np.c_[line, np.ones((500, 3))], "rank one": line * [1, 2, 3], "one column": line}[shape]
    )
    assert purity(y, labels) > 0.98


def test_identical_rows_are_refused(mapped):
    with pytest.raises(ValueError, match="identical"):
        mapped(np.full((20_000, 3), 0.1))


@pytest.mark.parametrize("rows", [0, 1, 2])
def test_too_few_rows(mapped, rows):
    with pytest.raises(ValueError, match=r"(at least|minimum of) 3"):
        mapped(np.eye(3)[:rows], perplexity=1)


def test_few_rows(mapped):
    assert np.isfinite(mapped(np.eye(3) * [1, 2, 3], perplexity=2)).all()
    with pytest.raises(ValueError, match="largest allowed is 19"):
        mapped(blobs(20)[0])


@pytest.mark.parametrize(("value", "word"), [(np.nan, "NaN"), (-np.inf, "infinite")])
def test_a_bad_value_is_named(mapped, value, word):
    x = blobs(9000)[0]
    x[8500, 3] = value
    with pytest.raises(ValueError, match=f"row 8500, column 3 is {word}"):
        mapped(x)


def test_a_zero_vector_under_cosine(mapped):
    x = blobs(100)[0]
    x[7] = 0
    with pytest.raises(ValueError, match="row 7 is all zeros"):
        mapped(x, metric="cosine")


@pytest.mark.parametrize("options", [{}, {"pca": 5, "standardize": True}], ids=str)
def test_skipped_rows_are_nan_and_counted(tmp_path, options):
    x, labels = blobs(10_000)
    bad = np.r_[np.arange(8192), 9000]  # a whole block, and one more
    x[bad, 2] = np.nan
    run = bigtsne.run(x, tmp_path / "run", bad_rows="skip", labels=labels, **options)
    np.testing.assert_array_equal(np.flatnonzero(np.isnan(run.embedding).any(1)), bad)
    assert run.status["skipped_rows"] == len(bad)
    assert purity(np.delete(run.embedding, bad, 0), np.delete(labels, bad)) > 0.98


@pytest.mark.parametrize("rows", [100, 500, 2000, 6000])
def test_pure_noise_opens_out_on_both_axes(tmp_path, rows):
    run = bigtsne.run(np.random.default_rng(0).normal(size=(rows, 50)), tmp_path / "run")
    assert np.linalg.svd(run.embedding, compute_uv=False).min() / np.sqrt(rows) > 0.5
    assert run.quality["kl"] > 0


def farthest(y):
    """The largest distance from the centre, over the usual one."""
    distances = np.linalg.norm(y - np.median(y, axis=0), axis=1)
    return distances.max() / np.quantile(distances, 0.9)


def test_a_hub_and_far_outliers_stay_on_the_map(mapped):
    x = np.random.default_rng(0).normal(size=(6000, 100))
    x[0], x[1], x[2] = 0, 1e6, -1e30
    assert farthest(mapped(x)) < 3


def test_a_start_with_one_far_point(tmp_path):
    x, labels = blobs(6000)
    start = x[:, :2] * 1e-4
    start[0] = 1e6
    y = bigtsne.run(x, tmp_path / "run", init=start).embedding
    assert purity(y[1:], labels[1:]) > 0.98
    assert farthest(y[1:]) < 3


@pytest.mark.parametrize("shape", ["many clusters", "one large cluster", "sorted"])
def test_uneven_data(mapped, shape):
    rng = np.random.default_rng(0)
    labels = rng.integers(200 if shape == "many clusters" else 10, size=42_000)
    labels = np.sort(labels) if shape == "sorted" else labels * (shape == "many clusters" or rng.random(42_000) < 0.1)
    y = mapped(rng.normal(size=(200, 10))[labels] * 30 + rng.normal(size=(42_000, 10)))
    assert purity(y, labels) > 0.99
    assert np.quantile(cKDTree(y).query(y, 6)[0][:, 5], 0.9995) < np.ptp(y) / 30
