"""Prints each change of the calls that stand. Usage: python consumer.py [URL]"""

import asyncio
import sys

from stream_connectors import Calls


async def main(url="mqtt://127.0.0.1:1883"):
    async with Calls(url) as calls:
        print("following", url, flush=True)
        async for symbol, horizon, direction, _signal in calls:
            call = {1: "up", -1: "down", 0: "no call"}[direction]
            print(repr(symbol), horizon, call, flush=True)  # act here


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
