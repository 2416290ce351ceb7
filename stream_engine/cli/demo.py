"""`demo`: the whole live path, with nothing set up."""

import itertools
import logging
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from stream_engine.cli.engine_options import EngineOptions
from stream_engine.cli.feed import Rate, Speed, pace
from stream_engine.cli.option_groups import with_option_groups
from stream_engine.cli.reader_options import ReaderOptions

if TYPE_CHECKING:
    from stream_engine.service.settings import ServiceConfig

UNATTENDED_SECONDS = 60
FILE_TICKS_A_SECOND = 500

_GENERATED = """\
This data is generated, not from a market. PATTERNS has planted shapes, each followed by a drift: the engine \
should find them and start to make calls. WALK is a random walk, on which it should stay silent."""
_ATTACH = """\
To attach a client of your own (MQTT 3.1.1), in another terminal:
  mosquitto_sub -h {host} -p {port} -t 'signals/#'
  mosquitto_pub -h {host} -p {port} -t ticks/MINE -m 101.5
{ending}, with the scorecard.
"""


@with_option_groups
def demo(
    file: Annotated[Path | None, Argument(help="Ticks to feed; generated ones by default.")] = None,
    seconds: Annotated[
        float | None, Option(min=0, help="Stop after so long; else at Ctrl-C, or the file's end.")
    ] = None,
    speed: Speed = None,
    rate: Rate = None,
    *,
    engine: EngineOptions,
    reading: ReaderOptions,
) -> None:
    """See the engine learn, with no broker, data or network needed.

    Runs a broker on a free loopback port, a feed, the engine and the live view.
    Ends with the scorecard, and keeps nothing.

    \b
    Examples:
      stream-engine demo
      stream-engine demo --seconds 10
      stream-engine demo trades.csv --rate 200 --cost-bps 2
    """
    from rich.console import Console

    from stream_connectors.mqtt.feeding import Feeder, Pace
    from stream_engine.demo import market
    from stream_engine.demo.session import run_demo
    from stream_engine.evaluation.terminal import print_scorecard
    from stream_engine.evaluation.wording import printable

    console = Console()
    if file:
        reader = reading.open_for(engine.settings(), [file], engine.config, live=True)
        ticks, opening = iter(reader), f"Feeding {printable(file.name)}."
    else:
        ticks, opening = market.generated_ticks(), _GENERATED
        if engine.horizon is None and engine.config is None:
            engine.horizon = [str(market.HORIZON)]
        if seconds is None and not sys.stdout.isatty():
            seconds = UNATTENDED_SECONDS
    settings = engine.settings()
    # Arrays spare the embedded broker, but would change the order of a basket's ticks.
    per_message = 1 if settings.baskets else 100
    usual = Pace(rate=FILE_TICKS_A_SECOND) if file else Pace(speed=1)
    feeder = Feeder(
        pace(speed, rate) or usual, per_message=per_message, restamp=not file, features=settings.features
    )
    batches = itertools.chain([next(ticks)], ticks)  # a bad file is told before the wait for the kernels

    def introduce(service: "ServiceConfig") -> None:
        broker = service.endpoint()
        ending = "Ctrl-C ends it" if seconds is None else f"It ends after {seconds:g} s"
        text = _ATTACH.format(host=broker.host, port=broker.port, ending=ending)
        console.print(opening, text, sep="\n", markup=False, highlight=False, emoji=False)

    logging.getLogger("stream_engine.service").setLevel(logging.WARNING)
    cards = run_demo(batches, feeder, settings, seconds, console, introduce)
    console.print()
    print_scorecard(cards)
