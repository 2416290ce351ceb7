"""Options of the commands that talk to a broker."""

import dataclasses
from typing import TYPE_CHECKING, Annotated

from typer import Option

if TYPE_CHECKING:
    from stream_connectors.mqtt.broker import Broker

BrokerUrl = Annotated[
    str | None, Option(metavar="URL", help="mqtt, mqtts, ws or wss; mqtt://127.0.0.1:1883 by default.")
]


@dataclasses.dataclass
class AccessOptions:
    """Each is also a setting of the service. None is an option that was not given."""

    mqtt_version: Annotated[
        str | None, Option(help="5, 3.1.1, or auto (the default): 5 if the broker has it.")
    ] = None
    username: Annotated[str | None, Option(help="The password comes from STREAM_ENGINE_PASSWORD.")] = None
    ca_file: Annotated[
        str | None, Option(metavar="FILE", help="Trust this authority instead of the system's.")
    ] = None
    cert_file: Annotated[str | None, Option(metavar="FILE", help="Our TLS certificate, in PEM.")] = None
    key_file: Annotated[
        str | None, Option(metavar="FILE", help="Its key, unless the same file holds it.")
    ] = None

    def endpoint(self, url: str | None) -> "Broker":
        from stream_connectors.mqtt.broker import DEFAULT_URL, Broker

        version = self.mqtt_version or "auto"
        return Broker(url or DEFAULT_URL, version, self.username, self.ca_file, self.cert_file, self.key_file)
