import json

import msgspec
import pytest

from stream_connectors import read_ticks
from stream_connectors.files import reader as files
from stream_connectors.files.frames import frame_batches
from stream_connectors.messages.payloads import PayloadDecoder
from stream_connectors.mqtt.broker import Publication
from stream_engine import Engine
from tests.brokers import Mosquitto, mosquitto_program
from tests.live import Listener, Serving, publish
from tests.support import require


@pytest.mark.parametrize("feed", ["binance_futures", "binance_spot"])
def test_a_capture_published_as_it_is_gives_the_signals_of_its_replay(data, tmp_path, feed):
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
    by_step = {name[:2]: text for name, text in live.items()}
    heard = [json.loads(by_step[name]) for name in zip(ticks.symbol, seqs, strict=True)]
    (batch,) = frame_batches(ticks)
    assert msgspec.to_builtins(Engine().process(batch).signals()) == heard


def test_an_untimed_quote_takes_the_exchanges_time_only_while_that_is_fresh():
    sent, quote = 1_723_161_601_273, b'{"u": 1, "s": "X", "b": "4", "B": "1", "a": "6", "A": "3"}'
    decoder, now = PayloadDecoder(), 1_800_000_000 * 10**9
    for event_time in (sent, sent * 9):
        decoder.add("ticks/x", json.dumps({"e": "depthUpdate", "E": event_time}).encode(), now)
    for arrival in (now + 10**9, now + 3 * 10**9):
        decoder.add("ticks/x", quote, arrival)
    assert decoder.take().rows["ts"].tolist() == [sent * 10**6, now + 3 * 10**9]


def test_a_capture_is_dated_the_same_however_it_is_cut_into_blocks(data, monkeypatch):
    whole = read_ticks(data / "feeds" / "binance_spot.jsonl")
    monkeypatch.setattr(files, "_BLOCK_BYTES", 40_000)
    monkeypatch.setattr(files, "_LEAST_BLOCK_BYTES", 40_000)
    assert read_ticks(data / "feeds" / "binance_spot.jsonl").equals(whole)
