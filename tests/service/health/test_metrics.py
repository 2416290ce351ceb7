import json

from stream_connectors.mqtt.broker import Publication
from tests.brokers import free_port, wait_for
from tests.live import Serving, fetch, publish
from tests.service.driving import TICKS


def test_health_fails_on_a_feed_that_is_silent_or_old(mosquitto, state):
    def answer_to(*ticks):
        publish(broker.url, ticks)
        code, status = fetch(port, "/health")
        return code, json.loads(status)["health"]

    broker, port = mosquitto(), free_port()
    with Serving(state, broker.url, metrics_port=port, quiet_after="300ms") as serving:
        serving.wait_until_online()
        wait_for(lambda: answer_to(TICKS[0]._replace(topic="ticks/OLD")) == (503, "lagging"))
        wait_for(lambda: answer_to(Publication("ticks/A", b"100")) == (200, "partly_quiet"))
        wait_for(lambda: answer_to() == (503, "quiet"))
        metrics = fetch(port, "/metrics")[1]
    assert f"stream_engine_ticks_total {serving.counters.ticks}.0" in metrics
    assert 'stream_engine_health{health="quiet"} 1.0' in metrics
