"""What some exchanges say that ccxt's common form leaves out. Every exchange works without it."""

from typing import Any


def is_binance(exchange_id: str) -> bool:
    return exchange_id.startswith("binance")


def finished_candles(message: Any) -> list[int]:
    """The opening times of the candles that a streamed message calls final."""
    match message:
        case {"k": {"x": True, "t": opened}} | {"data": {"k": {"x": True, "t": opened}}}:  # Binance
            return [int(opened)]
        case {"arg": {"channel": str(channel)}, "data": list(rows)} if channel.startswith("candle"):  # OKX
            return [int(row[0]) for row in rows if row[8:] == ["1"]]
        case {"topic": str(topic), "data": list(rows)} if topic.startswith("kline."):  # Bybit
            return [int(row["start"]) for row in rows if row.get("confirm")]
    return []


def streamed_buy_size(message: Any, candle: list[Any]) -> float | None:
    """The part of the candle's volume that takers bought, if its message says so in the same unit."""
    match message:
        case {"k": {"v": volume, "V": bought}} | {"data": {"k": {"v": volume, "V": bought}}}:  # Binance
            return float(bought) if float(volume) == candle[5] else None
    return None


def keep_buy_size(exchange: Any) -> None:
    """Makes the candles that are fetched from Binance end with the volume that takers bought."""
    parse = exchange.parse_ohlcv

    def parse_with_buy_size(row: Any, market: Any = None) -> list[Any]:
        candle = parse(row, market)
        return [*candle, exchange.safe_number(row, 9) if exchange.safe_number(row, 5) == candle[5] else None]

    if is_binance(exchange.id):
        exchange.parse_ohlcv = parse_with_buy_size
