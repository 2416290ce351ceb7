"""Decides what each column of a table means, or says why it cannot."""

import re
from collections.abc import Mapping, Sequence
from datetime import tzinfo
from typing import NamedTuple

import numpy as np

from stream_connectors.errors import Doubt, InputError, quoted
from stream_connectors.files.arrays import as_text
from stream_connectors.files.number_columns import DECIMAL_MARKS, decide_decimals, likely_numbers
from stream_connectors.files.spreadsheets import unescape_cell
from stream_connectors.files.tables import Table, explained, label, shown
from stream_connectors.meaning import layouts
from stream_connectors.meaning.blends import refuse_blend
from stream_connectors.meaning.evidence import Evidence, Roles, candles_fit
from stream_connectors.meaning.layouts import Meanings, claims_of, has_price
from stream_connectors.meaning.names import CLOSE_NAMES, Meaning, spelling
from stream_connectors.meaning.words import KINDS, VOID_READERS
from stream_connectors.ticks import ALL_FIELDS, CANDLE_NUMBERS, DEPTH_FIELDS, NUMBERS, PRICES
from stream_connectors.times.columns import TimeForm
from stream_connectors.times.text import no_times
from stream_connectors.times.timing import (
    TIME_HINTS,
    Timing,
    decide_timing,
    describe_timing,
    looks_like_dates,
)

_NUMERIC = frozenset((*NUMBERS, *CANDLE_NUMBERS, *DEPTH_FIELDS))
_ROLES = (*ALL_FIELDS, "date", "time", "maker_side", "buyer_maker", *KINDS, *VOID_READERS, "market", "millis")
_HINTS = dict.fromkeys(("ts", "date", "close_ts"), TIME_HINTS) | dict.fromkeys(_NUMERIC, tuple(DECIMAL_MARKS))
_ROLE_WORDS = {
    "maker_side": "side, from the maker's",
    "buyer_maker": "side, true being a sell",
    "market": "the market, which parts instruments that share a symbol",
    **dict.fromkeys(("closed", "partial"), "whether the candle is finished"),
    **dict.fromkeys(("cancelled", "correction", "status", "exec_type"), "whether the trade is cancelled"),
    "millis": "milliseconds",
    "trading_day": "not used",
} | dict.fromkeys(KINDS, "whether the row is a trade, a quote or a change to the book")
_CELL_KINDS = {
    "t": r"[1-9]\d{8,18}",
    "i": r"\d+",
    "n": r"-?\d*\.?\d+(e-?\d+)?",
    "b": "true|false",
    "w": "buy|sell",
}


class Given(NamedTuple):
    """The `--columns` option."""

    meanings: Meanings
    hints: Mapping[int, str]


class Layout(NamedTuple):
    timing: Timing | None
    closing: Timing | None  # of candles
    roles: Mapping[str, int]  # the column of each field but the times, of `market N` and of `feature N`
    names: Sequence[str]
    features: int  # how many are asked for
    symbol: str | None  # named by the header
    by_symbol: Mapping[str, Mapping[str, int]]  # each symbol's roles, in a table that has several sets
    decimals: Mapping[int, str] = {}  # each column's decimal mark
    signed_sizes: bool = False  # a sale has a negative size
    spacing: int = 0  # the usual time between a symbol's rows, by which files are compared
    bare_closes: bool = False  # candles without their open, high and low

    @property
    def used(self) -> dict[int, str]:
        """The role of each column that is read, from left to right."""
        found = {
            column: role for roles in (self.roles, *self.by_symbol.values()) for role, column in roles.items()
        }
        found |= {column: "ts" for timing in (self.timing, self.closing) if timing for column in timing.forms}
        return dict(sorted(found.items()))

    @property
    def features_found(self) -> set[int]:
        return {int(role.split()[1]) for role in self.roles if role.startswith("feature ")}


def is_numeric(role: str) -> bool:
    return role in _NUMERIC or role == "millis" or role.startswith("feature ")


def parse_columns(option: str | Sequence[str] | None) -> Given | None:
    if option is None:
        return None
    meanings: Meanings = []
    hints = {}
    for column, item in enumerate(option.split(",") if isinstance(option, str) else option):
        role, _, hint = item.strip().lower().partition(":")
        if role not in (*_ROLES, "_", ""):
            known = ", ".join(role for role in _ROLES if role not in DEPTH_FIELDS[4:])
            raise InputError(f"--columns: unknown field {quoted(role)}; use _ to skip a column, or {known}")
        if hint and hint not in _HINTS.get(role, ()):
            takes = " or ".join(_HINTS.get(role, ["nothing"]))
            raise InputError(f"--columns: after a colon {role} takes {takes}, not {quoted(hint)}")
        meaning = Meaning("ts" if role == "time" else role) if role in _ROLES else None
        if meaning and meaning in meanings and role != "market":
            raise InputError(f"--columns names {role} twice")
        meanings.append(meaning)
        hints[column] = hint
    if not has_price(meanings):
        raise InputError("--columns must name a price, a bid or an ask")
    return Given(meanings, {column: hint for column, hint in hints.items() if hint})


def _by_cells(table: Table) -> Given | None:
    """The layout of a vendor whose files have no header."""
    cells = [cell.strip().lower() for cell in table.first_row()]
    for kinds, roles in layouts.HEADERLESS:
        form = "".join(
            f"(?:({_CELL_KINDS.get(kind, '[^|]*')})\\|)" if kind != "?" else kind for kind in kinds
        )
        if re.fullmatch(form, "".join(f"{cell}|" for cell in cells)):
            places = {role: column for column, role in enumerate(roles.split())}
            if "open" not in places or candles_fit(table, places):
                return parse_columns(roles.split())
    return None


def decide_layout(
    table: Table, given: Given | None, zone: tzinfo, features: Sequence[str], candle_time: str | None
) -> Layout:
    given = given or (None if any(table.names) else _by_cells(table))
    meanings, hints = given or (layouts.meanings_of(table.names), {})
    clear: dict[int, str] = {}  # what a refusal can fill in for the user
    try:
        if any(meanings[len(table.names) :]):
            raise Doubt(f"--columns names {len(meanings)} columns, but there are only {len(table.names)}")
        meanings = [*meanings, *[None] * len(table.names)][: len(table.names)]
        layout, evidence = _first_layout(table, meanings, given, zone, features, clear)
        numeric = {column: role for column, role in layout.used.items() if is_numeric(role)}
        decimals = decide_decimals(table, {c: role for c, role in numeric.items() if c not in hints})
    except Doubt as doubt:
        hinted = {column: f"{role}:{hints[column]}" for column, role in clear.items() if column in hints}
        raise explained(doubt, table, clear | hinted) from None
    decimals = dict.fromkeys(layout.used, ".") | decimals
    decimals |= {column: DECIMAL_MARKS[hints[column]] for column in numeric if column in hints}
    roles = dict(layout.roles)
    named_close = "price" in roles and spelling(table.names[roles["price"]]) in CLOSE_NAMES
    if (
        "price" in roles
        and (named_close or "open" in roles)
        and not (layout.closing or evidence.has_markets(roles))
    ):
        evidence.refuse_two_lengths(roles["price"])
    if roles.keys() >= {"open", "price"}:
        evidence.refuse_drawn_candles(roles["open"], roles["price"])
    closes = named_close and "open" not in roles and not layout.closing and evidence.is_spaced_as_candles()
    if closes and candle_time == "open" and not layout.by_symbol:  # as flat candles they move to their close
        roles = dict.fromkeys(("open", "high", "low"), roles["price"]) | roles
    unsided = "size" in roles and "open" not in roles and not any(Meaning(it).field == "side" for it in roles)
    return layout._replace(
        roles=roles,
        decimals=decimals,
        signed_sizes=unsided and evidence.has_signed_sizes(roles["size"]),
        spacing=0 if table.is_frame else evidence.spacing(),
        bare_closes=closes,
    )


def _first_layout(
    table: Table,
    meanings: Meanings,
    given: Given | None,
    zone: tzinfo,
    features: Sequence[str],
    clear: dict[int, str],
) -> tuple[Layout, Evidence]:
    """The times and the roles. Each column goes into `clear` as it is settled."""
    header, hints = [unescape_cell(name) for name in table.names], given.hints if given else {}
    own = {f"feature {place}": header.index(name) for place, name in enumerate(features) if name in header}
    meanings = layouts.beside_features(header, meanings, features)
    unnamed = [c for c, meaning in enumerate(meanings) if not (meaning or given or c in own.values())]
    times = {column: meaning for column, meaning in enumerate(meanings) if meaning and meaning.field == "ts"}
    if not given:
        layouts.refuse_what_is_no_tick(tuple(table.names), table.file_name)
    if not has_price(meanings) and not own:
        if not any(table.names):
            raise Doubt("there is no header to say which column is which")
        raise Doubt(f"no column is named as a price, a bid or an ask: {shown(table.names)}")
    clear |= dict.fromkeys(claims_of(meanings).get("ts", [])[:1], "ts")
    symbol, roles = next(iter((by_symbol := _roles_by_symbol(table, meanings)).items()))
    clear.clear()
    clear |= {column: role.split()[0] for role, column in roles.items()}

    times = times or {c: Meaning("ts") for c in unnamed if looks_like_dates(table.sample(c))}
    closing = _closing(table, roles.pop("close_ts", None), times, hints, zone)
    if not (timing := decide_timing(table, times, hints, zone) or closing) and (times or unnamed):
        raise Doubt("no column has a name or values that say it is the time")
    clear |= timing.roles() if timing and timing is not closing else {}
    evidence = Evidence(table, roles, timing.sampled(table) if timing else no_times(len(table.sample(0))))

    if given:
        roles |= {it.role: column for column, it in enumerate(meanings) if it and it.role in KINDS}
    elif len(by_symbol) == 1:
        if evidence.is_snapshot(meanings):
            timing = closing if closing and "opentime" in map(spelling, table.names) else timing
            roles, closing = _choose(table, layouts.as_snapshot(table.names, meanings)), None
        spare = [c for c, it in enumerate(meanings) if c in unnamed or (it and it.role in KINDS)]
        evidence.check(roles, meanings, [c for c in spare if not timing or c not in timing.forms])
        clear |= {
            c: "_" for c, role in clear.items() if role not in (*roles, "ts", "date", "time", "close_ts")
        }
        clear |= {column: role.split()[0] for role, column in roles.items()}
        spelled = list(map(spelling, table.names))
        for day, clock in (("tradingday", "updatetime"), ("交易日", "最后修改时间")):  # CTP
            if day in spelled and clock in spelled:
                roles["trading_day"] = spelled.index(day)
    wide = by_symbol if len(by_symbol) > 1 else {}
    layout = Layout(timing, closing, roles | own, table.names, len(features), symbol or None, wide)
    priced = [roles[field] for field in PRICES if field in roles]
    if timing and priced and not symbol and not evidence.has_markets(roles):
        others = [column for column in unnamed if column not in layout.used]
        refuse_blend(table, others, timing, priced[0], evidence.symbols if "symbol" in roles else None)
    return layout, evidence


def _closing(
    table: Table, column: int | None, times: Mapping[int, Meaning], hints: Mapping[int, str], zone: tzinfo
) -> Timing | None:
    if column is None:
        return None
    dates = {place: meaning for place, meaning in times.items() if ":" in table.first_row()[column][:3]}
    named = {place: it for place, it in dates.items() if it.role == "date"} | {column: Meaning("ts")}
    return decide_timing(table, named, hints, zone) or Timing({column: TimeForm()}, zone)


def _roles_by_symbol(table: Table, meanings: Meanings) -> dict[str, Roles]:
    """The roles under each symbol that the header names; most headers name none."""
    under = [table.symbols.get(column, "") for column in range(len(meanings))]
    symbols = list(dict.fromkeys(under[c] for c, it in enumerate(meanings) if it and it.role in PRICES))
    if len(symbols) < 2:
        return {"".join(symbols): _choose(table, meanings)}
    found = {
        symbol: _choose(table, [it if under[c] == symbol else None for c, it in enumerate(meanings)])
        for symbol in symbols
    }
    if len({frozenset(roles) for roles in found.values()}) > 1:
        raise Doubt("the symbols in the header do not all have the same fields, so take one at a time")
    return found


def _choose(table: Table, meanings: Meanings) -> Roles:
    """The best-named column for each field that a name can settle. An empty one gives way to the next."""
    roles: Roles = {}
    for field, columns in claims_of(meanings).items():
        if field == "market":
            roles |= {f"market {column}": column for column in columns}
        elif field != "ts" and field not in KINDS:
            filled = (column for column in columns if len(columns) == 1 or _has_values(table, column, field))
            best = next(filled, columns[0])
            rivals = [c for c in columns if c > best and meanings[c] == meanings[best]]
            for rival in rivals if field in (*PRICES, "symbol") else ():
                if _has_values(table, rival, field) and not table.sample(rival).equals(table.sample(best)):
                    cause = f"columns {best + 1} and {rival + 1} both look like the {field}"
                    raise Doubt(cause, {best: field}, {rival: field})
            roles[(meanings[best] or Meaning(field)).role] = best
    return roles


def _has_values(table: Table, column: int, field: str) -> bool:
    if field in _NUMERIC:
        numbers = np.abs(likely_numbers(table.sample(column)))
        return bool(((numbers > 0) & (numbers < 2.0**63)).any())
    return any(as_text(table.sample(column)).unique().to_pylist())


def describe(table: Table, layout: Layout) -> list[str]:
    """How each column is read, in words."""
    notes = describe_timing(table, layout.timing) if layout.timing else {}
    if layout.closing:
        notes |= {column: f"close_{note}" for column, note in describe_timing(table, layout.closing).items()}
    for column, role in layout.used.items():
        notes.setdefault(column, _ROLE_WORDS.get(role.split()[0], role.split()[0]))
        if layout.by_symbol and role != "ts":
            notes[column] += f" of {quoted(table.symbols.get(column, ''))}"
        if layout.decimals.get(column) == ",":
            notes[column] += ", decimal commas"
        if role == "size" and layout.signed_sizes:
            notes[column] += ", and side from its sign"
    return [f"{label(table, column)}: {notes.get(column, 'not used')}" for column in range(len(table.names))]
