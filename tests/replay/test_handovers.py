"""However ticks are handed over, a random walk shows no edge and a true pattern is still found."""

import json
import time

import numpy as np
import pandas as pd
import pytest

from stream_connectors.errors import InputError
from stream_connectors.files import merging
from stream_connectors.files import reader as files
from stream_connectors.files.reader import TickReader
from stream_connectors.messages.payloads import PayloadDecoder
from stream_engine import Engine
from stream_engine.cli.engine_options import EngineOptions
from stream_engine.cli.reader_options import ReaderOptions
from stream_engine.cli.replay import replay
from tests.series import autocorrelated, walk

COUNT = 6000


def windows(ticks):
    return [ticks[max(0, end - 500) : end] for end in range(100, len(ticks) + 1, 100)]


def jittered(ticks):
    return ticks.iloc[np.argsort(np.arange(len(ticks)) + np.random.default_rng(1).uniform(0, 5, len(ticks)))]


def interleaved(ticks):
    return ticks.iloc[np.arange(len(ticks)).reshape(2, -1).T.ravel()]


def pages(ticks):
    return [ticks[start : start + 100][::-1] for start in range(0, len(ticks), 100)]


def rival(ticks):
    """Another market for the same thing: a little dearer, with noise of its own, half a second later."""
    noise = np.random.default_rng(2).normal(size=len(ticks)) * 1e-5
    return ticks.assign(ts=ticks.ts + pd.Timedelta("500ms"), price=ticks.price * 1.001 * (1 + noise))


def records(ticks):
    return ticks.assign(ts=ticks.ts.dt.as_unit("ms").astype("int64")).to_dict("records")


def candles(ticks, seconds, symbol):
    grouped = ticks.set_index("ts").price.resample(f"{seconds}s").ohlc()
    return grouped.reset_index().rename(columns={"close": "price"}).assign(symbol=symbol)


class Ways:
    """Each gives the scorecards of ticks handed over in one way."""

    def __init__(self, folder, capsys):
        self.folder, self.capsys, self.engine = folder, capsys, Engine(horizon=1)

    def frames(self, *tables):
        for table in tables:
            self.engine.replay(table)
        return self.engine.scorecard()

    def updates(self, *tables):
        for tick in records(pd.concat(tables)):
            self.engine.update(**tick)
        return self.engine.scorecard()

    def messages(self, messages):
        decoder = PayloadDecoder()
        for topic, message in messages:
            assert not decoder.add(topic, json.dumps(message).encode(), time.time_ns())
        self.engine.process(decoder.take())
        return self.engine.scorecard()

    def files(self, *tables, **options):
        paths = [self.folder / f"{place}.csv" for place in range(len(tables))]
        for table, path in zip(tables, paths, strict=True):
            table.to_csv(path, index=False)
        given = {name: options.pop(name) for name in ("basket", "candle_time") if name in options}
        engine = EngineOptions(horizon=["1"], **given)
        replay.__wrapped__(paths, as_json=True, engine=engine, reading=ReaderOptions(), **options)
        return json.loads(self.capsys.readouterr().out)

    def twice_into_one_state(self, ticks):
        self.files(ticks, state=self.folder / "state")
        return self.files(ticks, state=self.folder / "state")


def binance(ticks):
    for place, (spot, future) in enumerate(zip(records(ticks), records(rival(ticks)), strict=True)):
        for tick, mark in ((spot, {"M": True}), (future, {"X": "MARKET"})):
            trade = {
                "e": "trade",
                "s": "A",
                "t": place,
                "p": tick["price"],
                "q": 1,
                "T": tick["ts"],
                "m": True,
            }
            yield "ticks/binance", trade | mark


def on_topics(ticks, topics, keys):
    for pair in zip(records(ticks), records(rival(ticks)), strict=True):
        yield from (
            (topic, {key: tick[key] for key in keys}) for topic, tick in zip(topics, pair, strict=True)
        )


def side_by_side(ticks, **column):
    ((name, (one, other)),) = column.items()
    return pd.concat([ticks.assign(**{name: one}), rival(ticks).assign(**{name: other})]).sort_values("ts")


WAYS = {
    "overlapping windows": lambda by, ticks: by.frames(*windows(ticks)),
    "overlapping polls": lambda by, ticks: by.updates(*windows(ticks)),
    "overlapping windows in one file": lambda by, ticks: by.files(pd.concat(windows(ticks))),
    "overlapping files": lambda by, ticks: by.files(ticks[:4000], ticks[2000:]),
    "the same file into one state": lambda by, ticks: by.twice_into_one_state(ticks),
    "batches sent twice": lambda by, ticks: by.messages(
        ("ticks/A", records(page[::-1])) for page in pages(ticks) for _ in range(2)
    ),
    "a jittered table": lambda by, ticks: by.frames(jittered(ticks)),
    "a file that is jittered far down": lambda by, ticks: by.files(
        pd.concat([ticks[:3000], jittered(ticks[3000:])])
    ),
    "interleaved stretches in a file": lambda by, ticks: by.files(interleaved(ticks)),
    "interleaved stretches in a table": lambda by, ticks: by.frames(interleaved(ticks)),
    "newest-first pages in a file": lambda by, ticks: by.files(pd.concat(pages(ticks))),
    "newest-first pages as tables": lambda by, ticks: by.frames(*pages(ticks)),
    "newest-first pages as messages": lambda by, ticks: by.messages(
        ("ticks/A", records(it)) for it in pages(ticks)
    ),
    "spot and futures messages": lambda by, ticks: by.messages(binance(ticks)),
    "topics that end alike": lambda by, ticks: by.messages(
        on_topics(ticks, ("ticks/BTC/USD", "ticks/ETH/USD"), ("ts", "price"))
    ),
    "one symbol on two markets' topics": lambda by, ticks: by.messages(
        on_topics(ticks, ("ticks/spot/A", "ticks/perp/A"), ("ts", "symbol", "price"))
    ),
    "two exchanges in a file": lambda by, ticks: by.files(side_by_side(ticks, exchange=("here", "there"))),
    "two markets in a table": lambda by, ticks: by.frames(side_by_side(ticks, source=("spot", "perp"))),
}


@pytest.fixture
def by(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(files, "_BLOCK_BYTES", 2**16)
    return Ways(tmp_path, capsys)


def ticks_of(correlation):
    return walk(autocorrelated(COUNT, correlation))


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("correlation", [0.0, 0.8])
def test_only_a_true_pattern_is_predictable(by, way, correlation):
    cards = WAYS[way](by, ticks_of(correlation))
    assert {card["verdict"] == "no edge" for card in cards.values()} == {not correlation}
    assert {card["steps"] for card in cards.values()} == {COUNT}


def test_two_files_with_different_trades_for_one_time_are_refused(by):
    with pytest.raises(InputError, match=r"0\.csv and .*1\.csv overlap|1\.csv and .*0\.csv overlap"):
        by.files(ticks_of(0), rival(ticks_of(0)))


@pytest.mark.parametrize(
    "finer", [lambda ticks: ticks, lambda ticks: candles(ticks, 2, "A")], ids=["ticks", "candles"]
)
@pytest.mark.parametrize("one_file", [False, True])
@pytest.mark.parametrize("correlation", [0.0, 0.8])
def test_candles_dated_at_their_open_foretell_nothing_in_a_basket(by, finer, one_file, correlation):
    ticks = ticks_of(correlation)
    tables = [candles(ticks, 10, "SLOW"), finer(ticks)]
    tables = [pd.concat(tables).sort_values("ts", kind="stable")] if one_file else tables
    with pytest.raises(InputError, match="--candle-time"):
        by.files(*tables, basket=["all"])
    cards = by.files(*tables, basket=["all"], candle_time="open")
    assert (cards["A"]["verdict"] == "no edge") == (not correlation)


def test_candles_and_trades_years_apart_are_two_series(by, caplog):
    ticks = ticks_of(0)
    old = candles(ticks, 60, "A").assign(ts=lambda table: table.ts - pd.Timedelta("1000D"))
    assert {name: card["steps"] for name, card in by.files(ticks, old).items()} == {
        "A": 100,
        "ticks:A": COUNT,
    }
    assert "gap of 999 days" in caplog.text


def test_bare_closes_dated_at_their_open_foretell_nothing_in_a_basket(by):
    ticks = ticks_of(0)
    closes = candles(ticks, 60, "SLOW")[["ts", "symbol", "price"]].rename(columns={"price": "close"})
    with pytest.raises(InputError, match="--candle-time"):
        by.files(closes, ticks, basket=["all"])
    out = by.folder / "signals.csv"
    assert by.files(closes, ticks, basket=["all"], candle_time="open", out=out)["A"]["verdict"] == "no edge"
    slow = pd.read_csv(out, parse_dates=["ts"]).query("symbol == 'SLOW'")
    assert slow.ts.tolist() == (closes.ts + pd.Timedelta("60s")).tolist()


@pytest.mark.parametrize("one_file", [False, True])
def test_prices_on_whole_minutes_are_refused_beside_a_finer_member(by, monkeypatch, one_file):
    monkeypatch.setattr(merging, "BATCH_ROWS", 500)  # so that no batch spans many minutes
    ticks = ticks_of(0)
    tables = [candles(ticks, 60, "SLOW")[["ts", "symbol", "price"]], ticks]
    tables = [pd.concat(tables).sort_values("ts", kind="stable")] if one_file else tables
    with pytest.raises(InputError, match="--candle-time"):
        by.files(*tables, basket=["all"])
    assert by.files(*tables, basket=["all"], candle_time="close").keys() == {"A", "SLOW"}


def test_files_of_unlike_paces_may_be_fed_together_outside_a_basket(tmp_path):
    ticks = ticks_of(0)
    ticks.to_csv(tmp_path / "fine.csv", index=False)
    candles(ticks, 60, "SLOW")[["ts", "symbol", "price"]].to_csv(tmp_path / "slow.csv", index=False)
    reader = TickReader(sorted(tmp_path.glob("*.csv")), interleave=True)
    assert sum(len(batch.rows) for batch in reader) > len(ticks)
    with pytest.raises(InputError, match="foretell"):
        list(TickReader(sorted(tmp_path.glob("*.csv")), interleave=True, basket=True))
