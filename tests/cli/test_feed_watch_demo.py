import asyncio
import io
import json
import math
import time

import msgspec
import numpy as np
import pandas as pd
import pytest
from rich.console import Console

from stream_connectors.errors import InputError
from stream_connectors.files.reader import TickReader
from stream_connectors.mqtt.broker import Broker, Message, Publication
from stream_connectors.mqtt.embedded import embedded_broker
from stream_connectors.mqtt.feeding import Feeder, Pace
from stream_connectors.ticks import TickBatch, blank_ticks
from stream_engine import Engine
from stream_engine.cli.feed import feed, pace
from stream_engine.cli.watch import watch
from stream_engine.demo import market
from stream_engine.view.board import Board
from stream_engine.view.screen import duration, plain_lines, render, sparkline
from tests.brokers import free_port, wait_for
from tests.live import START_NS, Listener, Serving, publish
from tests.support import run_command


@pytest.fixture
def ticks_file(tmp_path):
    prices = 100 * np.exp(np.random.default_rng(0).normal(0, 1e-4, 300).cumsum())
    ticks = pd.DataFrame({"symbol": ["A/B", 'é"\n1'] * 150, "ts": START_NS + 1001 * np.arange(300)})
    ticks.assign(price=prices, size=1 / 3, side="buy", bid=prices - 0.01, id=range(300)).to_parquet(
        tmp_path / "ticks.parquet"
    )
    return tmp_path / "ticks.parquet"


@pytest.mark.parametrize("batch", [1, 7])
def test_a_fed_file_gives_the_signals_of_its_replay(ticks_file, tmp_path, batch):
    engine = Engine()
    replayed = [signal for ticks in TickReader(ticks_file) for signal in engine.process(ticks).signals()]
    with embedded_broker() as url, Listener(url) as listener, Serving(tmp_path / "state", url) as serving:
        serving.wait_until_online()
        feed([ticks_file], url, speed="max", batch=batch)
        heard = listener.wait_for_signals(300)
        assert serving.counters.messages == 2 * math.ceil(150 / batch)
    assert heard == {(one.symbol, one.seq, one.horizon): msgspec.json.encode(one) for one in replayed}


@pytest.mark.parametrize(
    ("chosen", "due"), [(Pace(speed=10), [0, 0.1, 0.1, 0.3]), (Pace(rate=20), [0, 0.05, 0.1, 0.15])]
)
def test_no_tick_is_sent_early_or_out_of_order(chosen, due):
    rows = blank_ticks(4)
    rows["ts"], rows["price"] = START_NS + np.array([0, 1, -5, 3]) * 10**9, [1, 2, 3, 4]
    sent = []

    class Recording:
        async def publish(self, messages):
            sent.extend((time.time(), json.loads(message.payload)) for message in messages)

        async def confirm(self, _):
            pass

    start, feeder = time.time(), Feeder(chosen, restamp=True)
    asyncio.run(feeder.send(Recording(), [TickBatch(["A"], rows[:2]), TickBatch(["A"], rows[2:])]))
    assert [tick["price"] for _, tick in sent] == [1, 2, 3, 4]
    assert all(at - start >= seconds for (at, _), seconds in zip(sent, due, strict=True))
    assert all(start - 1e-3 <= pd.Timestamp(tick["ts"]).timestamp() <= at for at, tick in sent)
    assert feeder.confirmed == 4


@pytest.mark.parametrize("given", [("0", None), ("fast", None), ("nan", None), ("2", 5), (None, math.nan)])
def test_a_bad_pace_is_refused(given):
    with pytest.raises(InputError, match=r"--speed|--rate"):
        pace(*given)


def test_with_no_broker_feed_and_watch_say_so(ticks_file):
    url = f"mqtt://127.0.0.1:{free_port()}"
    for command in lambda: feed([ticks_file], url), lambda: watch(url):
        with pytest.raises(InputError, match="nothing is listening"):
            command()


def test_the_view_keeps_names_as_text_and_passes_over_strange_messages():
    board, engine = Board(Broker()), Engine()
    board.trouble = None
    for symbol in ["[red]\x1b[2J", *(f"{number}" for number in range(40))]:
        signal = engine.update(symbol, START_NS, 61800.25)
        board.hear(Message("signals/x", msgspec.json.encode([signal]), 0))
    for topic in "signals/x", "engines/e/status", "engines/e/scores/x":
        for payload in b"", b"{}", b"\xff", b"[" * 100_000:
            board.hear(Message(topic, payload, 0))
    status = b'{"state":"online","health":"ok","tick_rate":1234,"lag_seconds":0.002}'
    board.hear(Message("engines/a%2Fb/status", status, 0))

    def drawn(height):
        console = Console(file=io.StringIO(), width=80)
        console.print(render(board, 80, height))
        return console.file.getvalue()

    assert len(drawn(24).splitlines()) < 24
    assert "more symbols" in drawn(24)
    assert "[red]\\x1b[2J" in drawn(60)
    for text in drawn(60), "\n".join(plain_lines(board, 0)):
        assert "\x1b" not in text
        assert all(words in text for words in ("engine a/b: ok, 1,234 ticks/s, lag 2.0 ms", "61800.25"))


def test_a_client_of_the_embedded_broker_gets_only_what_it_asked_for():
    status = Publication("engines/demo/status", b"{}", retain=True)
    with embedded_broker() as url, Listener(url, ["engines/#"]):
        publish(url, [status])
        with Listener(url, ["other/#", "engines/+/scores"]) as newcomer, Listener(url) as asker:
            publish(url, [Publication("engines/demo/scores", b"{}")])
            wait_for(lambda: "engines/demo/scores" in newcomer.latest and status.topic in asker.latest)
    assert list(newcomer.latest) == ["engines/demo/scores"]


def test_sparklines_and_durations():
    assert sparkline(range(80), 8) == "▁▂▃▄▅▆▇█"
    assert sparkline([5.0] * 3, 8) == "▄▄▄"
    assert [duration(seconds) for seconds in (0, 0.25, 90, -7200)] == [
        "0.0 ms",
        "250 ms",
        "1.5 min",
        "-2.0 h",
    ]


def test_the_demos_patterns_are_called_soon_and_its_walk_never():
    ticks = next(market.generated_ticks())
    seconds = ticks.rows["ts"] / 1e9
    ticks.rows["ts"] = START_NS + (seconds // 0.02).astype(int) * 20 * 10**6
    rows = Engine(horizon=market.HORIZON).process(ticks).rows
    called = rows["direction"] != 0
    assert seconds[called][0] < 30
    assert set(rows["slot"][called]) == {market.SYMBOLS.index("PATTERNS")}


def test_demo_prints_plain_lines_and_ends_with_the_scorecard():
    result = run_command("demo", "--seconds", 3, timeout=200)
    assert result.returncode == 0, result.stderr
    for words in "is generated", "mosquitto_sub -h 127.0.0.1", "PATTERNS: price", "ticks/s", "WALK: no edge":
        assert words in result.stdout
    assert "\x1b" not in result.stdout


def test_demo_of_a_file_ends_with_the_file(ticks_file):
    result = run_command("demo", ticks_file, timeout=200)
    assert result.returncode == 0, result.stderr
    assert result.stdout.count("in 150 steps") == 2


@pytest.mark.parametrize("width", [50, 60, 80, 100, 200])
def test_a_long_symbol_cuts_no_figure_short(width):
    board = Board(Broker("mqtt://127.0.0.1:1883"))
    signal = Engine().update("BTC-27DEC24-100000-C", ts=1_700_000_000, price=61800.25)
    board.hear(Message("signals/option", msgspec.json.encode(signal), START_NS, False))
    console = Console(file=io.StringIO(), width=width)
    console.print(render(board, width, 24))
    drawn = console.file.getvalue()
    assert "…" not in drawn
    assert all(words in drawn for words in (signal.symbol, "61800.25", "0.50"))
