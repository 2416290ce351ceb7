"""The example strategy in an installed freqtrade. .ci/freqtrade runs this, with no network but loopback."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from freqtrade.data.btanalysis import load_backtest_data
from freqtrade.enums import CandleType, RunMode
from freqtrade.resolvers import StrategyResolver

from tests.connectors.exchanges.mocks.binance import Binance

EXAMPLE = Path(__file__).parents[2] / "docs/examples/freqtrade_strategy.py"
PAIR, FORECAST = "BTC/USDT", ["direction", "p_up", "expected_bps"]


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "strategies").mkdir()
    shutil.copy(EXAMPLE, tmp_path / "strategies")
    return tmp_path


def candles(count, wave=0.05):
    """Prices that wander, on a wave of 200 candles."""
    walk = np.random.default_rng(0).normal(0, 0.001, count + 1).cumsum()
    prices = (100 * np.exp(walk + wave * np.sin(np.arange(count + 1) * np.pi / 100))).round(2)
    dates = pd.date_range("2024-01-01", periods=count, freq="5min", tz="UTC", unit="ms")
    opens, closes = prices[:-1], prices[1:]
    ends = {"high": np.maximum(opens, closes) + 0.01, "low": np.minimum(opens, closes) - 0.01}
    return pd.DataFrame({"date": dates, "open": opens, **ends, "close": closes, "volume": 10.0})


def analyst(folder, runmode):
    config = {"strategy": "StreamEngineStrategy", "user_data_dir": folder, "runmode": runmode}
    strategy = StrategyResolver.load_strategy(
        config | {"exchange": {"name": "binance"}, "candle_type_def": CandleType.SPOT}
    )
    strategy.ft_bot_start()
    return lambda window: strategy.analyze_ticker(window.reset_index(drop=True), {"pair": PAIR})


def test_a_backtest_never_looks_ahead_even_after_a_longer_one(folder):
    history, backtest = candles(4000), analyst(folder, RunMode.BACKTEST)
    whole = backtest(history)
    assert whole.enter_long.sum() > 100
    assert whole.p_up.notna().all()
    pd.testing.assert_frame_equal(backtest(history[:3000]), whole[:3000])


def test_live_windows_give_the_backtests_forecasts_also_across_a_restart(folder):
    history = candles(3020)
    expected = analyst(folder, RunMode.BACKTEST)(history)[FORECAST]
    live = analyst(folder, RunMode.DRY_RUN)
    for end in [1000, 1001, 1001, 1002, 1900, 2800, 3000]:
        window = live(history[end - 1000 : end])
        assert window[FORECAST].to_numpy().tolist() == expected[end - 1000 : end].to_numpy().tolist()
    restarted = analyst(folder, RunMode.DRY_RUN)
    assert restarted(history[2000:3000]).enter_long.sum() == 0
    assert (
        restarted(history[2020:])[FORECAST].tail(20).to_numpy().tolist()
        == expected.tail(20).to_numpy().tolist()
    )


def test_freqtrades_own_backtest_trades_a_planted_wave(folder):
    (folder / "data/binance").mkdir(parents=True)
    candles(5000).to_feather(folder / "data/binance/BTC_USDT-5m.feather")
    with Binance() as venue:
        exchange = {"name": "binance", "pair_whitelist": [PAIR], "ccxt_config": venue.settings()}
        config = {"max_open_trades": 1, "stake_currency": "USDT", "stake_amount": 100, "dry_run": True}
        config |= {"entry_pricing": {"price_side": "same"}, "exit_pricing": {"price_side": "same"}}
        config |= {"exchange": exchange, "pairlists": [{"method": "StaticPairList"}]}
        (folder / "config.json").write_text(json.dumps(config))
        options = [
            "--userdir",
            folder,
            "--config",
            folder / "config.json",
            "--strategy",
            "StreamEngineStrategy",
        ]
        subprocess.run([sys.executable, "-m", "freqtrade", "backtesting", *options], check=True)
    trades = load_backtest_data(folder / "backtest_results")
    assert len(trades) > 20
    assert trades.profit_ratio.mean() > 0
    assert trades.trade_duration.max() == 60
