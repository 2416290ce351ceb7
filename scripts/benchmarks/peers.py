"""What a user of river would write instead of the engine."""

import math
from collections import defaultdict, deque
from collections.abc import Iterable

import numpy as np
import pandas as pd
from river import linear_model

LAGS = (1, 2, 3, 5, 8, 16, 32, 64)


def peer_features(ticks: pd.DataFrame, prices: np.ndarray) -> list[dict[str, float]]:
    """Returns over several lags, the signs of moves and, where the feed has them, queues and takers."""
    level = pd.Series(np.log(prices))
    moves = level.diff().fillna(0).where(lambda move: move.abs() >= 1e-12, 0)
    volatility = np.sqrt((moves**2).ewm(alpha=0.005).mean())
    signs = np.sign(moves)
    columns = {f"return_{lag}": np.tanh(level.diff(lag) / (volatility * lag**0.5)) for lag in LAGS}
    columns["last_move"] = signs.where(signs != 0).ffill()
    columns["mean_move"] = signs.ewm(alpha=0.1).mean()
    if "bid_size" in ticks and ticks["bid_size"].notna().any():
        bid, ask = ticks["bid_size"].ffill(), ticks["ask_size"].ffill()
        columns["imbalance"] = (bid - ask) / (bid + ask)
    if "side" in ticks and ticks["side"].notna().any():
        side = (ticks["side"] == "buy").astype(float) - (ticks["side"] == "sell")
        columns |= {f"side_{rate}": side.ewm(alpha=rate).mean() for rate in (0.3, 0.03)}
    return pd.DataFrame(columns).fillna(0).to_dict("records")


def outcomes(prices: np.ndarray, horizon: int) -> np.ndarray:
    """1, -1 or 0 for each step whose outcome the prices hold."""
    change = prices[horizon:] / prices[:-horizon] - 1
    return np.sign(change) * (np.abs(change) >= 1e-12)


def forecasts(model, features: list[dict[str, float]], known: Iterable[float], horizon: int) -> list[float]:
    """Forecasts each step, having learned the outcome of the one `horizon` steps before."""
    chances = []
    for step, (x, outcome) in enumerate(zip(features, [0] * horizon + list(known), strict=False)):
        if outcome:
            model.learn_one(features[step - horizon], outcome > 0)
        chances.append(model.predict_proba_one(x).get(True, 0.5))
    return chances


class GluedSymbol:
    """The plain features worked out step by step, and a logistic regression for each horizon."""

    def __init__(self, horizons: list[int]) -> None:
        self.lanes = [(horizon, linear_model.LogisticRegression(), deque()) for horizon in horizons]
        self.levels = deque(maxlen=max(LAGS) + 1)
        self.variance = self.last_move = self.mean_move = self.imbalance = 0.0
        self.price, self.bar, self.steps, self.quoted = math.nan, None, 0, False

    def step(self, now: int) -> list[float]:
        levels, price = self.levels, self.price
        move = math.log(price) - levels[-1] if levels else 0.0
        levels.append(math.log(price))
        sign = (move > 0) - (move < 0)
        self.variance += 0.005 * (move * move - self.variance)
        self.last_move, self.mean_move = (
            sign or self.last_move,
            self.mean_move + 0.1 * (sign - self.mean_move),
        )
        x = {"last_move": self.last_move, "mean_move": self.mean_move, "imbalance": self.imbalance}
        for lag in LAGS:
            if lag < len(levels) and self.variance:
                x[lag] = math.tanh((levels[-1] - levels[-1 - lag]) / math.sqrt(self.variance * lag))
        chances = []
        for horizon, model, waiting in self.lanes:
            while waiting and waiting[0][0] <= now:
                _, past, past_price = waiting.popleft()
                if price != past_price:
                    model.learn_one(past, price > past_price)
            waiting.append((now + horizon, x, price))
            chances.append(model.predict_proba_one(x)[True])
        return chances


def glued_market(ticks: pd.DataFrame, bar: str | None, horizons: list) -> list[list[float]]:
    """Takes a market's ticks in order, and forecasts each symbol at each step and horizon."""
    bar_ns = pd.Timedelta(bar).value if bar else 0
    lengths = [pd.Timedelta(horizon).value // bar_ns if bar else horizon for horizon in horizons]
    symbols, signals = defaultdict(lambda: GluedSymbol(lengths)), []
    numbers = ticks.reindex(columns=["price", "bid", "ask", "bid_size", "ask_size"])
    columns = ticks["ts"].astype("int64"), ticks["symbol"], *(numbers[name] for name in numbers)
    for ts, name, price, bid, ask, bid_size, ask_size in zip(
        *(each.tolist() for each in columns), strict=True
    ):
        symbol = symbols[name]
        if bar_ns and symbol.bar != ts // bar_ns:
            if symbol.price > 0:
                signals.append(symbol.step(symbol.bar))
            symbol.bar = ts // bar_ns
        if bid > 0 and ask > 0:
            symbol.price, symbol.quoted = (bid + ask) / 2, True
            if bid_size + ask_size > 0:
                symbol.imbalance = (bid_size - ask_size) / (bid_size + ask_size)
        elif price > 0 and not symbol.quoted:
            symbol.price = price
        if not bar_ns and symbol.price > 0:
            symbol.steps += 1
            signals.append(symbol.step(symbol.steps))
    return signals
