"""One replay from start to finish. Whatever it was asked to write is kept whole or not at all."""

import functools
import logging
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path

from stream_connectors.files.reader import TickReader
from stream_connectors.ticks import TickBatch
from stream_engine.config import Config
from stream_engine.engine.core import Engine
from stream_engine.evaluation.card import Card
from stream_engine.evaluation.scores import score_file
from stream_engine.progress import progress
from stream_engine.records.signal_files import Write, signal_file, trade_file
from stream_engine.records.signals import SignalBatch
from stream_engine.replay.hints import give_hints
from stream_engine.replay.pipeline import stream
from stream_engine.replay.read_ahead import ReadAhead

log = logging.getLogger(__name__)


def replay_files(
    reader: TickReader,
    names: Sequence[str],
    config: Config,
    *,
    out: Path | None = None,
    trades: Path | None = None,
    scores: Path | None = None,
    report: Path | None = None,
    state: Path | None = None,
) -> dict[str, Card]:
    # Files are opened first, so that a bad name wastes no replay. The state is kept last, so that a replay
    # that fails can be run again without teaching the same ticks twice.
    with ExitStack() as state_kept, ExitStack() as report_kept:
        if report:
            from stream_engine.report.writing import replay_title, report_file

        page = report_kept.enter_context(report_file(report)) if report else None
        write_scores = report_kept.enter_context(score_file(scores, config.horizons)) if scores else None
        with ExitStack() as signals_kept:
            wanted = (signal_file, out), (trade_file, trades)
            writers = [
                signals_kept.enter_context(file(path, config.horizons)) for file, path in wanted if path
            ]
            members: set[str] = set()  # of the stored baskets, who stay although these files lack them
            if state:
                from stream_engine.service.store.states import stored_markets, stored_settings, warm_start

                reader.known_markets = stored_markets(state)
                if config.basket == "all":
                    members = members.union(*Config.build(stored_settings(state)).baskets)
            ticks = ReadAhead(reader) if config.basket == "all" else reader
            if isinstance(ticks, ReadAhead):
                config = config.with_symbols(ticks.symbols | members)
            if state:

                def symbols_to_come() -> set[str]:
                    nonlocal ticks
                    ticks = ticks if isinstance(ticks, ReadAhead) else ReadAhead(reader)
                    return ticks.symbols

                engine = state_kept.enter_context(warm_start(state, config, symbols_to_come))
            else:
                engine = Engine(config)
            process = functools.partial(page.history.process, engine) if page else engine.process
            cautions = _run(reader, ticks, engine, process, writers)
            engine.markets = reader.markets
        give_hints(engine, names)
        cards = engine.scorecard()
        if write_scores:
            write_scores(cards)
        if page:
            page.write(engine, cards, replay_title(names), cautions)
    return cards


def _run(
    reader: TickReader,
    ticks: TickReader | ReadAhead,
    engine: Engine,
    process: Callable[[TickBatch], SignalBatch],
    writers: Sequence[Write],
) -> dict[str, int]:
    """Gives the counts of the faults in the input."""
    watch, started, done = engine.order_watch(), time.monotonic(), 0

    def process_all(batch: TickBatch) -> SignalBatch:
        nonlocal done
        signals = process(batch)
        watch.check()  # unlike a live feed, a file can be given again, so nothing need be dropped
        done += len(batch.rows)
        share = ticks.progress
        show(share, f"{done:,} ticks, {share:.0%}" if share else f"{done:,} ticks")
        return signals

    with progress() as show:
        stream(ticks, process_all, lambda signals: [write(signals) for write in writers])
    cautions = {
        "bad rows skipped": reader.skipped,
        "messages that are not ticks": reader.ignored,
        "ticks dropped as repeats": reader.repeats + watch.count("repeats"),
        "ticks that came late": watch.count("out_of_order"),
    }
    counts = "".join(f"; {what}: {count:,}" for what, count in cautions.items() if count)
    log.info("Replayed %s ticks in %.1f s%s.", f"{done:,}", time.monotonic() - started, counts)
    return cautions
