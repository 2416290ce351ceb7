"""From an exchange to a consumer, by the commands of the manual."""

import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

from stream_connectors import Calls
from stream_connectors.mqtt.embedded import embedded_broker
from stream_engine.cli import app
from tests.brokers import free_port, wait_for
from tests.connectors.exchanges.mocks.binance import Binance
from tests.connectors.exchanges.mocks.venue import Trade, now_ms, write_settings
from tests.connectors.exchanges.subscriber import ticks_at
from tests.live import Running
from tests.support import COMMAND

CONSUMER = Path(__file__).parents[4] / "docs/examples/consumer.py"
BTC, STEP_MS = "binance:BTC/USDT", 50


def waves(count, seed):
    """Trades that rise and fall by turns, for 10 to 30 seconds at a time, and end in a rise."""
    random = np.random.default_rng(seed)
    moves = np.repeat(np.resize([1, -1], 200), random.integers(200, 600, 200))[:count][::-1]
    prices, start = 1000 + moves.cumsum() / 10, now_ms() - count * STEP_MS
    return [Trade(id, start + id * STEP_MS, round(float(price), 1)) for id, price in enumerate(prices)]


def test_a_call_learned_from_history_reaches_a_consumer_and_goes_when_it_expires_or_the_engine_dies(tmp_path):
    url, said = f"mqtt://127.0.0.1:{free_port()}", tmp_path / "said"
    learning = ["--horizon", "1s,5s", "--basket", "all"]
    with Binance() as venue, said.open("w") as output:
        venue.past_trades |= {"BTC": waves(20_000, 1), "ETH": waves(2000, 2)}
        config, history = (
            str(write_settings(tmp_path / "settings.toml", venue)),
            str(tmp_path / "history.parquet"),
        )
        download = ["download", "binance", "BTC/USDT", "ETH/USDT", "--since", "1h", "--out", history]
        app([*download, "--config", config], standalone_mode=False)
        app(["replay", history, *learning, "--state", str(tmp_path / "state")], standalone_mode=False)
        last = venue.past_trades["BTC"][-1]

        def rise_until(condition):
            nonlocal last
            for _ in range(200):
                last = Trade(last.id + 1, venue.now(), round(last.price + 0.1, 1))
                venue.send("quotes", [venue.quote_message("BTC", last.price - 0.01, last.price + 0.01)])
                venue.send_trades([last])
                time.sleep(STEP_MS / 1000)
                if condition():
                    return
            raise AssertionError(engine.log)

        markets = ["--exchange", BTC, "--exchange", "binance:ETH/USDT"]
        with Running(tmp_path, url, "--embedded", *markets, *learning, "--config", config) as engine:
            engine.wait_until_online()
            consumer = subprocess.Popen([sys.executable, CONSUMER, url], stdout=output)
            try:
                with Calls(url) as calls:
                    wait_for(said.read_text)
                    venue.wait_for_subscription("trades")
                    venue.wait_for_subscription("quotes")
                    rise_until(lambda: calls.direction(BTC) == calls.direction(BTC, "5s") == 1)
                    assert calls.latest(BTC).seq > 20_000
                    wait_for(lambda: calls.direction(BTC) == 0)
                    assert calls.direction(BTC, "5s") == 1
                    engine.kill()
                    wait_for(lambda: calls.direction(BTC, "5s") == 0, seconds=1)
                wait_for(lambda: said.read_text().endswith(f"'{BTC}' 1s no call\n'{BTC}' 5s no call\n"))
            finally:
                consumer.kill()
                consumer.wait()
    assert f"'{BTC}' 1s up" in said.read_text()
    assert "down" not in said.read_text()


def test_the_bridge_command_counts_its_ticks_when_it_is_stopped(tmp_path):
    with Binance() as venue, embedded_broker() as url, ticks_at(url) as ticks:
        options = ["--broker", url, "--config", write_settings(tmp_path / "settings.toml", venue)]
        with subprocess.Popen(
            [*COMMAND, "bridge", "binance", "BTC/USDT", *options], stderr=subprocess.PIPE
        ) as bridge:
            try:
                venue.wait_for_subscription("trades")
                venue.send_trades([Trade(1, venue.now(), 100.0)])
                ticks.wait_for("price", 1)
            finally:
                bridge.send_signal(signal.SIGTERM)
            assert bridge.stderr.read().endswith(b"stopped after 1 ticks, 0 dropped\n")
    assert (bridge.returncode, ticks.topics) == (0, ["ticks/binance"])
