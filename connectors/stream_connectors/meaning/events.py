"""Tables in which a column says whether a row's price is a trade, a bid, an ask or an order in the book."""

from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np

from stream_connectors.errors import InputError, quoted
from stream_connectors.files.arrays import Array, distinct_texts
from stream_connectors.files.tables import Doubt, Table, is_text, label
from stream_connectors.meaning.names import ACTION_NAMES, EVENT_NAMES, words_of
from stream_connectors.ticks import NO_ID

TRADE, BID, ASK, BOOK = range(4)
_NO_QUOTE = float(2**63 - 1)  # how books with whole-number prices mark an empty side

_WORDS = {
    **dict.fromkeys(("trade", "last", ""), TRADE),
    **dict.fromkeys(("bid", "bestbid"), BID),
    **dict.fromkeys(("ask", "bestask", "offer"), ASK),
    **dict.fromkeys(("quote", "add", "cancel", "modify", "delete", "clear"), BOOK),
}
# By role. The letter A is an ask in one, and an added order in the other.
_KINDS = {
    "event": _WORDS | {"t": TRADE, "b": BID, "a": ASK, "q": BOOK},
    "action": _WORDS | {"t": TRADE, "fill": BOOK} | dict.fromkeys("acmrfn", BOOK),
}


def _kind(role: str, text: str) -> int:
    kind = _KINDS[role].get("".join(words_of(text)))
    if kind is None:
        raise InputError(f"{role} {quoted(text)} is not a trade, a bid, an ask or a change to the book")
    return kind


EVENT_READERS = {role: partial(_kind, role) for role in _KINDS}


def find_events(table: Table, unnamed: Sequence[int], roles: Mapping[str, int]) -> dict[str, int]:
    """Such a column's role and place. Its usual names have other uses, so its values decide."""
    for column in unnamed if "price" in roles else ():
        name = "".join(words_of(table.names[column]))
        if not is_text(table.sample(column)) or len(texts := distinct_texts(table.sample(column))[0]) > 20:
            continue
        words = {"".join(words_of(text)) for text in texts} - {""}
        role = "action" if name in ACTION_NAMES else "event"
        known = _KINDS[role] if name in (*ACTION_NAMES, *EVENT_NAMES) else _WORDS
        kinds = {known[word] for word in words if word in known}
        if TRADE in kinds and (len(kinds) > 1 or words == {"trade"} or known is not _WORDS):
            return {role: column}
        if role == "action" and kinds == {BOOK} and words <= known.keys():
            return {role: column}
        if kinds == {BID, ASK} and not roles.keys() & {"side", "bid", "ask"}:
            cause = f"{label(table, column)} may mark rows as bids and asks, or give the side of trades"
            raise Doubt(cause, {column: role}, {column: "_"})
    return {}


def apply_events(rows: Array, kinds: Array) -> None:
    """Moves the prices of quotes to their fields, and leaves a trade's fields to trades."""
    for kind, field in ((BID, "bid"), (ASK, "ask")):
        rows[field][rows[field] == _NO_QUOTE] = np.nan
        quotes = (kinds == kind) & (rows["price"] > 0)
        rows[field][quotes], rows[f"{field}_size"][quotes] = rows["price"][quotes], rows["size"][quotes]
    others = kinds != TRADE
    for field, absent in (("price", np.nan), ("size", np.nan), ("side", 0), ("id", NO_ID)):
        rows[field][others] = absent
