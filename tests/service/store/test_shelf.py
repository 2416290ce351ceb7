import json
import random

from stream_engine import Config, Engine
from stream_engine.service.store import folder
from tests.live import tick_messages, unbroken_signals
from tests.service.driving import by_name, deliveries, learn, published, send_all, tick
from tests.service.store.folders import command, verify

SYMBOLS = "ABCDEFG"
SMALL = Config(max_symbols=4, basket=("A", "B"), horizon=("1s", "2s"))


def test_symbols_that_come_back_go_on_as_if_they_had_never_left(start, state):
    ticks = [message for seed in range(4) for message in tick_messages(60, SYMBOLS, seed, first=60 * seed)]
    messages, chance, sent, core = deliveries(ticks), random.Random(0), [], start(SMALL)
    while messages:
        count = chance.randint(1, 30)
        learn(core, messages[:count])
        del messages[:count]
        assert len(core.engine.symbols) <= 4
        if chance.random() < 0.3:
            core.begin_checkpoint()()
        if chance.random() < 0.3:
            core = start(SMALL)
        sent += send_all(core)
        core.tidy()
    assert by_name(sent) == unbroken_signals(ticks, basket=SMALL.basket, horizon=SMALL.horizon)
    assert verify(state) == (2 * len(ticks), None)


def test_the_symbol_that_ticked_longest_ago_leaves_and_a_crash_before_the_commit_loses_nothing(start):
    config = Config(max_symbols=2)
    core = start(config)
    published(core, [tick(f"ticks/{name}", ts=1_700_000_000 + i) for i, name in enumerate("ABAC")][:3])
    published(core, [tick("ticks/C")], first_id=4)
    assert (core.engine.symbols, core.journal.shelved_symbols()) == (["A", "C"], ["B"])
    core.tidy()
    again = [tick(f"ticks/{name}", ts=1_700_000_009) for name in "BCAB"]
    core.receive(deliveries(again, 5))
    signals = published(start(config), again, first_id=5, resent=True)
    assert [(one["symbol"], one["seq"]) for _, one in signals] == [("B", 2), ("C", 2), ("A", 3), ("B", 3)]


def test_only_baskets_that_fill_every_slot_turn_a_symbol_away(start):
    core = start(Config(max_symbols=2, basket=("A", "B")))
    assert len(published(core, [tick(f"ticks/{symbol}") for symbol in "ABCA"])) == 3
    assert "max_symbols is 2" in core.intake.rejections[0].fault


def test_a_symbol_outlasts_changes_of_every_horizon_and_of_the_limit_while_it_is_away(start, state):
    published(start(Config(horizon=3)), [tick("ticks/A"), tick("ticks/B", ts=1_700_000_001)])
    for horizon in 3, (3, 5), 5:
        (core := start(Config(horizon=horizon, max_symbols=1))).begin_checkpoint()()
        send_all(core)
    [(_, signal)] = published(core, [tick("ticks/A", ts=1_700_000_002)], first_id=3)
    assert (signal["seq"], signal["horizon"]) == (2, 5)
    assert verify(state) == (3, None)


def test_replay_teaches_a_symbol_that_was_put_away(start, state, tmp_path):
    core = start(Config(max_symbols=1))
    published(core, [tick("ticks/A"), tick("ticks/B")])
    core.folder.close()
    (tmp_path / "more.csv").write_text("ts,symbol,price\n1700000001,A,101\n")
    cards = json.loads(command("replay", tmp_path / "more.csv", "--state", state, "--json").stdout)
    assert cards["A"]["steps"] == 2
    assert start(Config(max_symbols=1)).journal.shelved_symbols() == ["B"]


def test_many_young_symbols_make_a_small_checkpoint_which_a_child_writes(start, state):
    core, count = start(), 2 * folder.MOST_SYMBOLS_COPIED
    published(core, [tick(f"ticks/S{number}") for number in range(count)])
    write, before = core.begin_checkpoint(), core.engine.snapshot().to_bytes()
    published(core, [tick("ticks/S0", price=101)], first_id=count + 1)
    write()
    checkpoint = max(state.glob("checkpoint-*"))
    assert checkpoint.stat().st_size < 2000 * count
    assert Engine.load(checkpoint).snapshot().to_bytes() == before
