"""The bytes of MQTT 3.1.1's packets. A malformed one raises ValueError or IndexError."""

from typing import NamedTuple

CONNECT, CONNACK, PUBLISH, PUBACK, PUBREC, PUBREL, PUBCOMP = range(1, 8)
SUBSCRIBE, SUBACK, UNSUBSCRIBE, UNSUBACK, PINGREQ, PINGRESP, DISCONNECT = range(8, 15)

DUP = 0x08


class Published(NamedTuple):
    topic: bytes
    payload: bytes
    qos: int
    retain: bool


class Connect(NamedTuple):
    client_id: bytes
    clean: bool
    keep_alive_seconds: int
    will: Published | None


def split(stream: bytearray) -> list[tuple[int, bytes]]:
    """Takes the whole packets off the front of the stream, and gives each one's first byte and body."""
    packets, start, size = [], 0, len(stream)
    while start + 2 <= size:
        at, length, shift = start + 1, 0, 0
        while at < size and stream[at] & 0x80:
            length, at, shift = length | (stream[at] & 0x7F) << shift, at + 1, shift + 7
            if shift > 21:
                raise ValueError("a packet's length has more than four bytes")
        if at == size or (end := at + 1 + (length | stream[at] << shift)) > size:
            break
        packets.append((stream[start], bytes(stream[at + 1 : end])))
        start = end
    del stream[:start]
    return packets


def packet(kind: int, body: bytes = b"", flags: int = 0) -> bytes:
    head, length = bytearray([kind << 4 | flags]), len(body)
    while length > 0x7F:
        head.append(length & 0x7F | 0x80)
        length >>= 7
    head.append(length)
    return bytes(head) + body


def publish_packet(message: Published, packet_id: bytes = b"", flags: int = 0) -> bytes:
    """At QoS 1 if it has a packet id, and otherwise at QoS 0."""
    body = b"".join((len(message.topic).to_bytes(2), message.topic, packet_id, message.payload))
    return packet(PUBLISH, body, flags | bool(packet_id) << 1 | message.retain)


def read_string(body: bytes, at: int) -> tuple[bytes, int]:
    """The string at that place, and the place after it."""
    end = at + 2 + (body[at] << 8 | body[at + 1])
    if end > len(body):
        raise ValueError("a string runs past the end of its packet")
    return body[at + 2 : end], end


def read_publish(first: int, body: bytes) -> tuple[Published, bytes]:
    """The message and its packet id, which is empty at QoS 0."""
    (topic, at), qos = read_string(body, 0), first >> 1 & 3
    end = at + 2 if qos else at
    if qos == 3 or end > len(body):
        raise ValueError("a malformed PUBLISH")
    return Published(topic, body[end:], qos, bool(first & 1)), body[at:end]


def read_connect(body: bytes) -> Connect | None:
    """None if it is of another version of MQTT."""
    if not body.startswith(b"\0\4MQTT\4"):
        return None
    flags, (client_id, at), will = body[7], read_string(body, 10), None
    if flags & 0x04:
        topic, at = read_string(body, at)
        will = Published(topic, read_string(body, at)[0], flags >> 3 & 3, bool(flags & 0x20))
    return Connect(client_id, bool(flags & 0x02), int.from_bytes(body[8:10]), will)


def read_filters(body: bytes, with_qos: bool) -> list[tuple[str, int]]:
    """The topic filters of a SUBSCRIBE, each with its QoS, or of an UNSUBSCRIBE."""
    filters, at = [], 2
    while at < len(body):
        text, at = read_string(body, at)
        filters.append((text.decode(), body[at] if with_qos else 0))
        at += with_qos
    return filters
