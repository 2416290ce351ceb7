"""`run --embedded --exchange` against a mock of Binance, in a network namespace with nothing but loopback.

The mock sends the recorded trades and quotes of Binance's spot market, round and round, for two symbols.
"""

import itertools
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import msgspec
import psutil

from scripts.benchmarks.pairs import Row
from stream_connectors import Calls
from tests.brokers import free_port, wait_for
from tests.isolation import ISOLATED
from tests.live import Listener, Running

RATE = 10_000  # messages a second
SECONDS = 20
SLICES = 200  # a second
BASES = "BTC", "ETH"


def slices(data, venue, count):
    """Each slice's messages by channel and market. Every message differs from the last, and so is a tick."""
    lines = (data / "feeds" / "binance_spot.jsonl").read_text().splitlines()
    recorded = [one for line in lines if (one := json.loads(line)["data"]).get("e") != "depthUpdate"]
    numbered = enumerate(itertools.cycle(recorded), 1)
    for _ in range(count):
        now, parts = venue.now(), {}
        for number, message in itertools.islice(numbered, RATE // SLICES):
            base, channel = BASES[number % 2], "trades" if "e" in message else "quotes"
            news = {"t": number, "T": now} if channel == "trades" else {"B": message["B"] + f"{number:07}"}
            parts.setdefault((channel, base), []).append(message | news | {"s": f"{base}USDT"})
        yield parts


def measure(data):
    """How far the last signal lags behind the last message, in ms, and the engine's share of a core."""
    from tests.connectors.exchanges.mocks.binance import Binance
    from tests.connectors.exchanges.mocks.venue import write_settings

    url = f"mqtt://127.0.0.1:{free_port()}"
    with tempfile.TemporaryDirectory() as folder, Binance() as venue:
        options = ["--embedded", "--config", write_settings(Path(folder, "settings.toml"), venue)]
        options += [word for base in BASES for word in ("--exchange", f"binance:{base}/USDT")]
        with Running(folder, url, *options, *sys.argv[2:]) as engine:
            engine.wait_until_online()
            for channel, base in itertools.product(("trades", "quotes"), BASES):
                venue.wait_for_subscription(channel, base)
            with Calls(url), Listener(url, ["engines/+/status"]) as listener:
                process, start = psutil.Process(engine.process.pid), time.perf_counter()
                used = sum(process.cpu_times()[:2])
                for number, parts in enumerate(slices(data, venue, SECONDS * SLICES), 1):
                    for (channel, base), messages in parts.items():
                        venue.send(channel, messages, base)
                    time.sleep(max(start + number / SLICES - time.perf_counter(), 0))
                wait_for(
                    lambda: (now := listener.status())["ticks"] == RATE * SECONDS and not now["unconfirmed"],
                    300,
                )
                behind = time.perf_counter() - start - SECONDS
                return behind, (sum(process.cpu_times()[:2]) - used) / (RATE * SECONDS) * 1e6


def rows(data: Path) -> Iterator[Row]:
    command = [*ISOLATED, sys.executable, "-m", "scripts.benchmarks.exchange", data]
    behind, cost = msgspec.json.decode(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
    what = f"`run --embedded --exchange`, {RATE:,} exchange messages a second for {SECONDS} s"
    yield Row(f"{what}: until the status shows every signal out", "s after the last", behind, target=1.5)
    yield Row("the same, CPU time of engine, bridge and broker", "µs a message", cost, target=1e6 / RATE)


if __name__ == "__main__":
    print(json.dumps(measure(Path(sys.argv[1]))))
