"""CSV and TSV as people really save them."""

import bz2
import lzma

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import bigtsne
from support import blobs, column_of, table_of

X = blobs(40, 3)[0].astype(float).round(4)
FRAME = pd.DataFrame(X, [f"cell µ{i}" for i in range(40)], ["CD3", "CD4", "CD8"]).assign(kind=["T, naive", "B"] * 20)


@given(
    st.sampled_from([(",", "."), (";", "."), (";", ","), ("\t", "."), ("\t", ","), ("|", "."), (" ", "."), (",", ",")]),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.sampled_from(["", "Experiment 7\n", "Spleen, day 3{s}{s}{s}\n\nExported 2026{s}by us\n"]),
    st.sampled_from(["", "\n", "{s}{s}{s}{s}\n"]),
    st.sampled_from(["pandas", "r", "none"]),
    st.booleans(),
)
def test_dialects(tmp_path_factory, marks, encoding, newline, title, blank, row_names, quoted):
    how = {"index": row_names != "none", "index_label": False if row_names == "r" else None, "quoting": int(quoted)}
    lines = FRAME.to_csv(sep=marks[0], decimal=marks[1], **how).splitlines(keepends=True)
    text = title.format(s=marks[0]) + "".join(
        [*lines[:9], blank.format(s=marks[0]), *lines[9:], blank.format(s=marks[0])]
    )
    (path := tmp_path_factory.mktemp("text") / "x.csv").write_bytes(text.replace("\n", newline).encode(encoding))
    rows, source = table_of(path)
    np.testing.assert_array_equal(rows, X)
    assert source.column_names() == ["CD3", "CD4", "CD8"]
    assert column_of(source, "kind") == list(FRAME["kind"])
    assert row_names == "none" or column_of(source, source.ids) == list(FRAME.index)


@pytest.mark.parametrize(
    "write",
    [
        lambda p: np.savetxt(p, X),
        lambda p: np.savetxt(p, X, delimiter=",", header="a,b,c"),
        lambda p: pd.DataFrame(X).to_csv(p),
        lambda p: pd.DataFrame(X).to_csv(p, index=False),
        lambda p: pd.DataFrame(X).rename_axis("Unnamed: 0").reset_index().to_csv(p),
        lambda p: FRAME.to_csv(p, header=False),
        lambda p: p.write_text("".join(", ".join(map(str, row)) + ",\n" for row in X)),
    ],
)
def test_without_names_or_with_numbers_for_names(tmp_path, write):
    write(tmp_path / "x.csv")
    np.testing.assert_array_equal(table_of(tmp_path / "x.csv")[0], X)


def test_a_first_row_of_rising_whole_numbers_among_others_is_data(tmp_path):
    np.savetxt(tmp_path / "x.csv", x := np.arange(60).reshape(20, 3), "%d", ",")
    np.testing.assert_array_equal(table_of(tmp_path / "x.csv")[0], x)


@pytest.mark.parametrize(("ending", "pack"), [("bz2", bz2.compress), ("xz", lzma.compress), ("zip", None)])
def test_compression(tmp_path, ending, pack):
    path = tmp_path / f"x.csv.{ending}"
    path.write_bytes(pack(FRAME.to_csv().encode())) if pack else FRAME.to_csv(path)
    np.testing.assert_array_equal(table_of(path)[0], X)


@pytest.mark.parametrize("row", [0, 1, 25, 29_999])
def test_one_stray_word_is_an_error_and_never_a_dropped_column(tmp_path, row):
    frame = pd.DataFrame(np.resize(X, (30_000, 3)), columns=["a", "b", "c"]).astype(object)
    frame.loc[row, "b"] = "clogged"
    frame.to_csv(tmp_path / "x.csv", index=False)
    with pytest.raises(bigtsne.InputError, match=f"""x.csv: column "b" holds 'clogged' near line {row + 2}"""):
        table_of(tmp_path / "x.csv")
    assert table_of(tmp_path / "x.csv", ["b"])[0].shape == (30_000, 2)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "empty"),
        ("a,b\n" + "1,12%\n" * 9, "'12%'"),
        ("a\tb\n" + "1\t1,234\n" * 9, "thousands separator"),
        ("a,b\n" + "1,2\n" * 9 + "1,2,3\n1,2\n", "Expected 2 columns"),
        ("a,b\n" + "x,y\n" * 9, "no row of numbers"),
        ("id,a\n" + "x,1\n" * 9 + "Total,9\n", "row of totals"),
        ("a,b,c\nmm,s,kg\n" + "1,2,3\n" * 9, "two header lines"),
        ("1," * 200_000 + "\n", "100,000 columns"),
        ("1" * 20_000_000, "4 MiB"),
    ],
    ids=range(9),
)
def test_what_cannot_be_read_says_why(tmp_path, text, message):
    (tmp_path / "x.csv").write_text(text)
    with pytest.raises(bigtsne.InputError, match=message):
        table_of(tmp_path / "x.csv")


def test_two_columns_with_one_name_are_both_kept(tmp_path):
    FRAME.set_axis(["CD4", "CD4", "CD4.1", "kind"], axis=1).to_csv(tmp_path / "x.csv")
    rows, source = table_of(tmp_path / "x.csv")
    np.testing.assert_array_equal(rows, X)
    assert source.column_names() == ["CD4", "CD4.2", "CD4.1"]
