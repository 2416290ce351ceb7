"""`feed`: tick files onto a broker."""

import logging
import math
import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from stream_connectors.errors import InputError, quoted
from stream_engine.cli import options
from stream_engine.cli.broker_options import AccessOptions, BrokerUrl
from stream_engine.cli.option_groups import with_option_groups
from stream_engine.cli.reader_options import FullReaderOptions

if TYPE_CHECKING:
    from stream_connectors.mqtt.feeding import Pace

log = logging.getLogger(__name__)

Speed = Annotated[str | None, Option(metavar="X", help="So many times as fast as recorded, or max.")]
Rate = Annotated[float | None, Option(min=0.001, help="A steady number of ticks a second, instead.")]


@with_option_groups
def feed(
    files: options.TickFiles,
    broker: BrokerUrl = None,
    speed: Speed = None,
    rate: Rate = None,
    now: Annotated[bool, Option("--now", help="Give each tick the time at which it is sent.")] = False,
    batch: Annotated[int, Option(min=1, max=10_000, help="Most ticks of a symbol in one message.")] = 1,
    ticks_topic: Annotated[str | None, Option(help="ticks/{symbol} by default.")] = None,
    config: Annotated[
        Path | None, Option(metavar="FILE.toml", help="Its [fields] table is used, to read JSON.")
    ] = None,
    *,
    reading: FullReaderOptions,
    access: AccessOptions,
) -> None:
    """Publish recorded ticks to a broker, paced by their times.

    \b
    Examples:
      stream-engine feed trades.csv --speed 60
      stream-engine feed a.csv b.csv --broker mqtt://127.0.0.1:1884 --speed max --batch 100
      stream-engine feed trades.csv --rate 500 --now
    """
    import asyncio

    from stream_connectors.mqtt import client as mqtt
    from stream_connectors.mqtt.broker import BrokerLost
    from stream_connectors.mqtt.feeding import Feeder, Pace
    from stream_connectors.mqtt.topics import check_topic

    topic = "ticks/{symbol}" if ticks_topic is None else ticks_topic
    check_topic(topic, "the ticks topic")
    chosen_pace = pace(speed, rate) or Pace(speed=1)
    target = access.endpoint(broker)
    reader = reading.open(files, config, interleave=True)
    feeder = Feeder(chosen_pace, topic, batch, now, reader.features)

    async def send() -> None:
        async with mqtt.connect(target) as connection:
            log.info("feeding %s at %s", topic, target)
            await feeder.send(connection, reader)

    started = time.monotonic()
    try:
        asyncio.run(send())
    except BrokerLost as error:  # sending again could give the engine some ticks twice
        mend = f"it took at least {feeder.confirmed:,} ticks" if feeder.confirmed else "check --broker"
        raise InputError(f"no connection to {target}: {error}; {mend}") from None
    skipped = f"; bad rows skipped: {reader.skipped:,}" if reader.skipped else ""
    log.info("Fed %s ticks in %.1f s%s.", f"{feeder.confirmed:,}", time.monotonic() - started, skipped)


def pace(speed: str | None, rate: float | None) -> "Pace | None":
    from stream_connectors.mqtt.feeding import Pace

    if speed is not None and rate is not None:
        raise InputError("--speed and --rate each set the pace; give one of them")
    if speed is None:
        if rate is not None and math.isnan(rate):
            raise InputError("--rate must be a number of ticks a second")
        return None if rate is None else Pace(rate=rate)
    try:
        times = math.inf if speed.lower() == "max" else float(speed.lower().removesuffix("x"))
    except ValueError:
        times = 0
    if not times > 0:
        raise InputError(f"--speed {quoted(speed)} is not understood; give a number above 0, or max")
    return Pace(speed=times)
