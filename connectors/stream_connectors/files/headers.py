"""Finds the header among the first rows of a table, under titles and over units."""

import itertools
import re
from collections.abc import Sequence
from typing import NamedTuple

from stream_connectors.meaning.layouts import has_price, meanings_of
from stream_connectors.meaning.names import is_unit, meaning_of
from stream_connectors.validation import symbol_name

Row = Sequence[str]

_NUMERIC = re.compile(r"[-+$€£¥]?\s*[.,]?\d[\d\s.,:/'+\-eETZ]*").fullmatch


class Header(NamedTuple):
    names: list[str]  # none, if there is no header
    symbols: dict[int, str]  # by column, from a row of tickers
    end: int  # the first row of data


def find_header(rows: Sequence[Row]) -> Header:
    # The header is not looked for past the first thirty rows of numbers.
    numeric = itertools.accumulate(_numbers_in(row) > 1 for row in rows)
    known = [
        _known_in(row)
        for row, _ in zip(rows, itertools.takewhile(lambda count: count < 30, numeric), strict=False)
    ]
    if not any(known):
        return _unknown_header(rows)
    top = known.index(max(known))
    end = top + 1
    while end < len(rows) and _belongs_to_header(rows[end], len(rows[top])):
        end += 1
    over = rows[top - 1] if top else []
    names = under_groups([name.strip() for name in rows[top]], over)
    tickers = next((row for row in (over, *rows[top + 1 : end]) if _lists_tickers(row, len(names))), [])
    if tickers:
        names[0] = ""  # pandas puts the header row's own name here, and the index's further down
    for row in rows[top + 1 : end]:
        for column, name in enumerate(row[: len(names)]):
            if row is not tickers and not names[column] and meaning_of(name):
                names[column] = name.strip()
    return Header(names, {column: symbol_name(cell) for column, cell in enumerate(tickers) if column}, end)


def under_groups(names: Row, groups: Row) -> list[str]:
    """Joins Price and Size to the Bid or Ask that stands over them, perhaps in a merged cell."""
    joined, group = [], ""
    for column, name in enumerate(names):
        group = (groups[column].strip() if column < len(groups) else "") or group
        meaning = meaning_of(f"{group} {name}") if name and group else None
        joined.append(f"{group} {name}" if meaning and meaning.field.startswith(("bid", "ask")) else name)
    return joined


def _numbers_in(row: Row) -> int:
    return sum(_NUMERIC(cell.strip()[:64]) is not None for cell in row)


def _known_in(row: Row) -> int:
    meanings = meanings_of(row) if _numbers_in(row) < max(1, len(row) / 4) else []
    return len(set(meanings) - {None}) if has_price(meanings) else 0


def _lists_tickers(row: Row, width: int) -> bool:
    """Whether it is a row such as yfinance writes: Ticker, AAPL, AAPL, AAPL."""
    meaning = meaning_of(row[0]) if len(row) == width and len(set(row[1:])) < width - 1 else None
    return meaning is not None and meaning.role == "symbol" and all(row)


def _belongs_to_header(row: Row, width: int) -> bool:
    if _lists_tickers(row, width):
        return True
    cells = [cell.strip() for cell in row]
    wordy = not any(cell[:1].isdigit() for cell in cells)
    return wordy and any(not cell or meaning_of(cell) or is_unit(cell) for cell in cells)


def _unknown_header(rows: Sequence[Row]) -> Header:
    """With no name to go by, the data begins where the numbers do."""
    counts = [_numbers_in(row) for row in rows]
    enough = min(2, sorted(counts)[len(counts) * 3 // 4]) or 1
    start = next((row for row, count in enumerate(counts) if count >= enough), min(1, len(rows)))
    while start and counts[start - 1] and len(rows[start - 1]) == len(rows[start]) and rows[start - 1][0]:
        start -= 1  # a bad first row, to be reported
    above = next((row for row in reversed(rows[:start]) if any(row)), [])
    is_header = len(above) > 1 and _numbers_in(above) == 0
    return Header([name.strip() for name in above] if is_header else [], {}, start)
