import pandas as pd
import pytest

from stream_connectors import read_ticks
from stream_connectors.errors import InputError
from stream_engine import Engine
from tests.service.driving import learn
from tests.service.store.folders import MESSAGES, command, with_two_checkpoints


def test_verify_names_the_first_difference(start, state):
    core = start()
    entry = learn(core, MESSAGES)
    assert command("verify", "--state", state).output == "No difference in 600 signals.\n"
    entry.signals["p_up"][[123, 200]] = 0.987
    core.journal.append([entry])
    result = command("verify", "--state", state)
    assert result.exit_code == 1
    assert "after 123 signals" in result.output
    assert '"p_up":0.987' in result.output


@pytest.mark.parametrize("kind", ["csv", "jsonl", "parquet"])
def test_exported_ticks_replay_to_the_exported_signals(start, state, tmp_path, kind):
    with_two_checkpoints(start)
    ticks, signals = tmp_path / f"ticks.{kind}", tmp_path / "signals.parquet"
    command("export", "ticks", "--state", state, "--out", ticks)
    command("export", "signals", "--state", state, "--out", signals)
    assert len(pd.read_parquet(signals)) == 500
    pd.testing.assert_frame_equal(pd.read_parquet(signals), Engine().replay(read_ticks(ticks)))


def test_a_folder_without_a_record_is_named(tmp_path):
    with pytest.raises(InputError, match="holds no record"):
        command("verify", "--state", tmp_path / "typo")
    assert not (tmp_path / "typo").exists()
