"""Finds the header among the first rows of a table, under titles and over units."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from stream_connectors.names import has_price, meaning_of, meanings_of
from stream_connectors.ticks import symbol_name

Row = Sequence[str]

_NUMERIC = re.compile(r"\s*[-+$€£¥]?\s*[.,]?\d[\d\s.,:/'+\-eETZ]*").fullmatch


class Header(NamedTuple):
    names: list[str]  # none, if there is no header
    symbols: dict[int, str]  # by column, from a row of tickers
    end: int  # the first row of data


def _numbers_in(row: Row) -> int:
    return sum(_NUMERIC(cell) is not None for cell in row)


def _known_in(row: Row) -> int:
    meanings = meanings_of(row) if _numbers_in(row) < max(1, len(row) / 4) else []
    return len(set(meanings) - {None}) if has_price(meanings) else 0


def find_header(rows: Sequence[Row]) -> Header:
    known = [_known_in(row) for row in rows]
    if not any(known):
        return _unknown_header(rows)
    top = known.index(max(known))
    end = top + 1
    while (
        end < len(rows)
        and not any(cell.strip()[:1].isdigit() for cell in rows[end])
        and _numbers_in(rows[end]) == 0
    ):
        end += 1
    if end == len(rows):  # no numbers anywhere: these are bad rows, not headers
        end = top + 1
    elif _is_ticker_row(rows[end]):  # tickers may be digits
        return stacked(
            rows[top],
            rows[top + 1 : end + 2],
            rows[top - 1] if top else [],
            end + 1 + (end + 1 < len(rows) and _numbers_in(rows[end + 1]) == 0),
        )
    return stacked(rows[top], rows[top + 1 : end], rows[top - 1] if top else [], end)


def _unknown_header(rows: Sequence[Row]) -> Header:
    """With no name to go by, the data begins where the numbers do."""
    counts = [_numbers_in(row) for row in rows]
    usual = sorted(counts)[len(counts) * 3 // 4] if rows else 0
    end = next(
        (row for row, count in enumerate(counts) if count >= max(1, min(2, usual - 1), usual // 2)),
        min(1, len(rows)),
    )
    above = [row for row in rows[:end] if any(row)]
    is_header = above and len(above[-1]) > 1 and _numbers_in(above[-1]) == 0
    return Header([name.strip() for name in above[-1]] if is_header else [], {}, end)


def _is_ticker_row(row: Row) -> bool:
    meaning = meaning_of(row[0]) if row else None
    return meaning is not None and meaning.role == "symbol"


def stacked(main: Row, under: Sequence[Row], over: Row, end: int = 0) -> Header:
    """One name for each column from several rows of them."""
    names, symbols = [name.strip() for name in main], {}
    group = ""
    for column, name in enumerate(over[: len(names)]):
        group = name.strip() or group
        joined = meaning_of(f"{group} {names[column]}") if names[column] else None
        if joined and joined.field.startswith(("bid", "ask")):  # Bid over Price and Size
            names[column] = f"{group} {names[column]}"
    if over and group and len(over) < len(names):
        return stacked(main, under, [*over, *[""] * (len(names) - len(over))], end)
    for row in (over, *under):
        if _is_ticker_row(row) and not (row is over and len(row) != len(names)):
            symbols = {column: symbol_name(cell) for column, cell in enumerate(row) if column}
        elif row is not over:
            for column, name in enumerate(row[: len(names)]):
                below, current = meaning_of(name), meaning_of(names[column])
                # pandas puts the name of its index under the name of the header's own row.
                if below and (
                    not names[column]
                    or (below.field == "ts" and symbols and column == 0 and current != below)
                ):
                    names[column] = name.strip()
    return Header(names, symbols, end)
