"""Keeps a state folder of this version for later versions' tests to open.

    python -m scripts.make_state_fixture

Run it at each release. The folder is as a kill leaves it: ticks past the last checkpoint, and signals that
the broker has not confirmed. Never remake the fixture of a version that has been released.
"""

import shutil
import tempfile
import tomllib
from pathlib import Path

import msgspec

from stream_engine.config import Config
from stream_engine.service.settings import ServiceConfig
from tests.live import tick_messages
from tests.service.driving import ConnectedCore, deliveries, learn, send_all

ROOT = Path(__file__).parents[1]
CHECKPOINTED, CONFIRMED, TICKS = 1000, 1100, 1120


def make(folder):
    config = Config(horizon=5)
    core = ConnectedCore(ServiceConfig(state=str(folder / "state")), config)
    messages = deliveries(tick_messages(TICKS, ("BTC%2FUSD",), seed=1))
    core.connect(resumed=False)
    learn(core, messages[:CHECKPOINTED])
    core.begin_checkpoint()()
    learn(core, messages[CHECKPOINTED:CONFIRMED])
    send_all(core)
    core.tidy()
    learn(core, messages[CONFIRMED:])
    facts = {
        "settings": {"horizon": config.horizon},
        "symbol": core.engine.symbols[0],
        "steps": TICKS,
        "unconfirmed": [message.payload.decode() for message in send_all(core)],
        "unacknowledged": [[m.topic, m.payload.decode(), m.packet_id] for m in messages[CONFIRMED:]],
    }
    core.folder.close()
    (folder / "facts.json").write_bytes(msgspec.json.encode(facts))


if __name__ == "__main__":
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    with tempfile.TemporaryDirectory() as name:
        make(Path(name))
        print(shutil.make_archive(ROOT / "tests/service/fixtures" / f"state-{version}", "zip", name))
