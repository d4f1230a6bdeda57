"""Input and run on a local S3 server that fails now and then."""

import itertools
import logging
import threading

import anndata
import boto3
import numpy as np
import pandas as pd
import pytest
import zarr
from moto.server import DomainDispatcherApplication, create_backend_app
from werkzeug.serving import make_server

import bigtsne
from bigtsne.store.objects import Bucket
from support import SURVIVAL, SURVIVAL_FLAGS, blobs, cli, fcs_bytes, save_anndata, table_of

KEY, SECRET = "not-a-real-key-id", "not-a-real-secret"


@pytest.fixture(scope="module")
def s3():
    """Yields the list of requests that it refused: every 40th, and all for the bucket `closed`."""
    moto, numbers, refused, lock = (
        DomainDispatcherApplication(create_backend_app),
        itertools.count(1),
        [],
        threading.Lock(),
    )

    def flaky(environ, respond):
        closed = environ["PATH_INFO"].startswith("/closed")
        if closed or next(numbers) % 40 == 0:
            environ["wsgi.input"].read(int(environ.get("CONTENT_LENGTH") or 0))
            refused.append(environ["PATH_INFO"])
            respond("403 Forbidden" if closed else "503 Slow Down", [("Content-Length", "0")])
            return []
        with lock:  # moto is not safe for threads
            return list(moto(environ, respond))

    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = make_server("127.0.0.1", 0, flaky, threaded=True)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    endpoint = f"http://127.0.0.1:{server.port}"
    variables = {
        "ENDPOINT_URL": endpoint,
        "ACCESS_KEY_ID": KEY,
        "SECRET_ACCESS_KEY": SECRET,
        "EC2_METADATA_DISABLED": "true",
    }
    with pytest.MonkeyPatch.context() as patch:
        for name, value in {**variables, "REGION": "us-east-1"}.items():
            patch.setenv(f"AWS_{name}", value)
        boto3.client("s3", endpoint_url=endpoint, region_name="us-east-1").create_bucket(Bucket="data")
        yield refused
    server.shutdown()


@pytest.mark.parametrize(("name", "flags"), [("in.zarr", ["--workers", 2]), ("in.npy", [])])
def test_s3_gives_the_same_bytes_and_keeps_no_credentials(s3, medium, unbroken, name, flags):
    if name == "in.npy":
        Bucket("s3://data").put(name, medium.read_bytes())
    else:
        zarr.create_array(
            zarr.storage.ObjectStore(Bucket(f"s3://data/{name}").store), data=np.load(medium), chunks=(9000, 12)
        )
    before, out = len(s3), f"s3://data/runs/{name}"
    done = cli("run", f"s3://data/{name}", "--out", out, "--verbose", *SURVIVAL_FLAGS, *flags)
    assert len(s3) > before + 5
    np.testing.assert_array_equal(bigtsne.open(out).embedding, unbroken)
    run = Bucket(out)
    everything = (done.stdout + done.stderr).encode() + b"".join(
        run.get(key) for key in run.keys("") if key.endswith(".json")
    )
    assert KEY.encode() not in everything and SECRET.encode() not in everything


def test_reuse_from_s3_and_force_on_s3(s3, tmp_path, small):
    first = bigtsne.run(small, "s3://data/small", **SURVIVAL).embedding
    local = bigtsne.run(small, tmp_path / "run", reuse="s3://data/small", seed=1, **SURVIVAL)
    np.testing.assert_array_equal(
        bigtsne.run(small, "s3://data/small", seed=1, force=True, **SURVIVAL).embedding, local.embedding
    )
    store = zarr.storage.ObjectStore(Bucket("s3://data/small/previous/1/embedding").store, read_only=True)
    np.testing.assert_array_equal(zarr.open_array(store, mode="r")[:], first)


@pytest.mark.parametrize(
    "address", ["s3://closed/x", "s3://absent/x", "s3://me:hunter2@data/x", "s3://me:hun/ter2@data/x"]
)
def test_s3_errors_are_clear(s3, small, tmp_path, address):
    for args in ((small, "--out", address), (address, "--out", tmp_path / "run")):
        error = cli("run", *args, expect=2).stderr
        assert "s3://" in error and "ter2" not in error and SECRET not in error


def test_someones_objects_are_not_an_output(s3, small):
    Bucket("s3://data/mine").put("notes.txt", b"keep")
    assert "not a bigtsne run" in cli("run", small, "--out", "s3://data/mine", "--force", expect=2).stderr


@pytest.mark.parametrize("name", ["x.parquet", "x.csv.gz", "x.h5ad", "x.npz", "folder/x.fcs"])
def test_other_formats_on_s3(s3, tmp_path, name):
    x, path = blobs(200, 3)[0], tmp_path / name.rpartition("/")[2]
    frame = pd.DataFrame(x.astype(float), columns=list("abc"))
    writers = {
        ".parquet": frame.to_parquet,
        ".gz": frame.to_csv,
        ".h5ad": lambda p: save_anndata(anndata.AnnData(x), p),
        ".npz": lambda p: np.savez(p, x),
        ".fcs": lambda p: p.write_bytes(fcs_bytes(x, "abc")),
    }
    writers[path.suffix](path)
    Bucket("s3://data").put(name, path.read_bytes())
    np.testing.assert_array_equal(table_of(f"s3://data/{name.partition('/')[0]}")[0], x)


def test_sweep_update_project_and_plot(s3, tmp_path):
    x = blobs(200)[0]
    options = {"iterations": 20, "perplexity": 5}
    run = bigtsne.sweep(x[:180], "s3://data/sweep", seed=[0, 1], **options)["seed-1"]
    newer = bigtsne.update(run, x, "s3://data/newer")
    here = bigtsne.update(bigtsne.run(x[:180], tmp_path / "run", seed=1, **options), x, tmp_path / "newer")
    np.testing.assert_array_equal(newer.project(x), here.embedding)
    assert newer.plot().axes and "sheet.png" in Bucket("s3://data/sweep").children()
