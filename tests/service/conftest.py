import contextlib

import pytest

from stream_engine.config import Config
from stream_engine.service.settings import ServiceConfig
from tests.brokers import Mosquitto, mosquitto_program
from tests.service.driving import ConnectedCore
from tests.support import require


@pytest.fixture
def state(tmp_path):
    return tmp_path / "state"


@pytest.fixture
def start(state):
    """Starts a core on the state folder. The one before it is dropped as a kill would drop it."""
    cores = []

    def start(config=None, resumed=True, **settings):
        if cores:
            cores[-1].folder.close()
        cores.append(ConnectedCore(ServiceConfig.build({"state": str(state)} | settings), config or Config()))
        cores[-1].connect(resumed)
        return cores[-1]

    yield start
    if cores:
        cores[-1].folder.close()


@pytest.fixture
def mosquitto(tmp_path):
    """Starts Mosquitto, with any further configuration."""
    require(mosquitto_program(), "Mosquitto is not installed")
    with contextlib.ExitStack() as stack:
        yield lambda *lines, **settings: stack.enter_context(
            Mosquitto(tmp_path / "broker", *lines, **settings)
        )
