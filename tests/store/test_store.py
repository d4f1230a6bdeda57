import json
import os
import threading
import time

import numpy as np
import pytest
import zarr
from hypothesis import given
from hypothesis import strategies as st

import bigtsne
from bigtsne.errors import Damaged
from bigtsne.store import lease
from bigtsne.store.arrays import read_array, write_array
from bigtsne.store.objects import Bucket, Folder
from bigtsne.store.parts import Part, Segmented
from bigtsne.store.records import read_record, write_record


@given(
    st.integers(0, 40),
    st.sampled_from([(), (1,), (3,)]),
    st.sampled_from(["f2", "f4", "f8", "u1", "u4", "i8"]),
    st.integers(1, 50),
)
def test_zarr_reads_what_we_write(tmp_path_factory, rows, rest, dtype, chunk_rows):
    folder = tmp_path_factory.mktemp("array")
    array = np.random.default_rng(rows).integers(200, size=(rows, *rest)).astype(dtype)
    write_array(Folder(folder), "a", array, chunk_rows)
    np.testing.assert_array_equal(zarr.open_array(folder / "a", mode="r")[:], array, strict=True)
    np.testing.assert_array_equal(read_array(Folder(folder), "a"), array, strict=True)


@given(st.lists(st.integers(0, 5), min_size=1, max_size=12), st.data())
def test_any_choice_of_segments(sizes, data):
    offsets, part = np.cumsum([0, *sizes]), Part(Bucket(), "p")
    array = np.arange(offsets[-1] * 2).reshape(-1, 2)
    part.commit(rows=Segmented(array, offsets))
    chosen = sorted(data.draw(st.sets(st.sampled_from(range(len(sizes))), min_size=1)))
    expected = np.concatenate([array[offsets[i] : offsets[i + 1]] for i in chosen])
    np.testing.assert_array_equal(
        part.segments("rows", part.segment_index("rows")[chosen], np.empty_like(expected)), expected
    )


def test_any_flipped_bit_is_noticed_or_harmless():
    part, array = Part(objects := Bucket(), "p"), np.arange(6, dtype="f4").reshape(3, 2)
    part.commit({"edges": 17}, a=array)
    for key in objects.keys("p"):
        good = objects.get(key)
        for bit in range(8 * len(good)):
            objects.put(key, good[: bit // 8], bytes([good[bit // 8] ^ 1 << bit % 8]), good[bit // 8 + 1 :])
            try:
                assert part.record() == {"edges": 17}
                np.testing.assert_array_equal(part.array("a"), array, strict=True)
            except Damaged:
                continue
        objects.put(key, good)


def test_a_whole_run_is_a_zarr_group_with_checksums(tmp_path, small):
    run = bigtsne.run(small, tmp_path / "run", labels=np.arange(600) % 3)
    assert zarr.open_group(run.path, mode="r")["embedding"].shape == (600, 2)
    documents = {path.parent: json.loads(path.read_text()) for path in (tmp_path / "run").rglob("zarr.json")}
    arrays = [path for path, document in documents.items() if document["node_type"] == "array"]
    assert len(arrays) > 20
    for path in arrays:
        assert documents[path]["codecs"][-1] == {"name": "crc32c"}
        assert zarr.open_array(path, mode="r")[:].size


def test_a_newer_format_is_refused(tmp_path):
    write_record(Folder(tmp_path), "", {"format": 99})
    with pytest.raises(bigtsne.InputError, match="newer bigtsne"):
        bigtsne.open(tmp_path)


def test_a_lease_that_a_full_disk_kept_from_being_released_does_not_block_its_own_process(tmp_path, monkeypatch):
    def full(*args, **more):
        raise OSError(28, "No space left on device")

    first = lease.Lease(Folder(tmp_path))
    with pytest.raises(bigtsne.InputError, match="in use"):
        lease.Lease(Folder(tmp_path))
    with monkeypatch.context() as patch:
        patch.setattr(Folder, "put", full)
        first.release()
    assert lease.Lease(Folder(tmp_path)).held()


@pytest.fixture
def elsewhere(tmp_path, monkeypatch):
    """A run leased by a job on another host, with short waits."""
    monkeypatch.setattr(lease, "HEARTBEAT", 0.05)
    monkeypatch.setattr(lease, "EXPIRY", 1.0)
    theirs = lease.Lease(Folder(tmp_path))
    theirs.renew(host="another host", pid=os.getpid())
    return theirs


def test_a_silent_holder_on_another_host_expires(elsewhere):
    watch = lease.Watch(elsewhere.objects, elsewhere.number)
    assert not watch.is_set()
    assert lease.Lease(elsewhere.objects).held()
    assert watch.is_set() and not elsewhere.held()


def test_a_live_holder_on_another_host_keeps_the_run_whatever_its_clock(elsewhere):
    done = threading.Event()

    def beat():
        while not done.is_set():
            elsewhere.renew(host="another host", heartbeat=time.time() - 3600)
            time.sleep(0.01)

    (thread := threading.Thread(target=beat)).start()
    try:
        with pytest.raises(bigtsne.InputError, match="in use"):
            lease.Lease(elsewhere.objects)
    finally:
        done.set()
        thread.join()
    assert read_record(elsewhere.objects, "lease/1")["host"] == "another host"
