import os
import shutil
import subprocess
import tempfile

import numpy as np
import pandas as pd
import pytest
from hypothesis import settings

import bigtsne
from support import ODD, ROOT, SURVIVAL, Slurm, blobs
from survival import can_unshare

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")
SLOWEST = ("test_targets.py", "test_graph.py", "test_slurm.py", "test_distributed.py", "test_nightly.py", "test_s3.py")


def pytest_collection_modifyitems(items):
    """The longest files go first, so that neither core is left alone with one at the end."""
    items.sort(key=lambda item: item.path.name not in SLOWEST)


@pytest.fixture(scope="session")
def small(tmp_path_factory):
    """A .npy file of 600 rows."""
    path = tmp_path_factory.mktemp("small") / "rows.npy"
    np.save(path, blobs(600)[0])
    return path


@pytest.fixture(scope="session")
def medium(tmp_path_factory):
    """A .npy file with several blocks, buckets and partitions."""
    path = tmp_path_factory.mktemp("medium") / "rows.npy"
    np.save(path, blobs(42_000, 12)[0])
    return path


@pytest.fixture(scope="session")
def unbroken(medium):
    """The map of `medium` under the options in SURVIVAL."""
    return bigtsne.run(medium, medium.parent / "unbroken", **SURVIVAL).embedding


@pytest.fixture(scope="module")
def slurm():
    """A real slurmctld and slurmd, in a network of their own."""
    if not (shutil.which("slurmctld") and can_unshare()):
        pytest.skip("needs SLURM, and the right to make a network namespace")
    with tempfile.TemporaryDirectory() as folder:  # a socket's path must be short
        command = ["unshare", "--net", "bash", ROOT / "tests/cluster/slurm.sh", folder]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as daemons:
            assert daemons.stdout.readline() == "ready\n"
            yield Slurm(daemons.pid, folder)


@pytest.fixture(scope="session")
def odd_run(tmp_path_factory):
    """From a CSV file of 600 rows, with ids, and labels that look like code."""
    (x, kinds), folder = blobs(600), tmp_path_factory.mktemp("odd")
    frame = pd.DataFrame(x.astype(float)).add_prefix("c").assign(count=kinds, batch=np.where(kinds < 3, "p", "q"))
    frame["name"] = ["=cmd()", "<img src=x onerror=alert(1)>", *(f"row {i}" for i in range(2, 600))]
    frame["<b>kind</b>"] = np.array(ODD, object)[kinds]
    frame.to_csv(folder / "it's.csv", index=False)
    return bigtsne.run(folder / "it's.csv", folder / "<run>", id="name", labels="<b>kind</b>", perplexity=20)


@pytest.fixture(scope="module")
def browser():
    from selenium import webdriver

    if not (shutil.which("chromium") and shutil.which("chromedriver")):
        pytest.skip("needs chromium and chromedriver")
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking disable-component-update"
    for flag in [*flags.split(), "disable-sync", "window-size=1300,900", *["no-sandbox"] * (os.geteuid() == 0)]:
        options.add_argument(f"--{flag}")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    with webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver"))) as driver:
        yield driver
