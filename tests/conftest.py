import shutil
import subprocess
import tempfile

import numpy as np
import pytest
from hypothesis import settings

import bigtsne
from support import ROOT, SURVIVAL, Slurm, blobs
from survival import can_unshare

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")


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
