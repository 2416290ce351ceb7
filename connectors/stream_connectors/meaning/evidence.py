"""What a table's first rows show about columns whose names are used for several things."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stream_connectors.errors import Doubt, InputError
from stream_connectors.files.arrays import Array, as_text, distinct_texts, to_numpy
from stream_connectors.files.number_columns import UNREADABLE, likely_numbers
from stream_connectors.files.tables import Table, is_text, label
from stream_connectors.meaning.layouts import Meanings, claims_of, named_as_snapshot
from stream_connectors.meaning.names import (
    CLOSE_NAMES,
    LAST_NAMES,
    SETTLEMENT_NAMES,
    VENUE_NAMES,
    spelling,
)
from stream_connectors.meaning.words import (
    ASK,
    BID,
    BOOK,
    KINDS,
    NONES,
    OTHER,
    TRADE,
    VOID_READERS,
    is_flag,
    is_market,
    known_kind,
    plain_word,
)
from stream_connectors.times.text import Times
from stream_connectors.times.values import DAY, SECOND
from stream_connectors.validation import BLANKS

Roles = dict[str, int]
Claims = Mapping[str, Sequence[int]]


class Evidence:
    def __init__(self, table: Table, roles: Roles, times: Times) -> None:
        self._table, self._times = table, times
        self._distinct = functools.cache(lambda column: distinct_texts(table.sample(column)))
        self._numbers = functools.cache(lambda column: likely_numbers(table.sample(column)))
        self.symbols = np.zeros(len(times.good), np.int32)
        if "symbol" in roles:
            self.symbols = self._distinct(roles["symbol"])[1]
        self._order = self.symbols.argsort(kind="stable")
        self._same_symbol = np.diff(self.symbols[self._order]) == 0

    def _steps(self, values: Array) -> Any:
        """The changes from each row to the next of its symbol."""
        with np.errstate(all="ignore"):
            return np.diff(values[self._order])[self._same_symbol]

    def _changes(self, column: int) -> Any:
        if pa.types.is_floating(self._table.sample(column).type):
            return self._steps(self._numbers(column).view(np.int64)) != 0
        return self._steps(self._distinct(column)[1]) != 0

    def _words(self, column: int) -> set[str]:
        """The values of a column that has only a few, and those words."""
        texts = self._distinct(column)[0] if is_text(self._table.sample(column)) else []
        return set(map(plain_word, texts)) - {""} if len(texts) <= 20 else set()

    def has_markets(self, roles: Roles) -> bool:
        return any(
            role.startswith("market") and self._changes(column).any() for role, column in roles.items()
        )

    def spacing(self) -> int:
        """The usual time between a symbol's rows."""
        steps = np.abs(self._steps(self._times.nanoseconds))
        return int(np.median(steps)) if len(steps) else 0

    def is_spaced_as_candles(self) -> bool:
        steps = self._steps(self._times.nanoseconds)
        return bool(len(steps) > 1 and steps.all() and not (self._times.nanoseconds % SECOND).any())

    def refuse_two_lengths(self, price: int) -> None:
        """Longer candles among shorter ones show as stamps that come twice, on a coarser grid."""
        again = self._steps(self._times.nanoseconds) == 0
        if (again & self._changes(price)).sum() < max(8, again.sum() // 2):
            return
        for symbol in np.unique(self.symbols)[:100]:
            own = self._times.nanoseconds[(self.symbols == symbol) & self._times.good]
            stamps, counts = np.unique(own, return_counts=True)
            coarse, fine = (np.gcd.reduce(np.diff(it)) for it in (stamps[counts > 1], stamps))
            if (counts > 1).sum() >= 8 and coarse > fine >= SECOND:
                raise InputError(
                    "a symbol has candles of two lengths, and the longer would foretell the shorter; "
                    "leave one kind out, or tell them apart in a column named market"
                )

    def refuse_drawn_candles(self, opening: int, price: int) -> None:
        """Charts export these under the plain names. Even those of a random walk run in long trends."""
        opens, closes = self._numbers(opening), self._numbers(price)
        with np.errstate(all="ignore"):
            bodies, steps = (closes - opens)[self._order], self._steps(opens)
            first, second = bodies[:-1][self._same_symbol], bodies[1:][self._same_symbol]
            # A Heikin-Ashi candle opens halfway along the one before, which may be the row above or below.
            # Only clearly larger bodies tell: small ones are blurred, and a ramp or a cycle fits by chance.
            halfway = len(np.unique(bodies)) > 10 and any(
                _nearly_all(np.abs(shift / body - 0.5)[np.abs(body) > 1.1 * np.abs(other)] < 0.25)
                for shift, body, other in ((steps, first, second), (-steps, second, first))
            )
            # A Renko brick that turns opens where the one before did, and is as long.
            bricks = _nearly_all(((steps == 0) & (np.abs(first / second + 1) < 1e-6))[first * second < 0])
        if halfway or bricks:
            raise InputError(
                f"these are {'Heikin-Ashi candles' if halfway else 'Renko bricks'}, whose prices could not "
                "be traded and show trends where there are none; export ordinary candles"
            )

    def is_snapshot(self, meanings: Meanings) -> bool:
        """In a ticker the open, or else the close, stands still while the price moves."""
        claims, spelled = claims_of(meanings), list(map(spelling, self._table.names))
        prices = claims.get("price", [])
        closes = [c for c in prices if spelled[c] in CLOSE_NAMES and not LAST_NAMES.isdisjoint(spelled)]
        if not prices or not (standing := claims.get("open", closes)):
            return False
        if "close_ts" in claims and not named_as_snapshot(self._table.names):
            return False
        moved = np.any([self._changes(column) for column in prices], 0)
        moved &= self._steps(self._times.nanoseconds) != 0  # a candle's revisions keep its time
        given = self._numbers(standing[0]) > 0
        moved &= self._steps(np.where(given, 0, np.nan)) == 0  # ticks among candles have no open
        daily = not (self._times.nanoseconds % DAY).any()
        if moved.sum() < 3 or daily:
            return not daily and named_as_snapshot(self._table.names)
        if not named_as_snapshot(self._table.names):
            return bool(moved.sum() > 5 and self._changes(standing[0])[moved].mean() < 0.1)
        # The open of the last 24 hours moves, but their high and low seldom do.
        ends = [self._changes(claims[end][0]) for end in ("high", "low") if end in claims] or [moved]
        return bool(min(self._changes(standing[0])[moved].mean(), 2 * np.any(ends, 0)[moved].mean()) < 0.5)

    def check(self, roles: Roles, meanings: Meanings, spare: list[int]) -> None:
        """Takes roles away from columns whose values belie their names, and gives some to `spare` ones."""
        names, claims = self._table.names, claims_of(meanings)
        if not roles.keys() & {"bid", "ask"}:  # then BidVolume is what was traded at the bid
            for field in roles.keys() & {"bid_size", "ask_size"}:
                if "vol" in names[roles[field]].lower():
                    del roles[field]
        if "id" in roles and not self._holds_trade_ids(roles["id"]):
            del roles["id"]
        if "size" in roles and names[roles["size"]] != "size" and self._adds_up(roles["size"]):
            del roles["size"]
        if "side" in roles and self._is_no_side(roles["side"]):
            del roles["side"]
        if roles.keys() >= {"price", "size", "side"} and roles.keys().isdisjoint(("bid", "ask")):
            self._refuse_emptied_levels(roles, claims)
        if "price" in roles and "open" not in roles:
            self._replace_standing_close(roles, claims, spare)
        for column in claims.get("symbol", []):  # as a contract beside its root
            if column != roles["symbol"] and self._changes(column).sum() > len(self.symbols) // 10 + 2:
                roles[f"market {column}"] = column
        for role in roles.keys() & {"closed", "partial", "cancelled"}:  # these names may head counts too
            if not all(map(is_flag, self._distinct(roles[role])[0])):
                del roles[role]
        for column in spare:
            meaning, words = meanings[column], self._words(column)
            if words and all(map(is_market, words)):
                roles[f"market {column}"] = column
            elif meaning and "side" not in claims and self._has_sides(column):
                roles["side"] = column
            elif "price" in roles and roles.keys().isdisjoint(KINDS):
                roles |= self._as_events(column, meaning.role if meaning else None, roles)

    def _is_no_side(self, column: int) -> bool:
        """A direction may be the price's. Of the codes 0 and 1, or 1 and 2, vendors differ on which buys."""
        if spelling(self._table.names[column]) == "direction":
            return not self._has_sides(column)
        texts, codes = self._distinct(column)
        return set(texts) in ({"0", "1"}, {"1", "2"}) and np.bincount(codes).min() > max(2, len(codes) // 10)

    def _refuse_emptied_levels(self, roles: Roles, claims: Claims) -> None:
        """No trade has a side and a size of zero, but a level that leaves the book has."""
        emptied = self._numbers(roles["size"]) == 0
        if emptied.sum() > max(2, len(emptied) // 20) and claims.keys().isdisjoint((*KINDS, "id")):
            texts, codes = self._distinct(roles["side"])
            if not any(texts[code].lower() in BLANKS for code in np.unique(codes[emptied])):
                raise Doubt("sizes of zero show that these are changes to the book, not trades or quotes")

    def _replace_standing_close(self, roles: Roles, claims: Claims, spare: list[int]) -> None:
        """A close or a settlement that stands still within the day, while a price moves, is an old one."""
        close = roles["price"]
        if spelling(self._table.names[close]) not in CLOSE_NAMES | SETTLEMENT_NAMES:
            return
        within_day = self._steps(self._times.nanoseconds // DAY) == 0
        if (moves := self._changes(close)[within_day].sum()) > len(within_day) // 100:
            return
        level = self._numbers(close)
        for column in (*claims["price"], *claims.get("bid", ()), *spare):
            with np.errstate(invalid="ignore"):  # both may be infinite
                near = np.abs(self._numbers(column) - level) < 0.2 * level
            if near.mean() > 0.5 and self._changes(column)[within_day].sum() > 5 + 20 * moves:
                if column in spare:
                    cause = (
                        f"{label(self._table, close)} stands still while {label(self._table, column)} moves"
                    )
                    raise Doubt(cause, {column: "price", close: "_"}, {close: "price"})
                del roles["price"]
                roles |= {"price": column} if column in claims["price"] else {}
                return

    def _has_sides(self, column: int) -> bool:
        return bool(self._words(column)) and self._words(column) <= {"buy", "sell", "b", "s"}

    def _as_events(self, column: int, named: str | None, roles: Roles) -> Roles:
        """A column may say whether a row's price is a trade, a bid, an ask or an order in the book."""
        role, words = named or "event", self._words(column)
        found = {known_kind(named, word) for word in words}
        kinds = found - {None}
        if TRADE in kinds and (len(kinds) > 1 or words == {"trade"} or named):
            return {role: column}
        if named and kinds and kinds <= {BOOK, OTHER} and (None not in found or named == "action"):
            return {role: column}
        if named and any(map(VOID_READERS["status"], words)):
            return {"status": column}
        if kinds == {BID, ASK} and not roles.keys() & {"side", "bid", "ask"}:
            cause = f"{label(self._table, column)} may mark rows as bids and asks, or give the side of trades"
            raise Doubt(cause, {column: role}, {column: "_"})
        return {}

    def _adds_up(self, column: int) -> bool:
        """Whether a volume is the day's total so far, which only a new day sets back."""
        steps = self._steps(self._numbers(column))
        fewer, more = sorted((np.count_nonzero(steps < 0), np.count_nonzero(steps > 0)))
        return bool(more >= 8 and fewer <= more // 50 and len(np.unique(steps)) > 3)

    def _holds_trade_ids(self, column: int) -> bool:
        """Ids that name the instrument, or that a spreadsheet has rounded, would make duplicates of all."""
        ids, symbols = self._table.sample(column), 1 + int(np.count_nonzero(~self._same_symbol))
        if ids.null_count:
            ids = ids.drop_null() if ids.null_count < len(ids) else ids[:0]
        if not pa.types.is_integer(ids.type):
            ids = as_text(ids).filter(pc.binary_length(as_text(ids)).cast(pa.bool_()))
            if to_numpy(pc.match_substring_regex(ids, r"^\d([.,]\d{1,5})?E\+\d\d$"), bool).any():
                return False
        venues = [venue for venue, name in enumerate(self._table.names) if spelling(name) in VENUE_NAMES]
        if any(self._changes(venue).any() for venue in venues):  # each exchange counts its own trades
            return False
        return len(ids) < 10 * symbols or len(ids.unique()) > symbols

    def has_signed_sizes(self, column: int) -> bool:
        sizes = self._numbers(column)
        sales = sizes[(sizes < 0) & (sizes != UNREADABLE)]
        placeholders = NONES[1:] if (sizes > 0).any() else NONES  # among purchases, -1 is a sale
        return bool(len(sales) > max(2, len(sizes) // 5) and not np.isin(sales, placeholders).all())


def _nearly_all(fitting: Array) -> bool:
    return bool(len(fitting) >= 20 and fitting.mean() > 0.9)


def candles_fit(table: Table, roles: Roles) -> bool:
    """Whether the highs and lows of nearly all rows hold their opens and closes."""
    opens, highs, lows, closes = (
        likely_numbers(table.sample(roles[it])) for it in ("open", "high", "low", "price")
    )
    return bool(((np.maximum(opens, closes) <= highs) & (np.minimum(opens, closes) >= lows)).mean() > 0.98)
