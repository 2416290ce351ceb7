"""State folders that released versions wrote."""

import json
import shutil
from pathlib import Path

import msgspec
import pytest

from stream_connectors.mqtt.broker import Message
from stream_engine import Engine
from stream_engine.config import Config
from stream_engine.service.store.states import stored_settings
from tests.service.driving import NOW, learn, send_all
from tests.service.store.folders import command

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


def test_the_record_of_format_1_reads_the_same_before_and_after_its_upgrade(start, state, tmp_path):
    def exported():
        files = [tmp_path / f"{what}.jsonl" for what in ("signals", "ticks")]
        for file in files:
            command("export", file.stem, "--state", state, "--out", file)
        return [list(map(json.loads, file.read_bytes().splitlines())) for file in files]

    shutil.unpack_archive(KEPT_FOLDERS[0], tmp_path)
    facts = msgspec.json.decode((tmp_path / "facts.json").read_bytes())
    signals, ticks = exported()
    assert len(signals) == len(ticks) == facts["steps"]
    assert signals[-1].items() >= json.loads(facts["unconfirmed"][-1]).items()
    assert Engine.load(state).card(facts["symbol"])["steps"] == facts["steps"]
    assert command("verify", "--state", state).output.startswith("1,120 signals are from an earlier version")

    core = start(Config.build(stored_settings(state)))
    assert exported() == [signals, ticks]
    learn(core, [Message("ticks/BTC%2FUSD", b"10000", NOW)])
    verified = command("verify", "--state", state)
    assert (verified.exit_code, verified.output.splitlines()[-1]) == (0, "No difference in 1 signals.")
