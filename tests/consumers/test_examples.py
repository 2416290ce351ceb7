import json
import subprocess
import sys
import time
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


def test_the_example_publisher_talks_to_an_engine_in_messages_that_fit_the_schemas(tmp_path):
    with embedded_broker() as url, Listener(url) as listener:
        address = "127.0.0.1", str(Broker(url).port)
        with Serving(tmp_path / "state", url):
            online = listener.wait_for_status(state="online")
            subprocess.run([sys.executable, DOCS / "examples/publisher.py", *address], check=True)
            publish(url, [Publication("ticks/BAD", b"{")])
            signals = listener.wait_for_signals(100)
            wait_for(lambda: listener.rejected and "engines/default/scores/EXAMPLE" in listener.latest)
        offline = listener.wait_for_status(state="offline")

    payloads = {
        "tick": [{"ts": time.time(), "price": "1.5", "id": "a"}, [{"bid": 1, "ask": 0}], 101.5],
        "signal": [json.loads(signals["EXAMPLE", 1, 10]), list(map(json.loads, signals.values()))],
        "status": [online, offline],
        "score": [json.loads(listener.latest["engines/default/scores/EXAMPLE"])],
        "rejected": listener.rejected,
    }
    for kind, examples in payloads.items():
        for example in examples:
            jsonschema.validate(example, schema(kind))
    assert online.keys() <= schema("status")["$defs"]["Status"]["properties"].keys()
