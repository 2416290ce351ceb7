"""Opens an exchange by its name, checks what is asked of it, and words its failures."""

import difflib
import logging
import re
from collections.abc import Awaitable, Callable, Iterable, Mapping
from typing import Any, TypeVar

import ccxt.pro
import tenacity

from stream_connectors.errors import InputError, quoted

log = logging.getLogger(__name__)

Exchange = Any  # an instance of one of ccxt's classes
Answer = TypeVar("Answer")

backoff = tenacity.wait_random_exponential(multiplier=0.25, min=0.1, max=30)

_CREDENTIALS = ("apiKey", "secret", "password", "privateKey", "token")
_LONGEST_BAN_SECONDS = 3600


def exchange_class(name: str, library: Any = ccxt.pro) -> Any:
    """`library` is ccxt.pro for the exchanges that stream, or ccxt.async_support for all."""
    if name in library.exchanges:
        return getattr(library, name)
    if name in ccxt.exchanges:
        raise InputError(f"ccxt has no live stream from {name}; only `download` can read it")
    raise InputError(f"ccxt knows no exchange {quoted(name)}{_suggestion(name, library.exchanges)}")


def settings_of(name: str, tables: Mapping[str, Any]) -> dict[str, Any]:
    """The exchange's table of the settings. A mistyped table would silently leave the defaults in force."""
    for table, settings in tables.items():
        if not isinstance(settings, dict):
            raise InputError(f"put the setting {quoted(table)} under a line like [exchange.{name}]")
        if table not in ccxt.exchanges:
            hint = _suggestion(table, ccxt.exchanges)
            raise InputError(f"the settings have a table for {quoted(table)}, which is no exchange{hint}")
    own: dict[str, Any] = tables.get(name, {})
    for key in _CREDENTIALS:
        if own.get(key):
            raise InputError(f"only public data is read, so take {key} out of [exchange.{name}]")
    return {"timeout_on_exit": 0, **own}


def tick_symbol(exchange: Exchange, symbol: str) -> str:
    return f"{exchange.id}:{symbol}"


def check_symbols(exchange: Exchange, symbols: Iterable[str]) -> None:
    """Only ccxt's own spelling will do, so that a market has one name in history and live."""
    for symbol in symbols:
        if symbol not in exchange.markets:
            hint = _suggestion(symbol, exchange.markets) or "; write it like BTC/USDT or BTC/USDT:USDT"
            raise InputError(f"{exchange.id} has no market {quoted(symbol)}{hint}")


def candle_ms(exchange: Exchange, candles: str) -> int:
    """The length of the exchange's candles of that name. Months and years have no fixed one."""
    offered = [name for name in exchange.timeframes or () if re.fullmatch(r"\d+[smhdw]", name)]
    if candles not in offered:
        choice = f"choose from {', '.join(offered)}" if offered else "leave out --candles"
        raise InputError(f"cannot read {quoted(candles)} candles from {exchange.id}; {choice}")
    return int(exchange.parse_timeframe(candles)) * 1000


async def patiently(
    exchange: Exchange, request: Callable[[], Awaitable[Answer]], attempts: int | None = None
) -> Answer:
    """Makes a request, again after a passing failure, and no sooner than the exchange asks."""

    def wait(state: tenacity.RetryCallState) -> float:
        headers = {name.lower(): value for name, value in (exchange.last_response_headers or {}).items()}
        asked = headers.get("retry-after", "")
        return max(backoff(state), min(int(asked), _LONGEST_BAN_SECONDS) if asked.isdecimal() else 0)

    def warn(state: tenacity.RetryCallState) -> None:
        assert state.outcome
        fault = describe(state.outcome.exception())
        log.warning("%s: %s; trying again in %.1f s", exchange.id, fault, state.upcoming_sleep)

    async def attempt() -> Answer:
        exchange.last_response_headers = None
        return await request()

    try:
        answer: Answer = await tenacity.AsyncRetrying(
            retry=tenacity.retry_if_exception_type(ccxt.OperationFailed),
            stop=tenacity.stop_after_attempt(attempts) if attempts else tenacity.stop_never,
            wait=wait,
            before_sleep=warn,
            reraise=True,
        )(attempt)
    except ccxt.BaseError as error:
        raise InputError(f"cannot read from {exchange.id}: {describe(error)}") from None
    return answer


def describe(error: BaseException | None) -> str:
    """A failure in one short line. It may quote the exchange, so nothing in it may steer a terminal."""
    text = " ".join(f"{error} {getattr(error, '__cause__', None) or ''}".split())[:300]
    return f"{type(error).__name__} ({''.join(filter(str.isprintable, text))})"


def _suggestion(given: str, names: Iterable[str]) -> str:
    def letters(name: str) -> str:
        return re.sub(r"\W|_", "", name).lower()

    by_letters = {letters(name): name for name in names}
    close = difflib.get_close_matches(letters(given[:100]), by_letters, n=1)
    return f"; did you mean {by_letters[close[0]]}?" if close else ""
