import json

import msgspec
import pandas as pd
import pytest

from stream_connectors import read_ticks
from stream_connectors.broker import Publication
from stream_connectors.frames import frame_batches
from stream_engine import Engine
from tests.brokers import Mosquitto, mosquitto_program
from tests.live import Listener, Serving, publish
from tests.support import require


@pytest.mark.parametrize(("feed", "untimed"), [("binance_futures", 0), ("binance_spot", 1530)])
def test_a_capture_published_as_it_is_gives_the_signals_of_its_replay(data, tmp_path, feed, untimed):
    require(mosquitto_program(), "Mosquitto is not installed")
    path = data / "feeds" / f"{feed}.jsonl"
    ticks = read_ticks(path)
    with (
        Mosquitto(tmp_path / "broker") as broker,
        Listener(broker.url) as listener,
        Serving(tmp_path / "state", broker.url) as serving,
    ):
        serving.wait_until_online()
        publish(broker.url, [Publication("ticks/binance", line) for line in path.read_bytes().splitlines()])
        live = listener.wait_for_signals(len(ticks))
    assert not listener.rejected
    seqs = ticks.groupby("symbol").cumcount() + 1
    heard = [json.loads(live[name]) for name in zip(ticks.symbol, seqs, strict=True)]
    # Spot quotes carry no time, so the replay is told when they arrived.
    times = pd.to_datetime([signal["ts"] for signal in heard], format="ISO8601")
    assert (ticks.ts != times).sum() == untimed
    (batch,) = frame_batches(ticks.assign(ts=times))
    assert msgspec.to_builtins(Engine().process(batch).signals()) == heard
