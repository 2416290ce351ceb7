"""Generated ticks on which the engine trades."""

import numpy as np
import pandas as pd

START = 1_700_000_000  # 22:13:20 UTC


def quotes(count, symbols=("A",), seed=0):
    """About 20 quotes a second for each symbol. The first drifts in spells, and the others follow it late."""
    random = np.random.default_rng(seed)
    drift = np.repeat(random.normal(0, 0.4, count // 40 + 1), 40)[:count]
    lead = drift + random.normal(0, 0.5, count)
    ts = START + random.exponential(0.05, count).cumsum()
    frames = []
    for place, symbol in enumerate(symbols):
        moves = np.roll(lead, 3) / place + random.normal(0, 0.5, count) if place else lead
        mid = 100 * np.exp(1e-4 * moves.cumsum())
        frames.append(pd.DataFrame({"symbol": symbol, "ts": ts, "bid": mid - 0.005, "ask": mid + 0.005}))
    return pd.concat(frames).round({"ts": 3, "bid": 4, "ask": 4}).sort_values("ts", kind="stable")
