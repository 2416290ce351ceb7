"""Publishes 100 made-up trades. Usage: python publisher.py [HOST [PORT]]"""

import asyncio
import json
import random
import sys
import time
import uuid

import aiomqtt


async def main(host="127.0.0.1", port="1883"):
    price = 100.0
    async with aiomqtt.Client(host, int(port)) as client:
        for _ in range(100):
            price = round(price + random.choice([-0.01, 0.01]), 2)
            # With an id, a trade that is sent twice counts once. Use the exchange's own.
            trade = {"ts": time.time(), "price": price, "size": 1, "id": uuid.uuid4().hex}
            await client.publish("ticks/EXAMPLE", json.dumps(trade), qos=1)


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
