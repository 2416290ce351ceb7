"""Replays that are legal, but seldom what was meant."""

import logging
import re
from collections.abc import Sequence

from stream_connectors.errors import quoted
from stream_engine.config import Config

log = logging.getLogger(__name__)

_DATE = re.compile(r"(?<!\d)(?:19|20)\d\d[-_.]?[01]\d(?:[-_.]?[0-3]\d)?(?!\d)")


def give_hints(symbols: Sequence[str], file_names: Sequence[str], config: Config) -> None:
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
