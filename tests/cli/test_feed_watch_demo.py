import math

import msgspec
import numpy as np
import pandas as pd
import pytest

from stream_connectors.errors import InputError
from stream_connectors.files.reader import TickReader
from stream_connectors.mqtt.embedded import embedded_broker
from stream_engine import Engine
from stream_engine.cli import app
from stream_engine.cli.feed import pace
from tests.brokers import free_port
from tests.live import START_NS, Listener, Serving
from tests.support import run_command


def in_process(*words):
    app(list(map(str, words)), standalone_mode=False)


@pytest.fixture
def ticks_file(tmp_path):
    prices = 100 * np.exp(np.random.default_rng(0).normal(0, 1e-4, 300).cumsum())
    ticks = pd.DataFrame({"symbol": ["A/B", 'é"\n1'] * 150, "ts": START_NS + 1001 * np.arange(300)})
    ticks.assign(price=prices, size=1 / 3, side="buy", bid=prices - 0.01, id=range(300)).to_parquet(
        tmp_path / "ticks.parquet"
    )
    return tmp_path / "ticks.parquet"


@pytest.mark.parametrize("batch", [1, 7])
def test_a_fed_file_gives_the_signals_of_its_replay(ticks_file, tmp_path, batch):
    engine = Engine()
    replayed = [signal for ticks in TickReader(ticks_file) for signal in engine.process(ticks).signals()]
    with embedded_broker() as url, Listener(url) as listener, Serving(tmp_path / "state", url) as serving:
        serving.wait_until_online()
        in_process("feed", ticks_file, "--broker", url, "--speed", "max", "--batch", batch)
        heard = listener.wait_for_signals(300)
        assert serving.counters.messages == 2 * math.ceil(150 / batch)
    assert heard == {(one.symbol, one.seq, one.horizon): msgspec.json.encode(one) for one in replayed}


@pytest.mark.parametrize("given", [("0", None), ("fast", None), ("nan", None), ("2", 5), (None, math.nan)])
def test_a_bad_pace_is_refused(given):
    with pytest.raises(InputError, match=r"--speed|--rate"):
        pace(*given)


def test_with_no_broker_feed_and_watch_say_so(ticks_file):
    url = f"mqtt://127.0.0.1:{free_port()}"
    for command in ["feed", ticks_file], ["watch"]:
        with pytest.raises(InputError, match="nothing is listening"):
            in_process(*command, "--broker", url)


def test_demo_prints_plain_lines_and_ends_with_the_scorecard():
    result = run_command("demo", "--seconds", 3, timeout=200)
    assert result.returncode == 0, result.stderr
    for words in "is generated", "mosquitto_sub -h 127.0.0.1", "PATTERNS: price", "ticks/s", "WALK: no edge":
        assert words in result.stdout
    assert "\x1b" not in result.stdout


def test_demo_of_a_file_ends_with_the_file(ticks_file):
    result = run_command("demo", ticks_file, timeout=200)
    assert result.returncode == 0, result.stderr
    assert result.stdout.count("in 150 steps") == 2
