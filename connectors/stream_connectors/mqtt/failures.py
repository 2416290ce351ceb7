"""Turns the client library's errors into ours, which name the cause and the mend."""

import ssl

import mqttium

from stream_connectors.mqtt.broker import PASSWORD_VARIABLE, Broker, BrokerLost, BrokerRefused

_NOT_LET_IN = {0x04, 0x05, 0x86, 0x87, 0x8A, 0x8C}
_OVER_QUOTA = 0x97
_TAKEN_OVER = 0x8E
_HUNG_UP = (mqttium.NotConnectedError, ConnectionResetError, BrokenPipeError)


def explain(error: BaseException | None, broker: Broker, let_in: bool) -> Exception:
    code = getattr(error, "reason_code", None)
    cause = error.__cause__ if isinstance(error, mqttium.ConnectError) else error
    if isinstance(cause, ssl.SSLCertVerificationError):
        return BrokerRefused(
            f"the certificate of {broker} cannot be trusted: {cause.verify_message}; "
            "check the host's name, and give a private authority's certificate with --ca-file"
        )
    if isinstance(cause, ssl.SSLError) and "ALERT" in str(cause.reason):
        return BrokerRefused(
            f"{broker} refused the TLS handshake ({cause.reason}); check --cert-file and --key-file"
        )
    if isinstance(error, mqttium.ConnectRefusedError) and code in _NOT_LET_IN:
        return BrokerRefused(
            f"{broker} refused the credentials: not authorised; check --username and {PASSWORD_VARIABLE}"
        )
    if isinstance(error, mqttium.PublishRejectedError) and code != _OVER_QUOTA:
        return BrokerRefused(
            f"{broker} refused a message that we published (reason {code:#x}); "
            "allow the topic in the broker's access list"
        )
    if isinstance(error, mqttium.PacketTooLargeError):
        return BrokerRefused(f"a message is too large for {broker}: {error}; raise the broker's limit")
    if isinstance(error, mqttium.BrokerDisconnectError) and code == _TAKEN_OVER:
        return BrokerLost("another client took our session; is a copy of the state folder in use?")
    if isinstance(cause, ConnectionRefusedError):
        return BrokerLost("nothing is listening there")
    if isinstance(cause, _HUNG_UP) or str(cause or "") in ("", "Connection closed"):
        # Under TLS 1.3 a broker's objection follows the handshake, and is often lost as it hangs up.
        doubt = broker.encrypted and not let_in
        return BrokerLost("the connection was closed" + " at once; it may want another --cert-file" * doubt)
    return BrokerLost(str(cause))
