"""A freqtrade strategy that buys on the engine's calls, and sells a horizon later or on a call to fall.

Copy it to user_data/strategies, and run freqtrade with --strategy StreamEngineStrategy.
"""

from pathlib import Path
from urllib.parse import quote

import pandas as pd
from freqtrade.enums import RunMode
from freqtrade.strategy import IStrategy, timeframe_to_minutes

from stream_engine import Engine

FORECAST = ["direction", "p_up", "expected_bps"]


class StreamEngineStrategy(IStrategy):
    INTERFACE_VERSION = 3
    timeframe = "5m"
    stoploss = -0.05
    startup_candle_count = 999  # the candles that a new live bot first learns from

    horizon = 12  # candles
    cost_bps = 20  # the fees of a round trip
    spread_bps = 1

    def __init__(self, config):
        super().__init__(config)
        self.engines = {}
        self.forecasts = {}  # for each pair, by the candle's opening time

    def populate_indicators(self, dataframe, metadata):
        pair = metadata["pair"]
        if self.config["runmode"] in (RunMode.LIVE, RunMode.DRY_RUN):
            forecasts = self.live_forecasts(pair, dataframe)
        else:  # an engine that had seen these candles before would know their future
            forecasts = self.learn(Engine(**self.engine_settings()), pair, dataframe)
        return dataframe.join(forecasts, on="date")

    def populate_entry_trend(self, dataframe, metadata):
        dataframe["enter_long"] = (dataframe["direction"] == 1).astype(int)
        return dataframe

    def populate_exit_trend(self, dataframe, metadata):
        dataframe["exit_long"] = (dataframe["direction"] == -1).astype(int)
        return dataframe

    def custom_exit(self, pair, trade, current_time, **_):
        if current_time - trade.open_date_utc >= self.horizon * self.candle_length():
            return "horizon"
        return None

    def live_forecasts(self, pair, candles):
        """Windows overlap. The engine drops the candles that it has seen, so their forecasts are kept."""
        name = quote(f"{self.symbol(pair)}-{self.timeframe}", safe="")
        state = Path(self.config["user_data_dir"], "stream-engine", f"{name}.state")
        if pair not in self.engines:
            settings = self.engine_settings()
            self.engines[pair] = Engine.load(state, **settings) if state.exists() else Engine(**settings)
        new = self.learn(self.engines[pair], pair, candles)
        state.parent.mkdir(exist_ok=True)
        self.engines[pair].save(state)
        self.forecasts[pair] = pd.concat([self.forecasts.get(pair), new]).tail(len(candles))
        return self.forecasts[pair]

    def learn(self, engine, pair, candles):
        """freqtrade dates a candle at its open, and acts on its row once it has closed."""
        ticks = candles[["open", "high", "low"]].assign(
            price=candles["close"], size=candles["volume"], close_ts=candles["date"] + self.candle_length()
        )
        signals = engine.replay(ticks, symbol=self.symbol(pair))
        return signals.set_index(signals["ts"] - self.candle_length())[FORECAST]

    def engine_settings(self):
        return {"horizon": self.horizon, "cost_bps": self.cost_bps, "spread_bps": self.spread_bps}

    def symbol(self, pair):
        return f"{self.config['exchange']['name']}:{pair}"

    def candle_length(self):
        return pd.Timedelta(minutes=timeframe_to_minutes(self.timeframe))
