"""`download`: an exchange's history into a tick file."""

import logging
import re
import time
from pathlib import Path
from typing import Annotated

from typer import Option

from stream_connectors.errors import InputError, quoted
from stream_engine.cli.bridge import Candles, ExchangeName, ExchangeSettings, MarketSymbols, without_venue

log = logging.getLogger(__name__)

_BEFORE_ANY_EXCHANGE_NS = 1_230_768_000 * 10**9  # 2009


def download(
    exchange: ExchangeName,
    symbols: MarketSymbols,
    since: Annotated[str, Option(metavar="30d", help="So long ago, or a date like 2026-01-31 (UTC).")],
    out: Annotated[Path, Option(metavar="FILE", help="A .parquet, .csv or .jsonl file.")],
    candles: Candles = None,
    config: ExchangeSettings = None,
) -> None:
    """Fetch an exchange's past trades or candles. If it is stopped, the same command goes on from there.

    \b
    Examples:
      stream-engine download binance BTC/USDT ETH/USDT --since 2d --out history.parquet
      stream-engine download okx BTC/USDT:USDT --since 2026-01-01 --candles 5m --out candles.csv
    """
    from stream_connectors.exchanges import require_ccxt

    since_ms = _start_ns(since) // 1_000_000
    require_ccxt()

    from stream_connectors.exchanges.download import Download, spool_path
    from stream_engine.config.loading import load_table
    from stream_engine.progress import progress

    markets = without_venue(exchange, symbols)
    job = Download(exchange, markets, since_ms, candles, load_table(config, "exchange"))
    try:
        with progress() as show:
            job.write(out, show)
    except (KeyboardInterrupt, InputError):
        if spool_path(out).exists():
            log.warning("What was fetched is in %s; the same command goes on from there.", spool_path(out))
        raise


def _start_ns(since: str) -> int:
    from stream_connectors.times.values import to_nanoseconds
    from stream_engine.config.engine import duration_ns

    now = time.time_ns()
    try:
        if days := re.fullmatch(r"(\d{1,6})d", since):  # a duration in the settings cannot pass a year
            start = now - int(days[1]) * duration_ns("1d")
        else:
            start = to_nanoseconds(since) if "-" in since else now - duration_ns(since)
    except InputError:
        raise InputError(f"--since {quoted(since)} is not understood; write 6h, 30d or 2026-01-31") from None
    if start >= now:
        raise InputError(f"--since {quoted(since)} is not in the past; times without a zone are in UTC")
    return max(start, _BEFORE_ANY_EXCHANGE_NS)
