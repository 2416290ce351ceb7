import asyncio
import json
import time

import numpy as np
import pandas as pd
import pytest

from stream_connectors.mqtt.feeding import Feeder, Pace
from stream_connectors.ticks import TickBatch, blank_ticks
from tests.live import START_NS


@pytest.mark.parametrize(
    ("chosen", "due"), [(Pace(speed=10), [0, 0.1, 0.1, 0.3]), (Pace(rate=20), [0, 0.05, 0.1, 0.15])]
)
def test_no_tick_is_sent_early_or_out_of_order(chosen, due):
    rows = blank_ticks(4)
    rows["ts"], rows["price"] = START_NS + np.array([0, 1, -5, 3]) * 10**9, [1, 2, 3, 4]
    sent = []

    class Recording:
        async def publish(self, messages):
            sent.extend((time.time(), json.loads(message.payload)) for message in messages)

        async def confirm(self, _):
            pass

    start, feeder = time.time(), Feeder(chosen, restamp=True)
    asyncio.run(feeder.send(Recording(), [TickBatch(["A"], rows[:2]), TickBatch(["A"], rows[2:])]))
    assert [tick["price"] for _, tick in sent] == [1, 2, 3, 4]
    assert all(at - start >= seconds for (at, _), seconds in zip(sent, due, strict=True))
    assert all(start - 1e-3 <= pd.Timestamp(tick["ts"]).timestamp() <= at for at, tick in sent)
    assert feeder.confirmed == 4
