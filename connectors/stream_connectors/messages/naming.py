"""What a message's topic says of its symbol and its market."""

import functools
import re
from urllib.parse import unquote

from stream_connectors.errors import InputError
from stream_connectors.meaning.markets import in_market
from stream_connectors.meaning.words import is_market, market_word
from stream_connectors.validation import symbol_name

_WILDCARDS = {r"\+": "([^/]*)", r"/\#": "(?:/(.*))?", r"\#": "(.*)", r"\{symbol\}": "(?P<symbol>[^/]*)"}
_CHANNEL = re.compile(
    r"((agg)?trade|quote|tick|ticker|match|matche|execution|deal|print|price|feature|part.*|shard.*)s?|"
    r"(order)?book.*|depth.*|n?bbo|top|(l|level)?\d+",
    re.IGNORECASE,
).fullmatch


@functools.lru_cache(maxsize=16384)
def name_on_topic(subscription: str, topic: str, symbol: str | None, market: str = "") -> str:
    """A tick's symbol with its market. With none of its own, the symbol is all that the wildcards matched."""
    found = _pattern(subscription).fullmatch(topic)
    levels = "/".join(filter(None, found.groups() if found else ())) or topic.rpartition("/")[2]
    matched = unquote(levels)
    name = symbol_name(symbol or "") or symbol_name(
        unquote((found and found.groupdict().get("symbol")) or levels)
    )
    if not name:
        raise InputError("no symbol, in the message or in its topic")
    if not market and f"/{name}/" in f"/{matched}/":  # as in ticks/spot/BTC beside ticks/futures/BTC
        before, _, after = f"/{matched}/".partition(f"/{name}/")
        others = [it for it in before.split("/") if not _CHANNEL(it)] + list(
            filter(is_market, after.split("/"))
        )
        market = market_word("-".join(others))
    return in_market(name, market)


@functools.lru_cache(maxsize=16)
def _pattern(subscription: str) -> re.Pattern[str]:
    pattern = re.escape(subscription)
    for wildcard, group in _WILDCARDS.items():
        pattern = pattern.replace(wildcard, group, 1 if "symbol" in wildcard else -1)
    return re.compile(pattern.replace(r"\{symbol\}", "[^/]*"), re.DOTALL)
