"""Where a broker is and how to be let in, and the messages that pass to and from it."""

import os
import ssl
from dataclasses import dataclass
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

import msgspec

from stream_connectors.errors import InputError

DEFAULT_URL = "mqtt://127.0.0.1:1883"
USERNAME_VARIABLE = "STREAM_ENGINE_USERNAME"
PASSWORD_VARIABLE = "STREAM_ENGINE_PASSWORD"
KEY_PASSWORD_VARIABLE = "STREAM_ENGINE_KEY_PASSWORD"

_PORTS = {"mqtt": 1883, "mqtts": 8883, "ws": 80, "wss": 443}
_VERSIONS = {"auto": ("5", "3.1.1"), "5": ("5",), "3.1.1": ("3.1.1",)}


class BrokerLost(ConnectionError):
    """The broker cannot be reached, or the connection has ended. Trying again may work."""


class BrokerRefused(InputError):
    """The broker turned us down, or cannot be trusted. Only a person can mend that."""


class Message(msgspec.Struct, gc=False):
    topic: str
    payload: bytes
    arrival_ns: int
    packet_id: int = 0  # 0 at QoS 0
    resent: bool = False  # MQTT's DUP flag
    retained: bool = False


class Publication(NamedTuple):
    topic: str
    payload: bytes
    qos: int = 1
    retain: bool = False


@dataclass(frozen=True)
class Broker:
    """A broker's address and our credentials. Passwords are read from the environment when needed."""

    url: str = DEFAULT_URL
    mqtt_version: str = "auto"
    username: str | None = None
    ca_file: str | None = None
    cert_file: str | None = None
    key_file: str | None = None

    def __post_init__(self) -> None:
        if ":" in self.url.partition("://")[2].rpartition("@")[0]:
            raise InputError(f"keep the password out of the broker's URL; put it in {PASSWORD_VARIABLE}")
        try:
            understood = self.scheme in _PORTS and self.host.encode("idna") and self.port
        except ValueError:
            understood = False
        if not understood:
            raise InputError(
                f"the broker's URL is not understood; write it like {DEFAULT_URL}, "
                "starting with mqtt, mqtts, ws or wss"
            )
        if self.mqtt_version not in _VERSIONS:
            raise InputError(f"MQTT version {self.mqtt_version!r} is not one of {', '.join(_VERSIONS)}")
        if (self.ca_file or self.cert_file or self.key_file) and not self.encrypted:
            raise InputError(f"certificates are given, but {self} is not encrypted; use mqtts:// or wss://")
        if self.key_file and not self.cert_file:
            raise InputError("a key needs its certificate; add --cert-file")
        self.tls()

    def __str__(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{self.scheme}://{host}:{self.port}"

    @property
    def scheme(self) -> str:
        return urlsplit(self.url).scheme

    @property
    def host(self) -> str:
        return urlsplit(self.url).hostname or ""

    @property
    def port(self) -> int:
        given = urlsplit(self.url).port
        return _PORTS[self.scheme] if given is None else given

    @property
    def encrypted(self) -> bool:
        return self.scheme in ("mqtts", "wss")

    @property
    def websocket_url(self) -> str | None:
        if not self.scheme.startswith("ws"):
            return None
        parts = urlsplit(self.url)
        return f"{self}{parts.path or '/mqtt'}{'?' if parts.query else ''}{parts.query}"

    @property
    def versions(self) -> tuple[str, ...]:
        """The versions of MQTT to try, in order."""
        return _VERSIONS[self.mqtt_version]

    def credentials(self) -> tuple[str | None, str | None]:
        name = (
            self.username or unquote(urlsplit(self.url).username or "") or os.environ.get(USERNAME_VARIABLE)
        )
        return (name, os.environ.get(PASSWORD_VARIABLE)) if name else (None, None)

    def tls(self) -> ssl.SSLContext | None:
        """Read afresh for each connection, so that renewed certificates are picked up."""
        if not self.encrypted:
            return None
        try:
            context = ssl.create_default_context(cafile=self.ca_file)
        except OSError as error:
            raise InputError(f"cannot read PEM certificates from {self.ca_file}: {error.strerror}") from None
        if self.cert_file:
            try:
                password = os.environ.get(KEY_PASSWORD_VARIABLE, "")
                context.load_cert_chain(self.cert_file, self.key_file, password)
            except OSError as error:
                raise InputError(
                    f"cannot use the certificate {self.cert_file} with the key in "
                    f"{self.key_file or 'that file'}: {error.strerror}; both must be PEM, "
                    f"and a key's password goes in {KEY_PASSWORD_VARIABLE}"
                ) from None
        return context
