"""Decides what each column of a table means, or says why it cannot."""

from collections.abc import Mapping, Sequence
from datetime import tzinfo
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stream_connectors.errors import InputError, quoted
from stream_connectors.files.arrays import as_text, to_numpy
from stream_connectors.files.number_columns import DECIMAL_MARKS, UNREADABLE, decide_decimals, read_numbers
from stream_connectors.files.tables import Doubt, Table, is_text, label, shown
from stream_connectors.meaning.blends import refuse_blend
from stream_connectors.meaning.events import EVENT_READERS, find_events
from stream_connectors.meaning.names import VENUE_NAMES, Meaning, meanings_of, words_of
from stream_connectors.ticks import FIELDS, NUMBERS, PRICES, SIDE_READERS
from stream_connectors.times.timing import (
    TIME_HINTS,
    Timing,
    decide_timing,
    describe_timing,
    looks_like_dates,
)

_ROLES = list(dict.fromkeys((*FIELDS, "date", "time", *SIDE_READERS, *EVENT_READERS)))
_HINTS = dict.fromkeys(("ts", "date"), TIME_HINTS) | dict.fromkeys(NUMBERS, tuple(DECIMAL_MARKS))
_ROLE_WORDS = {
    "maker_side": "side, from the maker's",
    "buyer_maker": "side, true being a sell",
} | dict.fromkeys(EVENT_READERS, "whether the row is a trade, a quote or a change to the book")


class Given(NamedTuple):
    """The `--columns` option."""

    meanings: Sequence[Meaning | None]
    hints: Mapping[int, str]


class Layout(NamedTuple):
    timing: Timing | None
    roles: Mapping[str, int]  # the column of each field but the time
    decimals: Mapping[int, str]  # each number column's decimal mark
    symbol: str | None = None  # named by the header
    signed_sizes: bool = False  # a sale has a negative size
    by_symbol: Mapping[str, Mapping[str, int]] = {}  # each symbol's roles, in a table that has several sets

    @property
    def used(self) -> dict[int, str]:
        """The role of each column that is read, from left to right."""
        found = dict.fromkeys(self.timing.forms if self.timing else (), "ts")
        for roles in self.by_symbol.values() or [self.roles]:
            found |= {column: role for role, column in roles.items()}
        return dict(sorted(found.items()))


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
    meanings = given.meanings if given else meanings_of(table.names)
    named = {column: meaning for column, meaning in enumerate(meanings) if meaning}
    times = {column: meaning for column, meaning in named.items() if meaning.field == "ts"}
    hints = given.hints if given else {}
    clear = dict.fromkeys(sorted(times, key=lambda column: times[column].rank)[:1], "ts")
    try:
        if max(named, default=0) >= len(table.names):
            raise Doubt(f"--columns names {max(named) + 1} columns, but there are only {len(table.names)}")
        by_symbol = _roles_by_symbol(table, named, trusted=given is not None)
        symbol, roles = next(iter(by_symbol.items()))
        clear = {column: role for role, column in roles.items()}
        unnamed = [] if given else [column for column, meaning in enumerate(meanings) if not meaning]
        times = times or {c: Meaning("ts", 0) for c in unnamed if looks_like_dates(table.sample(c))}
        timing = decide_timing(table, times, hints, zone)
        if timing is None and (times or unnamed):
            raise Doubt("no column has a name or values that say it is the time")
        clear |= timing.roles() if timing else {}
        if len(by_symbol) == 1:
            roles |= find_events(table, unnamed, roles)
            clear |= {column: role for role, column in roles.items()}
        layout = Layout(timing, roles, {}, symbol or None, by_symbol=by_symbol if len(by_symbol) > 1 else {})
        numeric = {column: role for column, role in layout.used.items() if role in NUMBERS}
        decimals = decide_decimals(table, {c: role for c, role in numeric.items() if c not in hints})
        if timing and unnamed and not symbol and "symbol" not in roles:
            priced = next(roles[field] for field in PRICES if field in roles)
            prices = read_numbers(table.sample(priced), decimals[priced])
            refuse_blend(table, [column for column in unnamed if column not in clear], timing, prices)
    except Doubt as doubt:
        hinted = {column: f"{role}:{hints[column]}" for column, role in clear.items() if column in hints}
        raise doubt.explained(table, clear | hinted) from None
    decimals |= {column: DECIMAL_MARKS[hints[column]] for column in numeric if column in hints}
    return layout._replace(decimals=decimals, signed_sizes=_has_signed_sizes(table, roles, decimals))


def _roles_by_symbol(table: Table, named: Mapping[int, Meaning], trusted: bool) -> dict[str, dict[str, int]]:
    """The roles under each symbol that the header names; most headers name none."""
    symbols = list(dict.fromkeys(table.symbols.get(c, "") for c in named if named[c].role in PRICES))
    if len(symbols) < 2:
        return {"".join(symbols): _choose(table, named, trusted)}
    found = {
        symbol: _choose(table, {c: named[c] for c in named if table.symbols.get(c, "") == symbol}, trusted)
        for symbol in symbols
    }
    if len({frozenset(roles) for roles in found.values()}) > 1:
        raise Doubt("the symbols in the header do not all have the same fields, so take one at a time")
    return found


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
    for field in (*PRICES, "symbol"):
        best, *others = claims.get(field, [0])
        for rival in others:
            if named[rival] == named[best] and not table.sample(rival).equals(table.sample(best)):
                cause = f"columns {best + 1} and {rival + 1} both look like the {field}"
                raise Doubt(cause, {best: field}, {rival: field})
    roles = {named[columns[0]].role: columns[0] for columns in claims.values()}
    if not trusted:
        _check_by_values(table, roles)
    return roles


def _check_by_values(table: Table, roles: dict[str, int]) -> None:
    """Some names are used for other things too."""
    if not roles.keys() & {"bid", "ask"}:  # then BidVolume is what was traded at the bid
        for field in roles.keys() & {"bid_size", "ask_size"}:
            if "vol" in table.names[roles[field]].lower():
                del roles[field]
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
    for column, name in enumerate(table.names):  # each exchange counts its own trades
        if "".join(words_of(name)) in VENUE_NAMES:
            keys = [as_text(table.sample(c)).to_pylist() for c in (column, roles.get("symbol", column))]
            if len(set(zip(*keys, strict=True))) > symbols:
                return False
    return len(ids) < 10 * symbols or len(ids.unique()) > symbols


def _has_signed_sizes(table: Table, roles: Mapping[str, int], decimals: Mapping[int, str]) -> bool:
    if "size" not in roles or roles.keys() & SIDE_READERS:
        return False
    sizes = read_numbers(table.sample(roles["size"]), decimals[roles["size"]])
    return bool(np.count_nonzero((sizes < 0) & (sizes != UNREADABLE)) > max(2, len(sizes) // 5))


def describe(table: Table, layout: Layout) -> list[str]:
    """How each column is read, in words."""
    notes = describe_timing(table, layout.timing) if layout.timing else {}
    for column, role in layout.used.items():
        notes.setdefault(column, _ROLE_WORDS.get(role, role))
        if layout.by_symbol and role != "ts":
            notes[column] += f" of {quoted(table.symbols.get(column, ''))}"
        if layout.decimals.get(column) == ",":
            notes[column] += ", decimal commas"
        if role == "size" and layout.signed_sizes:
            notes[column] += ", and side from its sign"
    return [f"{label(table, column)}: {notes.get(column, 'not used')}" for column in range(len(table.names))]
