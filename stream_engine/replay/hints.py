"""Replays that are legal, but seldom what was meant."""

import logging
import re
from collections.abc import Sequence

from stream_connectors.errors import quoted
from stream_engine.engine.core import Engine

log = logging.getLogger(__name__)

A_FEW = 12  # symbols
_DATE = re.compile(r"(?<!\d)(?:19|20)\d\d[-_.]?[01]\d(?:[-_.]?[0-3]\d)?(?!\d)")


def give_hints(engine: Engine, file_names: Sequence[str]) -> None:
    symbols, config = engine.symbols, engine.config
    if not config.basket and 2 <= len(symbols) <= A_FEW and _share_their_hours(engine):
        log.warning(
            "These %d symbols tick over the same hours. With --basket all, each also learns from the others.",
            len(symbols),
        )
    absent = [member for basket in config.baskets for member in basket if member not in symbols]
    if absent:
        log.warning(
            "No tick is of %s, named in --basket; the symbols read begin with %s.",
            " or ".join(map(quoted, absent)),
            ", ".join(map(quoted, symbols[:5])),
        )
    undated: dict[str, str] = {}
    for symbol in symbols:
        if _DATE.search(symbol) and any(name.startswith(f"{symbol}.") for name in file_names):
            first = undated.setdefault(_DATE.sub("", symbol), symbol)
            if first != symbol:
                log.warning(
                    "%s and %s are named after their files, and were learned apart. "
                    "If they are one instrument, join them with --symbol.",
                    quoted(first),
                    quoted(symbol),
                )
                return


def _share_their_hours(engine: Engine) -> bool:
    """Whether the time that all symbols cover is most of the time that any does."""
    state, count = engine.order.state, len(engine.symbols)
    starts, ends = state.history["first_ts"][:count].tolist(), state.clock["ts"][:count].tolist()
    return bool(min(ends) - max(starts) > (max(ends) - min(starts)) / 2)
