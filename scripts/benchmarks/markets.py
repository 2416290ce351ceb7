"""Skill on the six markets, by the method and against the peers that come with their data."""

import runpy
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from stream_connectors import read_ticks
from stream_engine import Engine

# The defaults were chosen on the first three quarters of these symbols' steps.
CHOSEN_ON = {
    "currencies": ("fxcm:EURUSD", "oanda:NZDUSD", "oanda:XAUUSD"),
    "candles_moscow": ("GAZP", "MGNT", "YNDX"),
    "candles_coins": ("ADAUSDT", "BTCUSDT", "LINKUSDT"),
    "depth": ("BTCUSD", "SHARE0"),
    "perpetuals": ("hyperliquid:BTC", "kraken:BTC"),
    "stocks": ("BAC", "SPY"),
}
PEERS = ["glued", "first_release", "expert"]


class Market:
    def __init__(self, data: Path, name: str) -> None:
        folder = data / "markets"
        self._method = runpy.run_path(str(folder / "score.py"))
        peers = pd.read_csv(folder / "peers.tsv", sep="\t", dtype={"horizon": str})
        self.cases = cases = peers[peers["market"] == name].reset_index(drop=True)
        cases["held_out"] = ~cases["symbol"].isin(CHOSEN_ON[name])
        raw, self._ticks = pd.read_parquet(folder / f"{name}.parquet"), read_ticks(folder / f"{name}.parquet")
        self._outcomes = [
            self._method["outcomes"](raw[raw["symbol"] == case.symbol], case.bar, case.horizon)
            for case in cases.itertuples()
        ]
        self.on_clock = cases["bar"][0] != "tick"
        self._settings = {"bar": cases["bar"][0], "horizon": ",".join(cases["horizon"].unique())}
        self._settings |= {} if name == "depth" else {"basket": "all"}
        self._settings |= {"candle_time": "close"} if "open" in raw else {}

    def forecasts(self) -> Iterator[pd.DataFrame]:
        """For each case, the signals and outcomes by time."""
        signals = Engine(**self._settings).replay(self._ticks).astype({"horizon": str}).set_index("ts")
        groups = signals.groupby(["symbol", "horizon"], observed=True)[["p_up", "p_move"]]
        for case, outcome in zip(self.cases.itertuples(), self._outcomes, strict=True):
            yield groups.get_group((case.symbol, case.horizon)).reindex(outcome.index).assign(outcome=outcome)

    def skill(self, steps: pd.DataFrame) -> float:
        return float(self._method["skill"](steps["p_up"], steps["outcome"]))

    def late_skill(self, steps: pd.DataFrame) -> float:
        """Over the last quarter of the steps, since the method leaves out the first fifth of what it gets."""
        return self.skill(steps[-len(steps) * 5 // 16 :])


def ratios(cases: pd.DataFrame) -> pd.Series:
    means = cases.groupby("market", sort=False)[["engine", "expert"]].mean()
    return means["engine"] / means["expert"]


def pooled_steps(forecasts: list[pd.DataFrame]) -> pd.DataFrame:
    """The scored part of each case. An outcome that spans a pause is rare, and counts as level here."""
    return pd.concat([steps[len(steps) // 5 :] for steps in forecasts]).dropna()
