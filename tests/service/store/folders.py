"""What the tests of the state folder share."""

from typer.testing import CliRunner

from stream_engine.cli import app
from stream_engine.service.store.record import open_record
from tests.service.driving import TICKS, deliveries, learn

MESSAGES = deliveries(TICKS)


def spoil(path):
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data)


def verify(state):
    with open_record(state) as record:
        return record.verify()


def command(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def with_two_checkpoints(start):
    core = start()
    for part in MESSAGES[:200], MESSAGES[200:400]:
        learn(core, part)
        core.begin_checkpoint()()
    learn(core, MESSAGES[400:500])
    return core
