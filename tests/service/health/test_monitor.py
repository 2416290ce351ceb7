from stream_engine.service.health.monitor import Monitor
from stream_engine.service.settings import ServiceConfig
from tests.live import tick_messages
from tests.service.driving import NOW, TICKS, deliveries, learn


def test_health_tells_the_troubles_apart(start, monkeypatch):
    core = start()
    monitor = Monitor(ServiceConfig(quiet_after="5s"), core)
    seen = [monitor.health]
    monitor.connected = True
    seen.append(monitor.health)
    for ticks in TICKS[:2], tick_messages(5000):
        monitor.saw(learn(core, deliveries(ticks)), NOW)
        seen.append(monitor.health)
    monitor._last_tick_at -= 6
    assert [*seen, monitor.health] == ["disconnected", "waiting", "warming_up", "ok", "quiet"]
