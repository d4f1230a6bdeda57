import numpy as np
import pytest
from hypothesis import settings

import bigtsne
from support import SURVIVAL, blobs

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
