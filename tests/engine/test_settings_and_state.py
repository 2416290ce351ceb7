import os
import subprocess
import sys

import pytest

from stream_connectors.errors import InputError
from stream_engine import Config, Engine
from stream_engine.config import load_config
from stream_engine.engine import snapshot
from stream_engine.engine.snapshot import DamagedState, Snapshot
from tests.series import market


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"horizn": 5}, "did you mean 'horizon'"),
        ({"network": {"max_node": 5}}, "did you mean 'network.max_nodes'"),
        ({"max_nodes": 5}, "did you mean 'network.max_nodes'"),
        ({"horizon": 0}, "'horizon'.*>= 1, not .?0"),
        ({"cost_bps": float("nan")}, "cost_bps"),
        ({"bar": "5x"}, "50t"),
        ({"basket": ["A"]}, "2 to"),
        ({"basket": [["A", "B"], ["B", "C"]]}, "one basket"),
    ],
)
def test_a_bad_setting_names_its_mend(settings, message):
    with pytest.raises(InputError, match=message):
        Engine(**settings)


def test_flags_win_over_the_file(tmp_path):
    path = tmp_path / "engine.toml"
    path.write_text('horizon = 5\r\nbar = "1m"\r\n[network]\r\nliteral = true\r\n[service]\r\n', "utf-8-sig")
    config = load_config(path, horizon=7, bar=None)
    assert (config.horizon, config.bar_ns, config.network.literal) == (7, 60 * 10**9, True)
    path.write_text("horizon: 5")
    with pytest.raises(InputError, match="not TOML"):
        load_config(path)


@pytest.fixture(scope="module")
def stored():
    engine = Engine()
    engine.replay(market(500))
    return engine.snapshot()


def test_a_symbol_holds_the_promised_memories_in_half_a_mebibyte(stored):
    assert len(stored.to_bytes()) <= 512 * 1024
    config = stored.config
    assert config.receptors.capacity >= 128
    assert config.network.max_nodes >= 24
    assert config.neighbours.capacity >= 1024


def test_damage_is_noticed(stored):
    data = stored.to_bytes()
    for place in (0, 21, 30, 500, len(data) - 1):
        for damaged in (data[:place], data[:place] + bytes([data[place] ^ 1]) + data[place + 1 :]):
            with pytest.raises(DamagedState):
                Snapshot.from_bytes(damaged)


def test_a_later_format_is_refused(stored):
    data = stored._replace(format=snapshot.FORMAT + 1).to_bytes()
    with pytest.raises(InputError, match="later version"):
        Snapshot.from_bytes(data)


def test_only_settings_that_nothing_was_learned_under_may_change(stored):
    assert Engine.restore(stored, Config(cost_bps=3)).config.cost_bps == 3
    with pytest.raises(InputError, match="horizon 10, not 20"):
        Engine.restore(stored, Config(horizon=20))


def test_a_kernel_is_compiled_once_or_each_time_where_nothing_is_writable(tmp_path):
    def compiles(cache):
        code = "from stream_engine.market.moves import Config, Moves; Moves(Config())"
        environment = os.environ | {"STREAM_ENGINE_CACHE": str(cache)}
        done = subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True, check=True)
        return b"Compiling" in done.stderr

    (tmp_path / "file").touch()
    assert [compiles(tmp_path), compiles(tmp_path), compiles(tmp_path / "file" / "cache")] == [1, 0, 1]


def test_a_setting_with_few_choices_names_them():
    with pytest.raises(InputError, match="expected 'all' or a list, not 'A,B'"):
        Engine(basket="A,B")
