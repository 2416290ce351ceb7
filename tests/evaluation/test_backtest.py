"""The backtest's trades, against an audit and however the ticks arrive."""

import itertools
import json

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from stream_connectors.ticks import CLOSE_BAR, LOSS, TickBatch, blank_ticks
from stream_engine import Engine
from stream_engine.cli import app
from stream_engine.config import Config
from stream_engine.config.engine import Horizon
from stream_engine.engine.snapshot import Snapshot
from stream_engine.evaluation.card import EDGE, PREDICTABLE
from tests.evaluation.audit import expected_trades
from tests.evaluation.markets import batch_of, quotes, trades, trend
from tests.evaluation.steps import prices


def uneven(kind, count=6_000):
    """Bursts, equal times, lulls and a few pauses."""
    random, price = np.random.default_rng(0), prices(trend(0, count, 0.95))
    if kind == "candles":
        opens = np.append(100, price[:-1]) * (1 + 1e-5 * random.normal(size=count))
        ends = {"open": opens, "high": np.maximum(opens, price), "low": np.minimum(opens, price)}
        return trades(price, 60 * np.arange(count), **ends)
    seconds = np.cumsum(
        random.choice([0, 0.01, 0.2, 0.5, 3, 400], count, p=[0.1, 0.2, 0.4, 0.247, 0.05, 0.003])
    )
    return quotes(price, random.uniform(0, 2, count), seconds) if kind == "quotes" else trades(price, seconds)


def run(*arguments):
    result = CliRunner().invoke(app, ["replay", *map(str, arguments)], catch_exceptions=False)
    return result.stdout


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        ("quotes", {"horizon": "1,5", "cost_bps": 0.5}),
        ("quotes", {"horizon": "500ms,2s", "latency": "210ms"}),
        ("quotes", {"horizon": "1s,2s", "bar": "1s", "spread_bps": 1.5}),
        ("quotes", {"horizon": "1,2", "bar": "500ms", "latency": "0"}),
        ("trades", {"horizon": "1,5", "spread_bps": 1}),
        ("trades", {"horizon": "1s,2s", "bar": "1s", "spread_bps": 1}),
        ("candles", {"horizon": "1,3", "spread_bps": 1}),
        ("candles", {"horizon": "1,3", "spread_bps": 1, "latency": "1s"}),
        ("candles", {"horizon": "1m,3m", "spread_bps": 1}),
        ("candles", {"horizon": "1m,3m", "spread_bps": 1, "latency": "90s"}),
    ],
)
def test_an_audit_confirms_every_trade_and_they_add_up_to_the_card(tmp_path, kind, settings):
    ticks, config = uneven(kind), Config.build(settings)
    files = {name: tmp_path / f"{name}.parquet" for name in ("ticks", "out", "trades")}
    ticks.to_parquet(files["ticks"])
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in settings.items()]
    card = json.loads(
        run(files["ticks"], "--json", "--out", files["out"], "--trades", files["trades"], *flags)
    )
    signals, made = (pd.read_parquet(files[name]) for name in ("out", "trades"))
    rows = ticks.assign(ts=ticks.ts.dt.as_unit("ns").astype(int)).to_dict("records")

    for label in config.horizons:
        own, figures = signals[signals.horizon == label], card["A"]["by_horizon"][str(label)]
        calls = list(zip(own.ts.astype(int), own.direction, strict=True))
        expected = pd.DataFrame(
            expected_trades(rows, calls, config, Horizon.of(label)), columns=made.columns[2:]
        )
        found = made[made.horizon == label]
        assert len(found) == len(expected) == figures["round_trips"] > 100
        for name in "direction", "signal_ts", "entry_ts", "exit_ts":
            assert found[name].astype(int).tolist() == expected[name].tolist()
        for name in "entry_price", "exit_price", "net_bps":
            assert found[name].tolist() == pytest.approx(expected[name].tolist(), rel=1e-12, abs=1e-8)
        assert (found.entry_ts.array[1:] >= found.exit_ts.array[:-1]).all()
        equity = np.append(0, found.net_bps.cumsum())
        assert figures["total_bps"] == pytest.approx(equity[-1])
        assert figures["net_bps"] == pytest.approx(found.net_bps.mean())
        assert figures["max_drawdown_bps"] == pytest.approx((np.maximum.accumulate(equity) - equity).max())


def fields(made):
    return made[["horizon", "signal_ts", "entry_ts", "entry_price", "exit_ts", "net_bps"]].tolist()


@pytest.mark.parametrize(
    ("kind", "settings"), [("quotes", {"horizon": "1s,2s", "bar": "1s"}), ("trades", {})]
)
def test_batches_and_restarts_change_no_trade(kind, settings):
    batch, whole, engine, made = batch_of(uneven(kind)), Engine(**settings), Engine(**settings), []
    expected = fields(whole.process(batch).trades)
    cuts = np.unique([0, *np.random.default_rng(0).integers(0, 6_000, 300), *range(4_000, 4_200), 6_000])
    for index, (start, end) in enumerate(itertools.pairwise(cuts)):
        made += fields(engine.process(batch.take(slice(start, end))).trades)
        if index % 100 == 99:
            engine = Engine.restore(Snapshot.from_bytes(engine.snapshot().to_bytes()))
    assert made == expected != []
    assert engine.scorecard() == whole.scorecard()


def marker(kind, ts):
    row = blank_ticks(1)
    row["kind"], row["ts"] = kind, ts
    return TickBatch(["A"], row)


def test_bars_closed_by_the_timer_are_traded_as_in_a_replay():
    settings = {"horizon": "1s,2s", "bar": "1s", "bar_grace": "700ms"}
    batch, replayed, live, timed = batch_of(uneven("quotes")), Engine(**settings), Engine(**settings), 0
    replayed.process(batch)
    for index, ts in enumerate(batch.rows["ts"]):
        if (end := live.open_bars().get("A")) and ts > end + live.config.grace_ns:
            timed += len(live.process(marker(CLOSE_BAR, end)).rows)
        live.process(batch.take(slice(index, index + 1)))
    assert timed > 100
    assert live.scorecard() == replayed.scorecard()
    assert live.card("A")["round_trips"] > 100


def steady(count=9_000):
    return quotes(prices(trend(0, count, 0.9)), 0.5)


def inside_a_trade(direction):
    """The rows just after the entry and at the exit of a late trade."""
    batch = batch_of(steady())
    made = Engine().process(batch).trades
    trade = made[made["direction"] == direction][-5]
    return np.searchsorted(batch.rows["ts"], [trade["entry_ts"], trade["exit_ts"]])


def with_prices_times(factor, rows):
    ticks, engine = steady(), Engine()
    ticks.loc[ticks.index[rows], ["bid", "ask"]] *= factor
    return engine.process(batch_of(ticks)).trades["net_bps"], engine.card("A")


def test_a_gain_over_a_split_is_left_out_and_a_loss_is_not():
    net, card = with_prices_times(0.5, slice(inside_a_trade(-1)[0] + 2, None))
    assert (card["left_out"], card["verdict"], net.max() < 200) == (1, EDGE, True)
    assert "1 that gained over a jump" in card["notes"][0]
    net, card = with_prices_times(0.5, slice(inside_a_trade(1)[0] + 2, None))
    assert (card["left_out"], card["verdict"], net.min() < -4_900) == (0, PREDICTABLE, True)


@pytest.mark.parametrize(
    ("at_exit", "factor", "verdict"), [(0, 1.05, EDGE), (1, 1.05, EDGE), (1, 0.1, PREDICTABLE)]
)
def test_a_trade_over_a_bad_print_is_left_out_but_its_loss_counts_in_the_verdict(at_exit, factor, verdict):
    net, card = with_prices_times(factor, [inside_a_trade(1)[at_exit]])
    assert card["left_out"] >= 1
    assert abs(net).max() < 200
    assert card["verdict"] == verdict


def test_no_order_is_filled_at_a_quote_from_before_lost_ticks():
    batch, engine, entered = batch_of(steady()), Engine(), inside_a_trade(1)[0]
    engine.process(batch.take(slice(entered)))
    engine.process(marker(LOSS, batch.rows["ts"][entered - 1]))
    made = engine.process(batch.take(slice(entered, None))).trades
    (trade,) = made[made["signal_ts"] == batch.rows["ts"][entered - 1]]
    assert (trade["entry_ts"], trade["entry_price"]) == batch.rows[["ts", "ask"]][entered].item()


def test_trading_goes_on_after_a_wrong_date():
    ticks, engine = steady(), Engine(horizon="5s")
    ticks.loc[5_000, "ts"] += pd.Timedelta(days=400)
    for row in ticks.itertuples():
        engine.update("A", row.ts, bid=row.bid, ask=row.ask)
    card = engine.card("A")
    assert card["recent"]["round_trips"] > 100
    assert not any("gap" in note for note in card["notes"])


def test_earnings_start_afresh_on_other_terms_but_not_at_another_cost(tmp_path):
    engine, file = Engine(), tmp_path / "state"
    engine.process(batch_of(steady()))
    engine.save(file)
    before = engine.card("A")
    for change in {"latency": "1s"}, {"spread_bps": 1}:
        card = Engine.load(file, **change).card("A")
        assert (card["round_trips"], card["total_bps"], card["verdict"]) == (0, 0, PREDICTABLE)
        assert card["skill"] == before["skill"]
    assert Engine.load(file, latency="0.05s").card("A")["total_bps"] == before["total_bps"]
    dear = Engine.load(file, cost_bps=50).card("A")
    assert dear["net_bps_interval"] == pytest.approx([end - 50 for end in before["net_bps_interval"]])
    assert dear["max_drawdown_bps"] == pytest.approx(-dear["total_bps"])


def test_one_replay_gives_the_earnings_at_other_latencies():
    batch, engine = batch_of(uneven("quotes")), Engine(horizon="1s")
    others = engine.backtest_also([0, 10**9])
    made = engine.process(batch).trades
    assert fields(made) == fields(Engine(horizon="1s").process(batch).trades)
    for place, latency in enumerate(["0", "1s"]):
        alone = Engine(horizon="1s", latency=latency).process(batch).trades
        assert others.account(0, 0, place)[1]["gross"].sum() == pytest.approx(alone["net_bps"].sum())


@pytest.mark.parametrize("ending", ["csv", "jsonl", "parquet"])
def test_scores_rank_each_symbol_and_horizon(tmp_path, ending):
    walk = quotes(prices(np.random.default_rng(0).normal(size=3_000)), 1).assign(symbol="=WALK")
    ticks, engine = pd.concat([walk, steady()], ignore_index=True), Engine(horizon=[1, 5])
    ticks.to_parquet(tmp_path / "ticks.parquet")
    scores, made = (tmp_path / f"{name}.{ending}" for name in ("scores", "trades"))
    shown = run(tmp_path / "ticks.parquet", "--horizon", "1,5", "--scores", scores, "--trades", made)
    read = {
        "csv": pd.read_csv,
        "jsonl": lambda file: pd.read_json(file, lines=True),
        "parquet": pd.read_parquet,
    }
    engine.replay(ticks)
    table, written = engine.scores(), read[ending](scores)
    assert table.symbol.tolist() == ["A", "A", "=WALK", "=WALK"]
    assert written.symbol.iloc[-1] == ("'=WALK" if ending == "csv" else "=WALK")
    pd.testing.assert_frame_equal(written.iloc[:, 1:], table.iloc[:, 1:], check_dtype=False)
    best = engine.card("A", table.horizon[0].item())
    assert (table.total_bps[0], table.recent_skill[0]) == (best["total_bps"], best["recent"]["skill"])
    assert len(read[ending](made)) == table.round_trips.sum()
    assert all(f"{symbol} at {horizon}: " in shown for symbol in ("A", "=WALK") for horizon in (1, 5))
