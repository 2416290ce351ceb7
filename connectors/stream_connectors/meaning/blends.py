"""Notices a symbol column under an unknown name, without which instruments would blend into one series."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stream_connectors.errors import Doubt
from stream_connectors.files.arrays import Array, as_text, distinct_texts, to_numpy
from stream_connectors.files.number_columns import likely_numbers
from stream_connectors.files.tables import Table, label
from stream_connectors.meaning.names import words_of
from stream_connectors.times.timing import Timing

_NOT_THE_SYMBOL = {"open", "high", "low", "close", "price", "volume", "interval", "per", "period"}


def refuse_blend(
    table: Table, unnamed: Sequence[int], timing: Timing, priced: int, symbols: Array | None
) -> None:
    """Where a column has the `symbols` already, this looks among the rows of the commonest."""
    if not unnamed:
        return
    times, prices = timing.sampled(table), likely_numbers(table.sample(priced))
    good, role = times.good & (prices > 0) & (prices < np.inf), "symbol" if symbols is None else "market"
    if symbols is not None:
        good &= symbols == np.bincount(symbols).argmax()
    for column in unnamed:
        sample = table.sample(column)
        if _NOT_THE_SYMBOL & set(words_of(table.names[column])) or pa.types.is_floating(sample.type):
            continue
        texts, codes = distinct_texts(sample)
        wordy = all(text.lower().islower() and text.lower() not in ("true", "false") for text in texts)
        if len(texts) == 1:
            blends = wordy and symbols is None and _starts_again(table, column, timing)
        else:
            blends = (wordy or all(text.strip()[:1].isalnum() for text in texts)) and _parts_series(
                codes[good], times.nanoseconds[good], np.log(prices[good]), wordy
            )
        if blends:
            cause = f"{label(table, column)} seems to tell instruments apart, but is not named as the {role}"
            raise Doubt(cause, {column: role}, {column: "_"})


def _parts_series(codes: Array, times: Array, log_prices: Array, wordy: bool) -> bool:
    """Whether the rows make more sense as one series for each code."""
    order = np.argsort(codes, kind="stable")
    within, changes = np.diff(codes[order]) == 0, np.diff(codes) != 0
    if not changes.any() or 3 * within.sum() < len(codes):
        return False
    steps, own_steps = np.diff(times), np.diff(times[order])[within]
    if changes.sum() == (~within).sum():  # in blocks: the clock starts again with each
        return bool((steps[changes] * np.sign(np.median(own_steps)) < 0).mean() > 0.5)
    if wordy and own_steps.all() and 3 * (steps == 0).sum() >= len(steps):
        return True  # a row for each code at each time
    moves, own_moves = np.abs(np.diff(log_prices))[changes], np.abs(np.diff(log_prices[order]))[within]
    return bool(len(moves) > 3 and np.median(moves) > max(0.01, 10 * own_moves.mean()))


def _starts_again(table: Table, column: int, timing: Timing) -> bool:
    """Whether the clock turns back where a column that is constant in the sample first changes."""
    row = 0
    for part in table.scan(column):
        same = to_numpy(pc.equal(as_text(part), as_text(table.sample(column))[0]), bool)
        if not same.all():
            row += int(same.argmin())
            start, last, after = _times_at(table, timing, [0, max(0, row - 1), row])
            return (after - last) * (last - start) < 0
        row += len(part)
    return False


def _times_at(table: Table, timing: Timing, rows: Sequence[int]) -> list[int]:
    cells = {}
    for column in timing.forms:
        found, start = [], 0
        for part in table.scan(column):
            found += [part[row - start : row - start + 1] for row in rows if 0 <= row - start < len(part)]
            if (start := start + len(part)) > rows[-1]:
                break
        cells[column] = pa.concat_arrays(found)
    return [int(ts) for ts in timing.read(cells).nanoseconds]
