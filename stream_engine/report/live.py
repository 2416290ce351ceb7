"""The report of a live engine, made by taking a copy of it through its journal again."""

from pathlib import Path

from stream_engine.engine.core import Engine
from stream_engine.report.writing import Report
from stream_engine.service.store.record import Record


def report_on_record(report: Report, record: Record, state: Path) -> None:
    history, cautions = report.history, report.cautions
    engine = record.rerun(history.process)
    if engine is None:
        cautions.add("An earlier version made this record, so the page has prices and calls, but no trades")
        engine = Engine.load(state)
        for signals in record.signals():
            history.note(signals)
    if record.trimmed:
        cautions.add("Older ticks have left the journal, so prices and trades start later than the figures")
    if record.put_away:
        cautions.add(f"Symbols that the engine has put away are left out: {record.put_away:,}")
    counts = {
        "ticks dropped as repeats": engine.duplicates,
        "ticks that came late": int(engine.order.state.tally["out_of_order"].sum()),
        "ticks dropped as undated candles": engine.unfit,
    }
    report.write(engine, engine.scorecard(), f"Live record in {state.resolve().name}", counts)
