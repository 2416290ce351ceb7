"""The `stream-engine` command. Each subcommand has a file, and imports what is heavy only when it runs."""

import atexit
import errno
import gc
import io
import logging
import os
import signal
import sys
from typing import Annotated

import typer

from stream_connectors.errors import InputError
from stream_engine.cli import (
    bridge,
    convert,
    demo,
    download,
    export,
    feed,
    replay,
    report,
    run,
    schema,
    study,
    synth,
    tune,
    verify,
    watch,
)
from stream_engine.cli.interrupts import interruptible

app = typer.Typer(
    name="stream-engine", no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None
)


app.command()(demo.demo)
app.command()(run.run)
app.command()(bridge.bridge)
app.command()(download.download)
app.command()(feed.feed)
app.command()(watch.watch)
app.command()(replay.replay)
app.command()(convert.convert)
app.command()(study.study)
app.command()(synth.synth)
app.command()(export.export)
app.command()(verify.verify)
app.command()(report.report)
app.command()(tune.tune)
app.command()(schema.schema)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"stream-engine {version('stream-signal-engine')}")
        raise typer.Exit


@app.callback()
def _root(
    _: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """Turns market ticks into trend forecasts, and says when it has no edge."""


def main() -> None:
    # Importing numba makes many lasting objects, which the collector need not keep walking.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that unfinished output is cleared away
    logging.basicConfig(format="%(message)s")
    for package in ("stream_engine", "stream_connectors"):
        logging.getLogger(package).setLevel(logging.INFO)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a symbol may be beyond the terminal's encoding
    try:
        with interruptible():
            _run_command()
    except InputError as error:
        print(f"stream-engine: {error}", file=sys.stderr)
        sys.exit(2)


def _run_command() -> None:
    try:
        try:
            app(prog_name="stream-engine")
        finally:
            print(end="", flush=True)
    except OSError as error:
        if error.errno not in (errno.EPIPE, errno.ENOSPC, errno.EDQUOT):
            raise
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # or Python tries the write again as it exits
        if error.errno == errno.EPIPE:  # the reader has had enough, as `head` does
            sys.exit(1)
        raise InputError(f"cannot write the output: {error.strerror}; free some space") from None
