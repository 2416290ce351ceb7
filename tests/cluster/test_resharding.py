"""The shards here are ordinary services on threads. on_ray.py moves real ones."""

import contextlib
from pathlib import Path

import pytest

from stream_connectors.errors import InputError
from stream_engine import Config, Engine
from stream_engine.cluster import layout, resharding
from stream_engine.cluster.resharding import Resharder
from stream_engine.service.settings import ServiceConfig
from tests.brokers import Mosquitto, mosquitto_program
from tests.live import Listener, Serving, publish, tick_messages, unbroken_signals
from tests.service.store.folders import command, verify
from tests.support import require

SYMBOLS = tuple("ABCDEF")
TICKS = tick_messages(640, SYMBOLS)


@pytest.fixture
def settings(tmp_path):
    require(mosquitto_program(), "no Mosquitto")
    with Mosquitto(tmp_path / "broker") as broker:
        yield ServiceConfig(broker=broker.url, state=str(tmp_path / "state"), symbols=SYMBOLS)


@contextlib.contextmanager
def running(settings, config, shards):
    resharder = Resharder(settings, config, None)
    for step in resharder.steps_to(shards):
        resharder.move_to(step)
    with contextlib.ExitStack() as stack:
        for one in layout.plan(settings, config, shards) if shards else [settings]:
            stack.enter_context(Serving.of(one, config)).wait_until_online()
            if shards:
                layout.note_placed(one, config, "here")
        yield


def test_no_change_of_shards_changes_a_signal_even_of_ticks_sent_meanwhile(settings, monkeypatch):
    config, url = Config(basket=("A", "F"), horizon=(2, 5)), settings.broker
    with Listener(url) as listener:
        for turn, shards in enumerate([None, 2, 3, None]):
            if shards == 3:
                with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
                    patch.setattr(resharding, "_retire", lambda *_: 1 / 0)
                    running(settings, config, shards).__enter__()
            with running(settings, config, shards):
                publish(url, TICKS[160 * turn :][: 160 if turn == 3 else 80])
                listener.wait_for_signals(2 * (160 * turn + (160 if turn == 3 else 80)))
            publish(url, TICKS[160 * turn + 80 :][: 80 * (turn < 3)])
    assert listener.signals == unbroken_signals(TICKS, basket=config.basket, horizon=config.horizon)
    assert verify(Path(settings.state)) == (320, None)


def test_a_symbol_follows_its_new_basket_to_another_shard(settings):
    url, configs = settings.broker, [Config(), Config(basket=("A", "B"))]
    assert len({layout.place_of("B", config, 3) for config in configs}) == 2
    with Listener(url) as listener:
        for turn, config in enumerate(configs):
            with running(settings, config, 3):
                publish(url, TICKS[80 * turn :][:80])
                listener.wait_for_signals(80 * turn + 80)
    assert listener.signals.keys() == unbroken_signals(TICKS[:160]).keys()


def test_history_taught_beside_the_shards_adds_symbols_and_replaces_none(settings, tmp_path):
    url, config, history = settings.broker, Config(horizon=3), tmp_path / "history.csv"
    history.write_text("ts,symbol,price\n1600000000,A,5\n1600000000,NEW,5\n")
    with Listener(url) as listener, running(settings, config, 1):
        publish(url, TICKS[:80])
        listener.wait_for_signals(80)
    command("replay", history, "--state", settings.state)
    with running(settings, config, 1):
        cards = Engine.load(Path(settings.state, "shard-1-of-1")).scorecard()
    assert (cards["NEW"]["steps"], sum(card["steps"] for card in cards.values())) == (1, 81)


def test_nothing_is_moved_while_a_shard_is_away(tmp_path):
    layout.Place(2, 4).note(tmp_path).write_text('{"symbols": ["A"]}')
    resharder = Resharder(ServiceConfig(state=str(tmp_path)), Config(), None)
    with pytest.raises(InputError, match="shard-2-of-4 is on no node here"):
        resharder.move_to(*resharder.steps_to(None))
    assert len(list(tmp_path.iterdir())) == 1
