"""Just enough of an MQTT 5 broker, to misbehave on demand."""

import contextlib
import socket
import threading

CONNECT, PUBLISH, PUBACK, SUBSCRIBE = 1, 3, 4, 8


def packet(first_byte, body):
    length, size = bytearray(), len(body)
    while size > 127:
        length.append(size & 127 | 128)
        size >>= 7
    return bytes([first_byte, *length, size]) + body


def delivery(message, packet_id=0, resent=False):
    topic, number = message.topic.encode(), packet_id.to_bytes(2) if packet_id else b""
    first_byte = 0x30 | bool(packet_id) << 1 | resent << 3
    return packet(first_byte, len(topic).to_bytes(2) + topic + number + b"\0" + message.payload)


class ScriptedBroker:
    """Answers a subscription with `granted`, and passes nothing on. It can be told not to confirm.

    It serves one connection at a time, and hangs up on one that subscribes to an engine's own topics.
    """

    def __init__(self, granted=1, properties=b""):
        self.acknowledged, self._properties = 0, properties
        self._granted, self._owed, self._confirming, self._lock = granted, [], True, threading.RLock()
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"mqtt://127.0.0.1:{self._listener.getsockname()[1]}"

    def __enter__(self):
        threading.Thread(target=self._serve, daemon=True).start()
        return self

    def __exit__(self, *_):
        self._listener.close()

    def send(self, packets):
        with self._lock:
            self._socket.sendall(b"".join(packets))

    def set_confirming(self, confirming):
        with self._lock:
            self._confirming = confirming
            if confirming:
                self.send(self._owed)
                self._owed = []

    def _serve(self):
        with contextlib.suppress(OSError):
            while True:
                self._socket, _ = self._listener.accept()
                self._converse()

    def _converse(self):
        with self._socket, self._socket.makefile("rb") as stream, contextlib.suppress(OSError):
            while first := stream.read(1):
                size, shift = 0, 0
                while (digit := stream.read(1)[0]) > 127:
                    size, shift = size | (digit & 127) << shift, shift + 7
                self._answer(first[0], stream.read(size | digit << shift))

    def _answer(self, first_byte, body):
        kind = first_byte >> 4
        if kind == CONNECT:
            self.send([packet(0x20, bytes([0, 0, len(self._properties)]) + self._properties)])
        elif kind == SUBSCRIBE and b"engines/" in body:
            raise ConnectionAbortedError
        elif kind == SUBSCRIBE:
            self.send([packet(0x90, body[:2] + bytes([0, self._granted]))])
        elif kind == PUBACK:
            self.acknowledged += 1
        elif kind == PUBLISH and first_byte & 6:
            at = 2 + int.from_bytes(body[:2])
            with self._lock:
                self._owed.append(packet(0x40, body[at : at + 2]))
                self.set_confirming(self._confirming)
