"""Prints each change of the call that stands for a symbol. Usage: python consumer.py [HOST [PORT]]"""

import asyncio
import json
import sys
import time
from datetime import datetime

import aiomqtt

STATUS_TOPIC = "engines/default/status"
MAX_AGE_SECONDS = 5


class Calls:
    def __init__(self):
        self.online = False
        self.last_seq = {}
        self.standing = {}  # symbol: (direction, the time of its signal)

    def on_status(self, status):
        if self.online != (status["state"] == "online"):
            self.online = not self.online
            print("engine", status["state"], flush=True)

    def on_signal(self, signal):
        symbol = signal["symbol"]
        if signal["seq"] <= self.last_seq.get(symbol, 0):
            return  # a repeat: signals come at least once
        self.last_seq[symbol] = signal["seq"]
        made = datetime.fromisoformat(signal["ts"]).timestamp()
        self.stand(symbol, signal["direction"], made)

    def review(self):
        for symbol, (direction, made) in self.standing.items():
            self.stand(symbol, direction, made)

    def stand(self, symbol, direction, made):
        if not self.online or abs(time.time() - made) > MAX_AGE_SECONDS:
            direction = 0
        if symbol not in self.standing or direction != self.standing[symbol][0]:
            print(repr(symbol), {1: "up", -1: "down", 0: "no call"}[direction], flush=True)  # act here
        self.standing[symbol] = direction, made


async def listen(calls, host, port):
    while True:
        try:
            async with aiomqtt.Client(host, port) as client:
                await client.subscribe([(STATUS_TOPIC, 1), ("signals/#", 1)])
                async for message in client.messages:
                    body = json.loads(message.payload or b'{"state": "offline"}')
                    if message.topic.matches(STATUS_TOPIC):
                        calls.on_status(body)
                    else:
                        for signal in body if isinstance(body, list) else [body]:
                            calls.on_signal(signal)
        except aiomqtt.MqttError:
            calls.on_status({"state": "offline"})
            await asyncio.sleep(1)


async def main(host="127.0.0.1", port="1883"):
    calls = Calls()
    async with asyncio.TaskGroup() as group:
        group.create_task(listen(calls, host, int(port)))
        while True:  # a call must lapse even if no message comes to say so
            await asyncio.sleep(0.1)
            calls.review()


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
