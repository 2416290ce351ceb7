import io

import msgspec
import pytest
from rich.console import Console

from stream_connectors.mqtt.broker import Broker, Message
from stream_engine import Engine
from stream_engine.view.board import Board
from stream_engine.view.screen import duration, plain_lines, render, sparkline
from tests.live import START_NS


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


def test_sparklines_and_durations():
    assert sparkline(range(80), 8) == "▁▂▃▄▅▆▇█"
    assert sparkline([5.0] * 3, 8) == "▄▄▄"
    assert [duration(seconds) for seconds in (0, 0.25, 90, -7200)] == [
        "0.0 ms",
        "250 ms",
        "1.5 min",
        "-2.0 h",
    ]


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
