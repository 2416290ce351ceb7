"""Decides what each column of a table means, or says why it cannot."""

from collections.abc import Mapping, Sequence
from datetime import tzinfo
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stream_connectors.arrays import as_text, to_numpy
from stream_connectors.errors import InputError, quoted
from stream_connectors.names import Meaning, meanings_of, words_of
from stream_connectors.number_columns import DECIMAL_MARKS, UNREADABLE, decide_decimals, read_numbers
from stream_connectors.tables import Doubt, Table, is_text, label, shown
from stream_connectors.ticks import FIELDS, NUMBERS, PRICES, SIDE_READERS
from stream_connectors.timing import TIME_HINTS, Timing, decide_timing, describe_timing, looks_like_dates

_ROLES = list(dict.fromkeys((*FIELDS, "date", "time", *SIDE_READERS)))
_HINTS = dict.fromkeys(("ts", "date"), TIME_HINTS) | dict.fromkeys(NUMBERS, tuple(DECIMAL_MARKS))


class Given(NamedTuple):
    """The `--columns` option."""

    meanings: Sequence[Meaning | None]
    hints: Mapping[int, str]


class Layout(NamedTuple):
    timing: Timing | None
    roles: Mapping[str, int]  # the column of each field but the time
    decimals: Mapping[int, str]
    symbol: str | None  # named by the header
    signed_sizes: bool  # a sale has a negative size

    @property
    def used(self) -> list[int]:
        return sorted({*self.roles.values(), *(self.timing.forms if self.timing else ())})


def parse_columns(option: str | Sequence[str] | None) -> Given | None:
    if option is None:
        return None
    meanings: list[Meaning | None] = []
    hints = {}
    for column, item in enumerate(option.split(",") if isinstance(option, str) else option):
        role, _, hint = item.strip().lower().partition(":")
        if role not in (*_ROLES, "_", ""):
            raise InputError(
                f"--columns: unknown field {quoted(role)}; use _ to skip a column, or {', '.join(_ROLES)}"
            )
        if hint and hint not in _HINTS.get(role, ()):
            takes = " or ".join(_HINTS.get(role, ["nothing"]))
            raise InputError(f"--columns: after a colon {role} takes {takes}, not {quoted(hint)}")
        meaning = Meaning("ts" if role == "time" else role, 0) if role in _ROLES else None
        if meaning and meaning in meanings:
            raise InputError(f"--columns names {role} twice")
        meanings.append(meaning)
        hints[column] = hint
    if not any(meaning and meaning.role in PRICES for meaning in meanings):
        raise InputError("--columns must name a price, a bid or an ask")
    return Given(meanings, {column: hint for column, hint in hints.items() if hint})


def decide_layout(table: Table, given: Given | None, zone: tzinfo) -> Layout:
    meanings = dict(enumerate(given.meanings if given else meanings_of(table.names)))
    named = {column: meaning for column, meaning in meanings.items() if meaning}
    hints = given.hints if given else {}
    times = {column: meaning for column, meaning in named.items() if meaning.field == "ts"}
    clear = {min(times, key=lambda column: times[column].rank): "ts"} if times else {}
    try:
        if max(named, default=0) >= len(table.names):
            raise Doubt(f"--columns names {max(named) + 1} columns, but there are only {len(table.names)}")
        roles = _choose(table, named, trusted=given is not None)
        clear = {
            column: role + (f":{hints[column]}" if column in hints else "") for role, column in roles.items()
        }
        if not times and not given:
            others = (column for column in meanings if column not in named)
            times = {column: Meaning("ts", 0) for column in others if looks_like_dates(table.sample(column))}
        timing = decide_timing(table, times, hints, zone)
        if timing is None and (times or (len(named) < len(meanings) and not given)):
            raise Doubt("no column has a name or values that say it is the time")
        clear |= {
            column: role + (f":{hints[column]}" if column in hints else "")
            for column, role in (timing.roles() if timing else {}).items()
        }
        numeric = {column: role for role, column in roles.items() if role in NUMBERS}
        decimals = decide_decimals(
            table, {column: role for column, role in numeric.items() if column not in hints}
        )
    except Doubt as doubt:
        raise doubt.explained(
            table,
            {
                column: role
                for column, role in clear.items()
                if not (
                    role == "ts" and any("date" in r for choice in doubt.settled_by for r in choice.values())
                )
            },
        ) from None
    decimals |= {column: DECIMAL_MARKS[hints[column]] for column in numeric if column in hints}
    symbol = next((table.symbols.get(roles[field]) for field in PRICES if field in roles), None)
    return Layout(timing, roles, decimals, symbol, _has_signed_sizes(table, roles, decimals))


def _choose(table: Table, named: Mapping[int, Meaning], trusted: bool) -> dict[str, int]:
    """The best-named column for each field but the time."""
    claims: dict[str, list[int]] = {}
    for column in sorted(named, key=lambda column: named[column].rank):
        if named[column].field != "ts":
            claims.setdefault(named[column].field, []).append(column)
    if not claims.keys() & PRICES:
        if not any(table.names):
            raise Doubt("there is no header to say which column is which")
        raise Doubt(f"no column is named as a price, a bid or an ask: {shown(table.names)}")
    for field, columns in claims.items():
        rivals = [column for column in columns if named[column] == named[columns[0]]]
        if (
            len(rivals) > 1
            and field in (*PRICES, "symbol")
            and not table.sample(rivals[0]).equals(table.sample(rivals[1]))
        ):
            times = {column: "ts" for column, meaning in named.items() if meaning.field == "ts"}
            raise Doubt(
                f"columns {rivals[0] + 1} and {rivals[1] + 1} both look like the {field}",
                *({**dict(list(times.items())[:1]), column: field} for column in rivals[:2]),
            )
    roles = {named[columns[0]].role: columns[0] for columns in claims.values()}
    if not trusted:
        _check_by_values(table, named, roles)
    return roles


def _check_by_values(table: Table, named: Mapping[int, Meaning], roles: dict[str, int]) -> None:
    """Some names are used for other things too."""
    if "id" in roles and not _holds_trade_ids(table, roles):
        del roles["id"]
    if (
        "side" in roles
        and words_of(table.names[roles["side"]]) == ["direction"]
        and not _holds_sides(table.sample(roles["side"]))
    ):
        del roles["side"]
    if not roles.keys() & SIDE_READERS:
        for column, name in enumerate(table.names):
            if words_of(name) == ["type"] and _holds_sides(table.sample(column)):
                roles["side"] = column


def _holds_sides(column: pa.Array) -> bool:
    words = {word.strip().lower() for word in as_text(column).unique().to_pylist()}
    return bool(words - {""}) and words <= {"", "buy", "sell", "b", "s"}


def _holds_trade_ids(table: Table, roles: Mapping[str, int]) -> bool:
    """A column that names the instrument, or that a spreadsheet has rounded, would make duplicates of all."""
    ids = as_text(table.sample(roles["id"]))
    ids = ids.filter(pc.binary_length(ids).cast(pa.bool_()))
    if (
        is_text(table.sample(roles["id"]))
        and to_numpy(pc.match_substring_regex(ids, r"^\d([.,]\d{1,5})?E\+\d\d$"), bool).any()
    ):
        return False
    symbols = len(as_text(table.sample(roles["symbol"])).unique()) if "symbol" in roles else 1
    return len(ids) < 10 * symbols or len(ids.unique()) > symbols


def _has_signed_sizes(table: Table, roles: Mapping[str, int], decimals: Mapping[int, str]) -> bool:
    if "size" not in roles or roles.keys() & SIDE_READERS:
        return False
    sizes = read_numbers(table.sample(roles["size"]), decimals[roles["size"]])
    return bool(np.count_nonzero((sizes < 0) & (sizes != UNREADABLE)) > max(2, len(sizes) // 5))


def describe(table: Table, layout: Layout) -> list[str]:
    """How each column is read, in words."""
    notes = describe_timing(table, layout.timing) if layout.timing else {}
    for role, column in layout.roles.items():
        notes[column] = {
            "maker_side": "side, from the maker's",
            "buyer_maker": "side, true being a sell",
        }.get(role, role)
        if layout.decimals.get(column) == ",":
            notes[column] += ", decimal commas"
        if role == "size" and layout.signed_sizes:
            notes[column] += ", and side from its sign"
    return [f"{label(table, column)}: {notes.get(column, 'not used')}" for column in range(len(table.names))]
