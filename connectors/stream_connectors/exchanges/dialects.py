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
