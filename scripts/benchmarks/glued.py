"""What a user would write instead: river glued to aiomqtt, with nothing on disk.

Run as `python -m scripts.benchmarks.glued PORT [FILE]`. With a file, each message is flushed to it before
its signal leaves: the least that any durable engine must do.
"""

import asyncio
import json
import math
import os
import socket
import sys
from collections import defaultdict, deque

import aiomqtt
from river import linear_model, preprocessing

LAGS = (1, 2, 3, 5, 8, 16, 32, 64)


class Forecaster:
    """river's scaler and logistic regression on one symbol's lagged returns, each outcome learned late."""

    def __init__(self, horizon=10):
        self.model = preprocessing.StandardScaler() | linear_model.LogisticRegression()
        self.prices = deque(maxlen=max(LAGS) + 1)
        self.waiting = deque()
        self.horizon, self.seq = horizon, 0

    def update(self, price):
        self.seq += 1
        prices = self.prices
        prices.append(math.log(price))
        features = {lag: prices[-1] - prices[-1 - lag] for lag in LAGS if lag < len(prices)}
        self.waiting.append((features, price))
        if len(self.waiting) > self.horizon:
            past_features, past_price = self.waiting.popleft()
            if price != past_price:
                self.model.learn_one(past_features, price > past_price)
        return self.model.predict_proba_one(features)[True]


def open_journal(file):
    """Writing over the same block is the cheapest flush that there is."""
    return os.open(file, os.O_CREAT | os.O_WRONLY)


async def serve(port, file=None):
    journal = file and open_journal(file)
    forecasters, publishing = defaultdict(Forecaster), set()

    def signal(symbol, tick):
        forecaster = forecasters[symbol]
        p_up = forecaster.update(tick["price"])
        return {
            "symbol": symbol,
            "seq": forecaster.seq,
            "ts": tick["ts"],
            "price": tick["price"],
            "p_up": p_up,
        }

    no_delay = [(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)]
    async with aiomqtt.Client(
        "127.0.0.1", port, max_inflight_messages=1000, socket_options=no_delay
    ) as client:
        client.pending_calls_threshold = sys.maxsize
        await client.subscribe("ticks/#", qos=1)
        print("ready", flush=True)
        async for message in client.messages:
            symbol, ticks = message.topic.value.rpartition("/")[2], json.loads(message.payload)
            out = (
                [signal(symbol, tick) for tick in ticks] if isinstance(ticks, list) else signal(symbol, ticks)
            )
            if journal:
                os.pwrite(journal, message.payload, 0)
                os.fdatasync(journal)
            task = asyncio.create_task(
                client.publish(f"signals/{symbol}", json.dumps(out), qos=1, timeout=600)
            )
            publishing.add(task)
            task.add_done_callback(publishing.discard)


if __name__ == "__main__":
    asyncio.run(serve(int(sys.argv[1]), *sys.argv[2:]))
