import flowio
import numpy as np
import pytest

import bigtsne
from support import blobs, cli, column_of, fcs_bytes, table_of

NAMES = ["FSC-A", "FL1-A", "FL2-A"]
EVENTS = np.random.default_rng(0).integers(1024, size=(50, 3))


def saved(path, *sets):
    path.write_bytes(b"".join(sets))
    return path


@pytest.mark.parametrize("version", ["2.0", "3.0", "3.1"])
@pytest.mark.parametrize(("dtype", "order"), [("u2", ">"), ("u4", "<"), ("f4", ">"), ("f8", "<")])
def test_versions_and_types_agree_with_flowio(tmp_path, version, dtype, order):
    path = saved(tmp_path / "x.fcs", fcs_bytes(EVENTS.astype(dtype), NAMES, version, order))
    np.testing.assert_array_equal([table_of(path)[0], flowio.FlowData(path).as_array(preprocess=False)], [EVENTS] * 2)


def test_stray_bits_are_masked(tmp_path):
    path = saved(tmp_path / "x.fcs", fcs_bytes((EVENTS | 0xA400).astype("u2"), NAMES, more={"$P2R": 1000}))
    np.testing.assert_array_equal(table_of(path)[0], EVENTS)


@pytest.mark.parametrize(
    "fault",
    [{"shift_end": 1}, {"shift_end": -1}, {"shift_end": -120}, {"more": {"$TOT": 0}}, {"more": {"$ENDDATA": 0}}],
    ids=str,
)
def test_offsets_that_leave_no_doubt_give_every_event(tmp_path, fault):
    np.testing.assert_array_equal(
        table_of(saved(tmp_path / "x.fcs", fcs_bytes(EVENTS.astype("f4"), NAMES, **fault)))[0], EVENTS
    )


@pytest.mark.parametrize(("events", "total"), [(50, 30), (50, 80), (0, 0)])
def test_offsets_that_leave_doubt_are_an_error(tmp_path, events, total):
    with pytest.raises(bigtsne.InputError, match=r"x.fcs .*(\$TOT|no events)"):
        table_of(saved(tmp_path / "x.fcs", fcs_bytes(EVENTS[:events].astype("f4"), NAMES, more={"$TOT": total})))


def test_files_and_data_sets_are_matched_by_channel(tmp_path):
    events = EVENTS.astype("f4")
    saved(tmp_path / "a.fcs", fcs_bytes(events, NAMES, last=False), fcs_bytes(events[:20], NAMES))
    saved(tmp_path / "b.FCS", fcs_bytes(np.c_[events[:, ::-1], events[:, 0]], [*NAMES[::-1], "TIME"]))
    rows, source = table_of(tmp_path)
    np.testing.assert_array_equal(rows, np.r_[events, events[:20], events])
    assert column_of(source, "file") == ["a.fcs#1"] * 50 + ["a.fcs#2"] * 20 + ["b.FCS"] * 50
    saved(tmp_path / "c.fcs", fcs_bytes(events, NAMES, more={"$P2G": 4}))
    with pytest.raises(bigtsne.InputError, match="another gain or log scale in .*c.fcs"):
        table_of(tmp_path)


def test_channels_by_marker_even_on_another_detector(tmp_path):
    for name, more in (("a", {"$P2S": "CD4", "$P3S": "CD8"}), ("b", {"$P2S": "CD8", "$P3S": "CD4"})):
        saved(tmp_path / f"{name}.fcs", fcs_bytes(EVENTS.astype("f4"), NAMES, more=more))
    np.testing.assert_array_equal(
        table_of(tmp_path, columns="cd4,FSC-A")[0], np.r_[EVENTS[:, [1, 0]], EVENTS[:, [2, 0]]]
    )
    with pytest.raises(bigtsne.InputError, match="FSC-A, FL1-A, FL2-A, CD4, CD8"):
        table_of(tmp_path, columns="CD19")


def test_export_writes_copies_with_the_map(tmp_path):
    (tmp_path / "in").mkdir()
    events, more = blobs(300, 4)[0], {"$P2S": "CD4", "$SPILLOVER": "1,FL1-A,1", "$CYT": "ours"}
    for name, some in (("a", events[:100]), ("b", events[100:])):
        saved(tmp_path / f"in/{name}.fcs", fcs_bytes(some, [*NAMES, "Time"], more=more))
    said = cli("run", tmp_path / "in", "--out", tmp_path / "run").stderr
    assert "using: FSC-A, FL1-A (CD4), FL2-A\nleaving out: Time" in said
    cli("export", tmp_path / "run", tmp_path / "out")
    copies, run = [flowio.FlowData(tmp_path / f"out/{name}.fcs") for name in "ab"], bigtsne.open(tmp_path / "run")
    np.testing.assert_array_equal(
        np.vstack([copy.as_array(preprocess=False) for copy in copies]), np.c_[events, run.embedding]
    )
    assert copies[0].pnn_labels == [*NAMES, "Time", "tSNE1", "tSNE2"] and copies[0].pns_labels[1] == "CD4"
    assert (copies[0].text["spillover"], copies[0].text["cyt"]) == ("1,FL1-A,1", "ours")
    for folder, force, message in (("out", False, "--force"), ("in", True, "an input")):
        with pytest.raises(bigtsne.InputError, match=message):
            run.export(tmp_path / folder, force)
    saved(tmp_path / "in/a.fcs", fcs_bytes(events[99::-1], [*NAMES, "Time"]))
    with pytest.raises(bigtsne.InputError, match="has changed"):
        run.export(tmp_path / "again")
