"""Replays that go on from one another."""

import json

import pandas as pd
import pytest

from stream_connectors.mqtt.broker import Message
from stream_engine import Engine
from stream_engine.config import Config
from stream_engine.service.core import Core
from stream_engine.service.settings import ServiceConfig
from tests.replay.test_replay import replay, saved, trending_ticks

PRICES = {"binance": 100, "okx": 101}


def day(number, *exchanges):
    ticks = trending_ticks(50, exchanges).rename(columns={"symbol": "exchange"})
    return ticks.assign(ts=ticks["ts"] + 86_400 * number, symbol="BTC", price=ticks["exchange"].map(PRICES))


def prices_by_symbol(signals):
    return dict(signals[["symbol", "price"]].drop_duplicates().to_numpy())


@pytest.mark.parametrize("in_a_file", [False, True])
def test_markets_keep_their_names_whichever_comes_first_next_time(tmp_path, in_a_file):
    state, out, names = tmp_path / "state", tmp_path / "out.csv", {"BTC": 100, "okx:BTC": 101}
    if in_a_file:
        Engine().save(state)
    replay(saved(day(0, "binance", "okx"), tmp_path / "0.csv"), "--state", state)
    replay(saved(day(1, "okx", "binance"), tmp_path / "1.csv"), "--state", state, "--out", out)
    assert prices_by_symbol(pd.read_csv(out)) == names
    assert prices_by_symbol(Engine.load(state).replay(day(2, "okx", "binance"))) == names

    core = Core(ServiceConfig.build({"state": str(state)}), Config())
    core.folder.close()
    payload = json.dumps({"exchange": "okx", "symbol": "BTC", "price": 101}).encode()
    assert core.intake.decode([Message("ticks/all", payload, 18 * 10**17, 1)], False).symbols == ["okx:BTC"]


def test_markets_keep_their_names_from_table_to_table():
    engine = Engine()
    first = prices_by_symbol(engine.replay(day(0, "binance", "okx")))
    assert prices_by_symbol(engine.replay(day(1, "okx", "binance"))) == first


def test_the_basket_all_keeps_the_stored_members_that_a_file_lacks(tmp_path):
    for number, symbols in enumerate(["AB", "C"]):
        file = saved(trending_ticks(50, list(symbols)), tmp_path / f"{number}.csv")
        replay(file, "--basket", "all", "--state", tmp_path / "state")
    assert Engine.load(tmp_path / "state").config.baskets == (("A", "B", "C"),)
