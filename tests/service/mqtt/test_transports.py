"""Every way of reaching a broker, and of being turned away by one."""

import subprocess

import pytest
import trustme

from stream_connectors.mqtt.broker import PASSWORD_VARIABLE, BrokerRefused
from stream_engine.service.mqtt import claim
from stream_engine.service.settings import ServiceConfig
from tests.brokers import free_port, wait_for
from tests.live import Listener, Serving, publish, tick_messages, unbroken_signals
from tests.service.mqtt.scripted_broker import ScriptedBroker
from tests.support import require

TICKS = tick_messages(50)
both_versions = pytest.mark.parametrize("version", ["3.1.1", "5"])


@pytest.fixture(scope="module")
def keys(tmp_path_factory):
    folder, authority = tmp_path_factory.mktemp("keys"), trustme.CA()
    authority.cert_pem.write_to_path(folder / "ca.pem")
    for side, name in ("server", "127.0.0.1"), ("client", "engine"):
        issued = authority.issue_cert(name)
        issued.cert_chain_pems[0].write_to_path(folder / f"{side}.pem")
        issued.private_key_pem.write_to_path(folder / f"{side}.key")
    return folder


def listening(mosquitto, keys, scheme):
    """A broker with a further listener, which demands a client certificate if it is encrypted."""
    port = free_port()
    lines, settings = [f"listener {port} 127.0.0.1"], {}
    if scheme.startswith("ws"):
        lines += ["protocol websockets", "socket_domain ipv4"]
    if scheme in ("mqtts", "wss"):
        lines += [f"cafile {keys}/ca.pem", f"certfile {keys}/server.pem", f"keyfile {keys}/server.key"]
        lines += ["require_certificate true"]
        settings = {
            "ca_file": f"{keys}/ca.pem",
            "cert_file": f"{keys}/client.pem",
            "key_file": f"{keys}/client.key",
        }
    try:
        return mosquitto(*lines), f"{scheme}://127.0.0.1:{port}", settings
    except RuntimeError as failure:
        require("Websockets support not" not in str(failure), "this Mosquitto was built without websockets")
        raise


def refusal(state, url, **settings):
    with pytest.raises(BrokerRefused) as refused, Serving(state, url, **settings) as serving:
        serving.outcome.result(10)
    return str(refused.value)


@both_versions
@pytest.mark.parametrize("scheme", ["mqtt", "mqtts", "ws", "wss"])
def test_signals_come_over_each_transport(mosquitto, keys, state, scheme, version):
    broker, url, settings = listening(mosquitto, keys, scheme)
    with Listener(broker.url) as listener, Serving(state, url, mqtt_version=version, **settings) as serving:
        serving.wait_until_online()
        publish(broker.url, TICKS)
        assert listener.wait_for_signals(len(TICKS)) == unbroken_signals(TICKS)


@both_versions
@pytest.mark.parametrize(
    ("limit", "said"), [({"retain_available": "false"}, "retains no"), ({"max_qos": 0}, "takes only QoS 0")]
)
def test_a_brokers_limits_are_kept_to_and_said(mosquitto, state, caplog, monkeypatch, version, limit, said):
    monkeypatch.setattr(claim, "LISTEN_SECONDS", 0.2)
    url = mosquitto(**limit).url
    with Listener(url) as listener, Serving(state, url, mqtt_version=version) as serving:
        serving.wait_until_online()
        publish(url, TICKS)
        assert listener.wait_for_signals(len(TICKS)) == unbroken_signals(TICKS)
        listener.wait_for_status(state="online", disconnects=0)
    assert said in caplog.text


def test_a_shorter_session_than_was_asked_for_is_said(state, caplog):
    expiry = b"\x11" + (3600).to_bytes(4)
    with ScriptedBroker(properties=expiry) as broker, Serving(state, broker.url) as serving:
        wait_for(serving.service.ready.is_set)
    assert "for only 3600 seconds" in caplog.text
    assert serving.service.monitor.status()["session_seconds"] == 3600


def test_a_certificate_is_checked_by_default(mosquitto, keys, state):
    _, url, settings = listening(mosquitto, keys, "mqtts")
    assert "cannot be trusted" in refusal(state, url, **settings | {"ca_file": None})
    assert "mismatch" in refusal(state, url.replace("127.0.0.1", "localhost"), **settings)


def test_a_missing_client_certificate_is_named(mosquitto, keys, state, caplog):
    _, url, settings = listening(mosquitto, keys, "mqtts")
    try:
        with Serving(state, url, ca_file=settings["ca_file"]) as serving:
            wait_for(lambda: serving.outcome.done() or "--cert-file" in caplog.text)
    except BrokerRefused as refused:  # only if the broker's alert gets through
        assert "--cert-file" in str(refused)
    assert not serving.service.ready.is_set()


@both_versions
def test_a_password_comes_from_the_environment(mosquitto, state, tmp_path, monkeypatch, caplog, version):
    subprocess.run(["mosquitto_passwd", "-c", "-b", tmp_path / "passwords", "me", "s3cret"], check=True)
    url = mosquitto(allow_anonymous="false", password_file=tmp_path / "passwords").url.replace("//", "//me@")
    monkeypatch.setenv(PASSWORD_VARIABLE, "s3cret!")
    said = refusal(state, url, mqtt_version=version)
    assert "refused the credentials" in said
    monkeypatch.setenv(PASSWORD_VARIABLE, "s3cret")
    with caplog.at_level("INFO"), Serving(state, url, mqtt_version=version) as serving:
        serving.wait_until_online()
    assert "online at" in caplog.text
    assert "s3cret" not in said + caplog.text + repr(ServiceConfig(broker=url).endpoint())


def test_a_refused_subscription_is_said(state):
    with ScriptedBroker(granted=0x87) as broker:
        assert "refused the subscription to 'ticks/#'" in refusal(state, broker.url)


def test_refused_signals_are_said_and_kept(mosquitto, state, tmp_path):
    (tmp_path / "acl").write_text("topic ticks/#\ntopic engines/#\n")
    broker = mosquitto(acl_file=tmp_path / "acl")
    with pytest.raises(BrokerRefused, match="access list"), Serving(state, broker.url) as serving:
        serving.wait_until_online()
        publish(broker.url, TICKS)
        serving.outcome.result(10)
    with Serving(state, broker.url, signals_topic="engines/out") as mended:
        wait_for(lambda: mended.counters.published == len(TICKS))
