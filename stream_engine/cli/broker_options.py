"""Options of the commands that talk to a broker."""

from typing import TYPE_CHECKING, Annotated

from typer import Option

if TYPE_CHECKING:
    from stream_connectors.mqtt.broker import Broker

BrokerUrl = Annotated[
    str | None, Option(metavar="URL", help="mqtt, mqtts, ws or wss; mqtt://127.0.0.1:1883 by default.")
]
MqttVersion = Annotated[str | None, Option(help="5, 3.1.1, or auto (the default): 5 if the broker has it.")]
Username = Annotated[str | None, Option(help="The password comes from STREAM_ENGINE_PASSWORD.")]
CaFile = Annotated[str | None, Option(metavar="FILE", help="Trust this authority instead of the system's.")]
CertFile = Annotated[str | None, Option(metavar="FILE", help="Our TLS certificate, in PEM.")]
KeyFile = Annotated[str | None, Option(metavar="FILE", help="Its key, unless the same file holds it.")]


def endpoint(
    broker: str | None,
    mqtt_version: str | None,
    username: str | None,
    ca_file: str | None,
    cert_file: str | None,
    key_file: str | None,
) -> "Broker":
    from stream_connectors.mqtt.broker import DEFAULT_URL, Broker

    return Broker(broker or DEFAULT_URL, mqtt_version or "auto", username, ca_file, cert_file, key_file)
