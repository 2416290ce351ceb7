import time

from stream_engine.service.health.monitor import Monitor
from stream_engine.service.settings import ServiceConfig
from tests.service.driving import NOW, SECOND, deliveries, learn, tick


def test_health_tells_the_troubles_apart(start, monkeypatch):
    clock = [NOW]
    monkeypatch.setattr(time, "time_ns", lambda: clock[0])
    monkeypatch.setattr(time, "monotonic", lambda: clock[0] / SECOND)
    core = start()
    monitor = Monitor(ServiceConfig(), core)

    def after(seconds, symbols="", age=0, count=1):
        clock[0] += seconds * SECOND
        ts = clock[0] - age * SECOND
        ticks = [tick(f"ticks/{name}", ts=ts + i, price=9 + i % 7) for i in range(count) for name in symbols]
        if ticks:
            monitor.saw(learn(core, deliveries(ticks)), clock[0])
        monitor.reports()
        return monitor.health

    assert after(0) == "disconnected"
    monitor.go_online()
    assert after(0) == "waiting"
    assert after(1, "A", age=3600) == "lagging"
    assert after(1, "AB") == "warming_up"
    assert after(1, "AB", count=2500) == "ok"
    assert after(61, "A") == "partly_quiet"
    assert monitor.status()["quiet_symbols"] == ["B"]
    assert after(61) == "quiet"
    assert after(3600, "A") == "ok"  # B has gone for good
    core.counters.feed_gaps += 1
    assert after(1, "A") == "ticks_lost"
    assert after(61, "A") == "ok"
