"""One replay from start to finish. Whatever it was asked to write is kept whole or not at all."""

import logging
import os
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from stream_connectors.errors import InputError, quoted
from stream_connectors.files.outputs import replacing
from stream_connectors.files.reader import TickReader
from stream_connectors.ticks import TickBatch
from stream_engine.config import Config
from stream_engine.engine.core import Engine
from stream_engine.evaluation.scorecard import Card
from stream_engine.progress import progress
from stream_engine.records.signal_files import Write, signal_file
from stream_engine.records.signals import SignalBatch, iso_time
from stream_engine.replay.pipeline import stream
from stream_engine.replay.slips import point_out_slips

log = logging.getLogger(__name__)

MOST_THREADS = 8


def replay_files(
    reader: TickReader,
    names: Sequence[str],
    config: Config,
    *,
    out: Path | None = None,
    report: Path | None = None,
    state: Path | None = None,
) -> dict[str, Card]:
    if report and report.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"--report writes a web page; end the name {report} in .html")
    # Files are opened first, so that a bad name wastes no replay. The state is kept last, so that a replay
    # that fails can be run again without teaching the same ticks twice.
    with ExitStack() as state_kept, ExitStack() as report_kept:
        page = report_kept.enter_context(replacing(report)) if report else None
        with ExitStack() as signals_kept:
            write = signals_kept.enter_context(signal_file(out)) if out else lambda _: None
            if state:
                from stream_engine.service.store.folder import warm_start

                engine = state_kept.enter_context(warm_start(state, config))
            else:
                engine = Engine(config)
            if page:
                from stream_engine.report.history import History
                from stream_engine.report.page import render_report

                history = History(engine)
            _run(reader, engine, history.process if page else engine.process, write)
        point_out_slips(engine.symbols, names, config)
        cards = engine.scorecard()
        if page:
            page.write(render_report(history, cards, names).encode())
    return cards


def _run(
    reader: TickReader, engine: Engine, process: Callable[[TickBatch], SignalBatch], write: Write
) -> None:
    engine.threads = min(os.cpu_count() or 1, MOST_THREADS)
    overlap = _Overlap(engine)
    started, earlier_duplicates, done = time.monotonic(), engine.duplicates, 0

    def process_all(ticks: TickBatch) -> SignalBatch:
        nonlocal done
        signals = process(ticks)
        if engine.refused:  # unlike a live feed, a file can be given again, so nothing need be dropped
            limit = engine.config.max_symbols
            raise InputError(f"there are more than {limit:,} symbols; raise max_symbols in a --config file")
        overlap.check(signals)
        done += len(ticks.rows)
        share = reader.progress
        show(share, f"{done:,} ticks, {share:.0%}" if share else f"{done:,} ticks")
        return signals

    with progress() as show:
        stream(reader, process_all, write)
    left_out = {
        "bad rows skipped": reader.skipped,
        "messages that are not ticks": reader.ignored,
        "trades dropped for a repeated id": engine.duplicates - earlier_duplicates,
    }
    counts = "".join(f"; {what}: {count:,}" for what, count in left_out.items() if count)
    log.info("Replayed %s ticks in %.1f s%s.", f"{done:,}", time.monotonic() - started, counts)


class _Overlap:
    """Warns, once, of steps from before the last one that a stored state had learned."""

    def __init__(self, engine: Engine) -> None:
        latest = (engine.gate.latest(slot)["ts"] for slot in range(len(engine.symbols)))
        self._learned_until = np.array([times.max(initial=-(2**63)) for times in latest], np.int64)

    def check(self, signals: SignalBatch) -> None:
        if not len(self._learned_until):
            return
        known = signals.rows[["slot", "ts"]][signals.rows["slot"] < len(self._learned_until)]
        early = known["slot"][known["ts"] < self._learned_until[known["slot"]]]
        if len(early):
            log.warning(
                "The state had already learned %s up to %s, and these ticks begin before that. "
                "Skill on ticks seen twice is not real; for a fair scorecard, use a fresh --state.",
                quoted(signals.symbols[early[0]]),
                iso_time(int(self._learned_until[early[0]])),
            )
            self._learned_until = self._learned_until[:0]
