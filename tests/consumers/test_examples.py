import json
import runpy
import subprocess
import sys
import time
from datetime import UTC, datetime
from pathlib import Path

import jsonschema
import pytest

from stream_connectors.mqtt.broker import Broker, Publication
from stream_connectors.mqtt.embedded import embedded_broker
from stream_engine.service.health.messages import schemas
from tests.brokers import wait_for
from tests.live import Listener, Serving, publish

DOCS = Path(__file__).parents[2] / "docs"


def schema(kind):
    return json.loads((DOCS / "schemas" / f"{kind}.json").read_text())


def test_the_published_schemas_are_current():
    stored = {path.stem: schema(path.stem) for path in (DOCS / "schemas").iterdir()}
    assert stored == json.loads(json.dumps(schemas())), "run: stream-engine schema --out docs/schemas"


@pytest.mark.parametrize("wrong", [{"price": -1}, {"price": 1, "side": "long"}, [[1]], 0])
def test_the_tick_schema_rejects(wrong):
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(wrong, schema("tick"))


def test_the_examples_talk_to_an_engine_in_messages_that_fit_the_schemas(tmp_path):
    said = tmp_path / "said"
    with embedded_broker() as url, Listener(url) as listener, said.open("w") as output:
        address = "127.0.0.1", str(Broker(url).port)
        consumer = subprocess.Popen([sys.executable, DOCS / "examples/consumer.py", *address], stdout=output)
        try:
            with Serving(tmp_path / "state", url):
                wait_for(lambda: "engine online" in said.read_text())
                subprocess.run([sys.executable, DOCS / "examples/publisher.py", *address], check=True)
                publish(url, [Publication("ticks/BAD", b"{")])
                signals = listener.wait_for_signals(100)
                wait_for(lambda: listener.rejected and "engines/default/scores/EXAMPLE" in listener.latest)
                online = listener.wait_for_status(state="online")
            wait_for(lambda: "engine offline" in said.read_text())
        finally:
            consumer.kill()
            consumer.wait()
        offline = listener.wait_for_status(state="offline")
    assert said.read_text().splitlines() == ["engine online", "'EXAMPLE' no call", "engine offline"]

    payloads = {
        "tick": [{"ts": time.time(), "price": "1.5", "id": "a"}, [{"bid": 1, "ask": 0}], 101.5],
        "signal": [json.loads(signals["EXAMPLE", 1]), list(map(json.loads, signals.values()))],
        "status": [online, offline],
        "score": [json.loads(listener.latest["engines/default/scores/EXAMPLE"])],
        "rejected": listener.rejected,
    }
    for kind, examples in payloads.items():
        for example in examples:
            jsonschema.validate(example, schema(kind))
    assert online.keys() <= schema("status")["$defs"]["Status"]["properties"].keys()


def test_the_consumer_drops_repeats_and_old_calls_and_those_of_an_engine_that_is_gone(capsys, monkeypatch):
    calls = runpy.run_path(str(DOCS / "examples/consumer.py"))["Calls"]()

    def hear(seq, direction, age=0):
        ts = datetime.fromtimestamp(time.time() - age, UTC).isoformat()
        calls.on_signal({"symbol": "A", "seq": seq, "ts": ts, "direction": direction})
        return capsys.readouterr().out.splitlines()

    calls.on_status({"state": "online"})
    assert hear(1, 1) == ["engine online", "'A' up"]
    assert hear(2, -1) == ["'A' down"]
    assert hear(1, 1) == []
    assert hear(3, 1, age=60) == ["'A' no call"]
    assert hear(4, 1) == ["'A' up"]
    later = time.time() + 6
    monkeypatch.setattr(time, "time", lambda: later)
    calls.review()
    assert hear(5, 1) == ["'A' no call", "'A' up"]
    calls.on_status({"state": "offline"})
    calls.review()
    assert capsys.readouterr().out.splitlines() == ["engine offline", "'A' no call"]
