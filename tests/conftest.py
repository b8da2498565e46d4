import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("quick", max_examples=25, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def real_data():
    """The folder of real data, which is not part of the repository."""
    folder = os.environ.get("NFR_TEST_DATA", "")
    if not folder or not Path(folder).is_dir():
        pytest.skip("set NFR_TEST_DATA to the folder of real data")
    return Path(folder).resolve()
