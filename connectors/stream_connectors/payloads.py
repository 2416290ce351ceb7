"""Message payloads into ticks."""

import msgspec
import numpy as np

from stream_connectors.errors import InputError
from stream_connectors.ticks import FIELDS, TICK, TickBatch, pack_tick
from stream_connectors.times import find_zone

MAX_PAYLOAD_BYTES = 16 * 2**20


class PayloadDecoder:
    def __init__(self, fields=None, tz="UTC"):
        self.zone, self.ignored, self._symbols, self._rows = find_zone(tz), 0, {}, bytearray()

    def add(self, topic, payload, arrival_ns):
        try:
            message = msgspec.json.decode(payload)
        except (ValueError, RecursionError) as error:
            return [str(error)]
        faults = []
        for item in message if isinstance(message, list) else [message]:
            try:
                self.add_tick(
                    item if isinstance(item, dict) else {"price": item}, topic.rpartition("/")[2], arrival_ns
                )
            except InputError as error:
                faults.append(str(error))
        return faults

    def add_tick(self, tick, symbol, arrival_ns):
        if "p_up" in tick:
            self.ignored += 1
            return
        index = self._symbols.setdefault(str(tick.get("symbol") or symbol), len(self._symbols))
        self._rows += pack_tick(index, tick.get("ts", arrival_ns), *map(tick.get, FIELDS[2:]), self.zone)

    def take(self):
        batch = TickBatch(list(self._symbols), np.frombuffer(self._rows, TICK))
        self._symbols, self._rows = {}, bytearray()
        return batch
