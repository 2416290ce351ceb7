import pytest

from stream_connectors.mqtt.broker import Publication
from stream_engine.service.mqtt import claim
from stream_engine.service.mqtt.probes import NameTaken
from tests.brokers import wait_for
from tests.live import Listener, Serving, publish
from tests.service.driving import TICKS


@pytest.mark.parametrize("retains", ["true", "false"])
def test_a_second_engine_of_the_same_name_refuses_and_disturbs_nothing(mosquitto, tmp_path, retains):
    url = mosquitto(retain_available=retains).url
    with Listener(url) as listener, Serving(tmp_path / "first", url) as first:
        first.wait_until_online()
        with pytest.raises(NameTaken, match="its own --name"), Serving(tmp_path / "second", url) as second:
            publish(url, TICKS[:50])
            second.outcome.result(10)
        listener.wait_for_signals(50)
        assert (second.counters.ticks, listener.repeats, listener.status()["state"]) == (0, 0, "online")


def test_a_dead_engines_status_does_not_keep_its_name(mosquitto, state, monkeypatch):
    monkeypatch.setattr(claim, "LISTEN_SECONDS", 0.2)
    url = mosquitto().url
    publish(url, [Publication("engines/default/status", b'{"state":"online"}', retain=True)])
    with Serving(state, url) as serving:
        wait_for(serving.service.ready.is_set)
