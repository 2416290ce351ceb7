"""Changing a running system, and the kinds of state that commands take."""

import pytest

from stream_connectors.errors import InputError
from stream_engine import Config, Engine
from stream_engine.service.store.states import stored_settings
from tests.live import START_NS, tick_messages, unbroken_signals
from tests.service.driving import by_name, deliveries, learn, published, send_all, tick
from tests.service.store.folders import command, verify

TICKS = tick_messages(900, "ABC")
BEFORE, AFTER = deliveries(TICKS)[:600], deliveries(TICKS)[600:]
BASE = {"horizon": ("1s", "2s"), "basket": ("A", "B"), "features": ("x",)}


@pytest.mark.parametrize(
    ("change", "said", "untouched"),
    [
        ({"horizon": ("1s", "2s", "3s")}, "horizon '3s' starts afresh", "ABC"),
        ({"horizon": "1s"}, "horizon '2s' is dropped", "ABC"),
        ({"basket": ("A", "B", "D")}, "basket of 'A', 'B'", "C"),
        ({"basket": ()}, "basket of 'A', 'B'", "C"),
        ({"features": ("x", "y")}, "feature 'y' starts afresh", "ABC"),
        ({"features": ()}, "feature 'x' is dropped", "ABC"),
    ],
)
def test_a_change_keeps_all_that_still_applies(start, state, caplog, change, said, untouched):
    core = start(Config(**BASE))
    learn(core, BEFORE)
    skill = {symbol: core.engine.card(symbol, "1s")["skill"] for symbol in untouched}
    start(Config(**BASE | change))
    core = start(Config(**BASE | change))
    assert said in caplog.text
    assert {symbol: core.engine.card(symbol, "1s")["skill"] for symbol in untouched} == skill
    learn(core, AFTER)
    sent, unbroken = by_name(send_all(core)), unbroken_signals(TICKS, **BASE)
    assert {name for name in sent if name[2] == "1s"} == {name for name in unbroken if name[2] == "1s"}
    assert verify(state) == (len(sent), None)


def test_replay_teaches_a_new_symbol_under_the_stored_settings(start, state, tmp_path):
    core = start(Config(**BASE | {"features": ()}))
    learn(core, BEFORE)
    core.folder.close()
    history = tmp_path / "history.csv"
    history.write_text(
        "ts,symbol,price\n" + "".join(f"{1_600_000_000 + i},NEW,{9 + i % 3}\n" for i in range(50))
    )
    command("replay", history, "--state", state)
    core = start(Config.build(stored_settings(state)))
    learn(core, [*AFTER, *deliveries([tick("ticks/NEW")], 901)])
    sent = by_name(send_all(core))
    assert sent.pop(("NEW", 51, "1s")) and sent.pop(("NEW", 51, "2s"))
    assert sent == unbroken_signals(TICKS, **BASE | {"features": ()})
    assert verify(state) == (602, None)


def test_an_engine_loads_from_the_folder_of_one_that_is_running(start, state):
    core = start(Config(**BASE))
    learn(core, BEFORE)
    assert Engine.load(state).snapshot().to_bytes() == core.engine.snapshot().to_bytes()
    with pytest.raises(InputError, match="holds no state"):
        Engine.load(state.parent)


def test_a_saved_engine_can_be_taught_and_then_run_and_stays_as_it_is(start, state, tmp_path):
    engine = Engine(horizon=3)
    engine.update("A", START_NS - 10**9, 99)
    engine.save(state)
    (tmp_path / "more.csv").write_text("ts,symbol,price\n1700000000,A,101\n")
    command("replay", tmp_path / "more.csv", "--state", state)
    saved = state.read_bytes()
    for seq in 3, 4:
        signals = published(start(Config(horizon=3)), [tick(ts=START_NS + seq)], first_id=seq)
        assert signals[-1][1]["seq"] == seq
    assert (state.read_bytes(), verify(state)) == (saved, (2, None))
    engine.save(state)
    with pytest.raises(InputError, match=r"has changed since .*state\.live"):
        start(Config(horizon=3))
