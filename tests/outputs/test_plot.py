import shutil
import xml.etree.ElementTree as ET

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy.spatial.distance import pdist

import bigtsne
from bigtsne.outputs.colours import colouring, palette, ramp
from bigtsne.outputs.fonts import Lettering, lettering
from bigtsne.outputs.raster import Window, shade
from bigtsne.store.labels import Labels
from support import an_anndata, blobs, cli, save_anndata, snapshot

X, KINDS = blobs(600)
UNIT = Window(0, 1, 0, 1, 200, 200)


def legend(figure):
    return [text.get_text() for text in figure.legends[0].get_texts()]


def colour_at(figure, point, panel=0):
    """Of the saved picture, at a point of the map."""
    figure.canvas.draw()
    across, up = figure.axes[panel].transData.transform(point)
    return np.asarray(figure.canvas.buffer_rgba())[-1 - int(up), int(across), :3].astype(int)


@given(st.lists(st.tuples(*[st.floats(0.01, 0.99)] * 2), min_size=1))
def test_every_row_inks_its_pixel(points):
    x, y = np.array([*points, (np.nan, np.nan), (5, 5)], "f4").T.copy()
    image = shade(x, y, colouring(len(x), None), UNIT)
    assert image[((1 - y[:-2]) * 200).astype(int), (x[:-2] * 200).astype(int), 3].all()


def test_one_rare_row_shows_among_a_million():
    x, y = np.random.default_rng(0).random((2, 10**6), "f4")
    x[0] = y[0] = 0.5
    colours = colouring(10**6, Labels("", (np.arange(10**6) == 0).astype(int), ["common", "rare"]))
    assert (shade(x, y, colours, UNIT)[100, 100, :3] == colours.table[1]).all()


def test_a_hundred_colours_differ():
    assert pdist(palette(100)).min() > 25 and palette(100).min(1).max() < 215


def test_limits_ignore_outliers_and_mostly_zero_genes():
    values = np.linspace(0, 1, 10_000)
    values[:3] = 1e30, np.nan, -np.inf
    assert colouring(10_000, Labels("", values, None)).limits == pytest.approx((0.01, 0.99), abs=0.002)
    assert colouring(10_000, Labels("", np.where(values > 0.997, 0.2, 0), None)).limits == (0, 0.2)


@pytest.mark.filterwarnings("error")
def test_odd_labels_are_text_and_rows_have_their_legends_colour(odd_run):
    figure = odd_run.plot(title="$5 or $_")
    chinese = "细胞" if not lettering(["细胞"]).lacking else "\\u7ec6\\u80de"
    wanted = {"<script>alert(1)</script>", "$\\frac{$", "_x", chinese, "Клетка", "=1+1", "two lines", "(missing)"}
    assert len(legend(figure)) == 10 and wanted <= set(legend(figure))
    assert figure.axes[0].get_aspect() == 1 and figure._repr_png_().startswith(b"\x89PNG")
    for row in np.flatnonzero(KINDS == 2)[:5]:
        dot = figure.legends[0].legend_handles[legend(figure).index("_x")].get_color()
        assert np.abs(colour_at(figure, odd_run.embedding[row]) - list(bytes.fromhex(dot[1:]))).max() < 55
    box = figure.legends[0].get_window_extent()
    assert box.x0 > figure.axes[0].bbox.x1 and box.x1 <= figure.bbox.x1 and box.y0 >= 0
    assert wanted <= {text.get_text() for text in odd_run.plot(names=True).axes[0].texts}
    assert wanted <= {ax.get_title().split("\n")[0] for ax in odd_run.plot(panels=True, dpi=50).axes}


def test_a_letter_that_no_font_has_is_spelled_out():
    assert Lettering([], {"细"}).shown("a细\x07") == "a\\u7ec6\\x07"


def test_many_categories(odd_run):
    assert len(legend(odd_run.plot(color=np.arange(600) % 150))) == 150
    assert legend(odd_run.plot(color="name"))[-1] == "and 345 more"


@pytest.mark.parametrize("suffix", [".png", ".PDF", ".svg"])
def test_formats(tmp_path, odd_run, suffix):
    before = snapshot(odd_run.path)
    cli("plot", odd_run.path, path := tmp_path / f"map{suffix}")
    if suffix == ".png":
        assert Image.open(path).height > 1400
    elif suffix == ".svg":
        tags = [node.tag.rpartition("}")[2] for node in ET.parse(path).iter()]
        assert tags.count("image") == 1 and "script" not in tags and tags.count("path") < 300
    else:
        assert b"/Subtype /Image" in path.read_bytes()
    assert snapshot(odd_run.path) == before


def test_a_column_of_the_input_is_a_quantity_or_a_category(odd_run):
    figure = odd_run.plot(color="COUNT", limits=(0, 9))
    for kind in (0, 4, 9):
        found = colour_at(figure, odd_run.embedding[np.argmax(kind == KINDS)])
        assert np.abs(found - ramp()[round(kind / 9 * 255)]).max() < 55
    assert odd_run.plot(color="count").axes[1].get_ylabel() == "count"
    assert legend(odd_run.plot(color="batch")) == ["p", "q"] and not odd_run.plot(color="none").legends


def test_a_gene_of_an_anndata_whose_components_were_mapped(tmp_path):
    run = bigtsne.run(path := save_anndata(adata := an_anndata(), tmp_path / "a.h5ad"), tmp_path / "run")
    top = np.quantile(adata.X[:, 17].toarray(), 0.99)
    assert run.plot(color="gene-17").axes[1].get_ylim()[1] == pytest.approx(top)
    save_anndata(adata[::-1].copy(), path)
    with pytest.raises(bigtsne.InputError, match="has changed"):
        run.plot(color="gene-17")


def test_labels_after_the_run(tmp_path, odd_run):
    run = bigtsne.open(shutil.copytree(odd_run.path, tmp_path / "run"))
    (tmp_path / "gate.csv").write_text("gate\n" + "in\nout\n" * 300)
    assert legend(run.plot(color=tmp_path / "gate.csv")) == ["in", "out"] and "gate" not in run.labels
    cli("label", run.path, tmp_path / "gate.csv", "batch")
    assert list(run.labels) == ["<b>kind</b>", "gate", "batch"] and run.state == "done"
    assert legend(run.plot(color="gate")) == ["in", "out"]
    with pytest.raises(bigtsne.InputError, match="3 values.*600 rows"):
        run.add_labels({"short": [1, 2, 3]})


@pytest.mark.parametrize("dims", [1, 3])
def test_other_dimensions_and_skipped_rows(tmp_path, dims):
    x = X.copy()
    x[0] = np.nan
    run = bigtsne.run(x, tmp_path / "run", dims=dims, bad_rows="skip", labels=KINDS, iterations=100)
    figure = run.plot(names=True, dpi=60)
    assert len(figure.axes) == dims and len({round(np.ptp(ax.get_xlim()), 3) for ax in figure.axes}) == 1
    if dims == 3:
        assert colour_at(figure, run.embedding[1, [1, 2]], 2).min() < 200
        assert run.plot(depth=True).axes[1].get_ylabel() == "t-SNE 3"


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["x.bmp"], "must end in"),
        (["x.png", "--color", "nope"], "not among the run's labels (<b>kind</b>)"),
        (["x.png", "--depth"], "3-D"),
        (["x.png", "--numeric"], "holds text"),
        (["x.png", "--color", "c0", "--panels"], "no categories"),
        (["x.png", "--dpi", 2400, "--size", 100], "pixels wide"),
    ],
)
def test_refusals(tmp_path, odd_run, flags, message):
    assert message in cli("plot", odd_run.path, *flags, cwd=tmp_path, expect=2).stderr and not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "names",
    [
        ["1_1", "11"],
        ["01", "1"],
        ["1.1", "1.10"],
        ["1,2", "1,3"],
        [2**60, 2**60 + 1],
        [f"{'a' * 99}{i}{'b' * 99}" for i in "12"],
    ],
)
def test_labels_that_differ_stay_apart(odd_run, names):
    shown = legend(odd_run.plot(color=np.array(names * 300)))
    assert len(set(shown)) == 2 and (set(shown) == set(map(str, names)) or len(names[0]) > 100)


def test_labels_that_name_their_rows_are_matched_by_id(tmp_path, odd_run):
    run = bigtsne.open(shutil.copytree(odd_run.path, tmp_path / "run"))
    shuffled = pd.Series(KINDS, run.ids, name="series").sample(frac=1, random_state=0)
    shuffled.to_csv(tmp_path / "file.csv")
    run.add_labels(shuffled), run.add_labels(tmp_path / "file.csv")
    assert (run.labels["series"] == KINDS).all() and (run.labels["file"].astype(int) == KINDS).all()
    with pytest.raises(bigtsne.InputError, match="lack the row 'row 7'"):
        run.add_labels(shuffled.rename({"row 7": "other"}))
    shuffled.to_frame().assign(more="x").to_csv(tmp_path / "wide.csv")
    with pytest.raises(bigtsne.InputError, match="several columns"):
        run.add_labels(tmp_path / "wide.csv")
    (tmp_path / "short.csv").write_text("cluster\n" + "1\n" * 599)
    with pytest.raises(bigtsne.InputError, match="599 values"):
        run.add_labels(tmp_path / "short.csv")
    run.add_labels("<b>kind</b>")
    assert list(run.labels) == ["<b>kind</b>", "series", "file"]


def test_a_marker_is_shown_on_the_runs_own_scale(tmp_path, small):
    bar = bigtsne.run(small, tmp_path / "run", arcsinh=2, iterations=5).plot(color=3).axes[1]
    assert bar.get_ylabel() == "arcsinh(3 / 2)"
    assert bar.get_ylim() == pytest.approx(np.quantile(np.arcsinh(X[:, 3] / 2), [0.01, 0.99]))
