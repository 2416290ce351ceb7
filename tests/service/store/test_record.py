import pandas as pd
import pytest

from stream_connectors import read_ticks
from stream_connectors.errors import InputError
from stream_engine import Config, Engine
from stream_engine.engine.snapshot import by_field
from tests.live import START_NS
from tests.service.driving import SECOND, deliveries, learn, tick
from tests.service.store.folders import MESSAGES, command, verify, with_two_checkpoints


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


def test_candles_depth_and_features_are_recorded_and_exported(start, state, tmp_path):
    def book(step, levels):
        bids, asks = ([[100 + step % 3 + side * at, at] for at in range(1, levels + 1)] for side in (-1, 1))
        return tick("ticks/BOOK", ts=START_NS + step, price=None, bids=bids, asks=asks)

    def candle(step):
        end = START_NS + step * 60 * SECOND
        return tick(
            "ticks/CANDLES", ts=end, close_ts=end, open=99, high=102 + step, low=98, size=5, buy_size=2
        )

    kinds = [
        [book(i, 2 + i % 9), candle(i), tick(ts=START_NS + i, y=i), tick(ts=START_NS + i)] for i in range(9)
    ]
    messages = deliveries([message for group in kinds for message in group])
    for features, part in (("x", "y"), messages[:16]), (("y",), messages[16:]):
        core = start(Config(features=features))
        for message in part:
            learn(core, [message])
    assert verify(state) == (36, None)
    recovered, live = (by_field(engine.snapshot().arrays) for engine in (Engine.load(state), core.engine))
    assert [name for name in live if live[name].tobytes() != recovered[name].tobytes()] == []
    command("export", "ticks", "--state", state, "--out", tmp_path / "ticks.parquet")
    ticks = pd.read_parquet(tmp_path / "ticks.parquet")
    assert ticks["y"].dropna().tolist() == list(range(9))
    assert ticks["high"].dropna().tolist() == list(range(102, 111))
    assert ticks["ask_size_10"].dropna().tolist() == [10]
    plain = core.journal._db.execute("SELECT extras FROM entries ORDER BY position DESC").fetchone()
    assert plain == (b"",)
