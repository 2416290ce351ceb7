"""`watch`: the live view."""

from typing import Annotated

from typer import Option

from stream_connectors.errors import InputError
from stream_engine.cli.broker_options import AccessOptions, BrokerUrl
from stream_engine.cli.option_groups import with_option_groups


@with_option_groups
def watch(
    broker: BrokerUrl = None,
    name: Annotated[str | None, Option(help="Only this engine; all on the broker by default.")] = None,
    signals_topic: Annotated[str, Option(help="As given to run.")] = "signals/{symbol}",
    seconds: Annotated[float | None, Option(min=0, help="Stop after so long; else at Ctrl-C.")] = None,
    *,
    access: AccessOptions,
) -> None:
    """Show a running engine's prices, forecasts and skill. Without a terminal, print plain lines.

    \b
    Examples:
      stream-engine watch
      stream-engine watch --broker mqtts://broker.example --username viewer --name futures
      stream-engine watch --seconds 60 > watch.log
    """
    import asyncio

    from rich.console import Console

    from stream_connectors.mqtt.broker import BrokerLost
    from stream_engine.view.board import Board
    from stream_engine.view.screen import show
    from stream_engine.view.stopping import until_stopped

    board = Board(access.endpoint(broker), name, signals_topic)
    try:
        asyncio.run(until_stopped([board.listen(), show(board, Console())], seconds))
    except BrokerLost as error:
        raise InputError(f"no connection to {board.broker}: {error}; check --broker") from None
