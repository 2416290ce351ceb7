import os
import signal
import time

import pandas as pd
import pytest
from aiohttp import web

from stream_connectors import read_ticks
from stream_connectors.errors import InputError
from stream_engine.cli.download import download
from tests.connectors.exchanges.mocks.binance import Binance
from tests.connectors.exchanges.mocks.venue import Trade, now_ms, write_settings

HOUR = 3_600_000


@pytest.fixture
def venue():
    with Binance() as venue:
        yield venue


@pytest.fixture
def fetch(venue, tmp_path, caplog):
    caplog.set_level("INFO", "stream_connectors")

    def fetch(*symbols, since="6h", out="history.parquet", candles=None):
        settings = write_settings(tmp_path / "settings.toml", venue)
        download("binance", list(symbols), since, tmp_path / out, candles, settings)
        return read_ticks(tmp_path / out)

    return fetch


def awkward_trades():
    """Pages end inside a millisecond, one millisecond overfills a page, and there are three quiet hours."""
    start = now_ms() - 6 * HOUR + 60_000
    times = [start + i // 7 * 1000 for i in range(2500)] + [start + HOUR] * 1300
    times += [start + 4 * HOUR + i * 5000 for i in range(1200)]
    return [
        Trade(id, ms, 100.0 + id % 11, side="buy" if id % 3 else "sell") for id, ms in enumerate(times, 1)
    ]


def as_trades(ticks):
    times = (ticks.ts.astype("int64") // 10**6).tolist()
    sides = ticks.side.map({"buy": "buy", "sell": "sell", 1: "buy", -1: "sell"})
    return list(map(Trade, ticks.id, times, ticks.price, ticks["size"], sides))


def test_no_row_is_lost_or_doubled_by_an_empty_page_a_repeated_page_a_429_or_ctrl_c(
    venue, fetch, tmp_path, caplog
):
    venue.past_trades["BTC"] = awkward_trades()
    venue.past_trades["ETH"] = [trade._replace(ms=trade.ms + 1) for trade in awkward_trades()[:2000:2]]
    times = []

    def too_many():
        times.append(time.monotonic())
        body = {"code": -1003, "msg": "Too many requests."}
        return web.json_response(body, status=429, headers={"Retry-After": "1"})

    def ctrl_c():
        times.append(time.monotonic())
        os.kill(os.getpid(), signal.SIGINT)
        return venue.pages[-1]

    venue.faults = {1: list, 3: list, 5: lambda: venue.pages[-2], 6: too_many, 7: ctrl_c, 8: list}
    with pytest.raises(KeyboardInterrupt):
        fetch("BTC/USDT", "ETH/USDT")
    assert times[1] - times[0] >= 1
    assert not (tmp_path / "history.parquet").exists()
    asked_before = len(venue.pages)

    ticks = fetch("BTC/USDT", "binance:ETH/USDT")
    for base, trades in venue.past_trades.items():
        assert as_trades(ticks[ticks.symbol == f"binance:{base}/USDT"]) == trades
    assert pd.read_parquet(tmp_path / "history.parquet").ts.is_monotonic_increasing
    assert venue.pages[1] not in venue.pages[asked_before:], "it went on, and did not start again"
    assert sorted(path.name for path in tmp_path.iterdir()) == ["history.parquet", "settings.toml"]
    assert "less history" not in caplog.text


def test_candles_are_dated_at_their_close_and_the_unfinished_one_is_left_out(venue, fetch, caplog):
    venue.clock_ahead_ms = -(now_ms() % 60_000) - 50_000  # by our clock, its last candle looks finished
    forming = venue.now() // 60_000 * 60_000
    venue.past_candles["BTC"] = [
        (forming - i * 60_000, 100 + (i + 1) % 3, 103 + i % 2, 99 - i % 5, 100 + i % 3, 7)
        for i in range(2400, -1, -1)
    ]
    venue.faults = {2: list}
    ticks = fetch("BTC/USDT", since="2d", out="candles.csv", candles="1m")
    finished = venue.past_candles["BTC"][:-1]
    assert (ticks.ts.astype("int64") // 10**6).tolist() == [candle[0] + 60_000 for candle in finished]
    numbers = ticks[["open", "high", "low", "price", "size", "buy_size"]].to_numpy().tolist()
    assert numbers == [[*candle[1:], 3] for candle in finished]
    assert "binance:BTC/USDT: the exchange gave less history than was asked for" in caplog.text


def test_an_exchange_that_stays_down_ends_the_download_and_an_earlier_start_is_fetched_whole(venue, fetch):
    venue.past_trades["BTC"] = awkward_trades()
    venue.faults = dict.fromkeys(range(2, 10), lambda: web.Response(status=503))
    with pytest.raises(InputError, match="cannot read from binance"):
        fetch("BTC/USDT", since="2h")
    assert as_trades(fetch("BTC/USDT")) == venue.past_trades["BTC"]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"since": "yesterday"}, "write 6h, 30d or 2026-01-31"),
        ({"since": "2200-01-01"}, "not in the past"),
        ({"out": "history.xlsx"}, "end its name in"),
        ({"out": "missing/history.csv"}, "there is no folder"),
        ({"since": "1h"}, "binance gave no trades since"),
    ],
)
def test_a_mistake_is_named_and_leaves_no_file(options, words, fetch, tmp_path):
    with pytest.raises(InputError, match=words):
        fetch("BTC/USDT", **options)
    assert [path.name for path in tmp_path.iterdir()] == ["settings.toml"]
