"""State folders that released versions wrote."""

import json
import shutil
from pathlib import Path

import msgspec
import pytest

from stream_connectors.mqtt.broker import Message
from stream_engine.config import Config
from tests.service.driving import NOW, learn, send_all

KEPT_FOLDERS = sorted(Path(__file__).parents[1].glob("fixtures/state-*.zip"))


def test_there_is_a_folder_of_a_released_version_to_open():
    assert KEPT_FOLDERS


@pytest.mark.parametrize("archive", KEPT_FOLDERS, ids=lambda path: path.stem)
def test_a_kept_state_folder_opens_and_goes_on(archive, start, tmp_path):
    shutil.unpack_archive(archive, tmp_path)
    facts = msgspec.json.decode((tmp_path / "facts.json").read_bytes())
    core = start(Config(**facts["settings"]))
    assert [message.payload.decode() for message in send_all(core)] == facts["unconfirmed"]

    again = [Message(topic, text.encode(), NOW, mid, True) for topic, text, mid in facts["unacknowledged"]]
    last = json.loads(facts["unconfirmed"][-1])
    new = Message(again[-1].topic, b"%f" % last["price"], NOW, again[-1].packet_id + 1, True)
    learn(core, [*again, new])
    [signal] = [json.loads(message.payload) for message in send_all(core)]
    assert (signal["symbol"], signal["seq"]) == (facts["symbol"], facts["steps"] + 1)
    assert signal["p_network"] is not None
    assert signal["p_up"] != 0.5  # what was learned has come through
