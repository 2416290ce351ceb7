import gc
import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from tests.support import require

settings.register_profile(
    "seeded",
    derandomize=True,
    max_examples=25,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.too_slow, HealthCheck.function_scoped_fixture],
)
settings.load_profile("seeded")


def pytest_configure():
    """Python's default has the collector walk all of numba and pandas again and again, for 7% of the time."""
    gc.set_threshold(50_000)


@pytest.fixture(scope="session")
def data():
    """The folder of real market data, which is not part of the project."""
    folder = Path(os.environ.get("STREAM_ENGINE_DATA") or Path(__file__).parents[2] / "shared" / "data")
    require(folder.is_dir(), f"no real data in {folder}; point STREAM_ENGINE_DATA at it")
    return folder
