"""What a user of river would write instead of the engine."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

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
