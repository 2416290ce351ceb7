"""Turns one market's updates, in ccxt's common form, into ticks in our own fields. There is no I/O here."""

import logging
import math
import time
from collections import OrderedDict
from collections.abc import Callable
from typing import Any

from stream_connectors.exchanges.clock import VenueClock
from stream_connectors.exchanges.dialects import finished_candles, streamed_buy_size

log = logging.getLogger(__name__)

Tick = dict[str, Any]

_IDS_REMEMBERED = 50_000
_EARLY_SECONDS = 2


class Market:
    """Where a symbol's feeds meet, so that its ticks never go back in time."""

    def __init__(self, symbol: str, name: str, clock: VenueClock, send: Callable[[Tick], None]) -> None:
        self.symbol, self.name, self.clock = symbol, name, clock  # `name` has the venue in front
        self.sent = 0
        self._send, self._latest = send, 0

    def send(self, ts: int, fields: Tick) -> None:
        self._latest = max(self._latest, ts)
        self.sent += 1
        self._send({"symbol": self.name, "ts": self._latest, **fields})

    def report_gap(self, missing: str) -> None:
        """The engine then voids the outcomes that it is waiting for."""
        log.warning("%s: there is a gap in the %s", self.name, missing)
        self.mark_loss()

    def mark_loss(self) -> None:
        if self.sent:
            self.send(self._latest, {"loss": True})


class Trades:
    what = "trades"

    def __init__(self, market: Market) -> None:
        self._market = market
        self._ids: OrderedDict[int | str, None] = OrderedDict()
        self._last_id: int | str | None = None
        self._last_ms = 0
        self._interrupted = self._overlapped = False

    def take(self, update: Any, _message: Any = None) -> bool:
        if not isinstance(update, list) or (update and not isinstance(update[0], dict)):
            return False
        market = self._market
        trades = [trade for trade in update if trade["symbol"] == market.symbol]
        if len(trades) > 1:
            trades.sort(key=trade_order)
        if trades and trades[-1]["timestamp"]:
            market.clock.hear(trades[-1]["timestamp"])
        for trade in trades:
            self._take(trade)
        return True

    def interrupt(self) -> None:
        self._interrupted, self._overlapped = bool(self._ids or self._last_ms), False

    def _take(self, trade: dict[str, Any]) -> None:
        id, stated_ms = whole_id(trade["id"]), trade["timestamp"]
        if id in self._ids or (id is None and self._interrupted and (stated_ms or math.inf) <= self._last_ms):
            self._overlapped = True
            return
        if self._interrupted:
            self._interrupted = False
            if not self._overlapped and not (type(id) is int and id - 1 == self._last_id):
                self._market.report_gap(self.what)
        self._last_id, self._last_ms = id, stated_ms or self._last_ms
        if id is not None:
            self._ids[id] = None
            if len(self._ids) > _IDS_REMEMBERED:
                self._ids.popitem(last=False)
        if trade["price"]:
            fields = {"price": trade["price"], "size": trade["amount"], "side": trade["side"], "id": id}
            self._market.send(self._market.clock.date(stated_ms), fields)


class Quotes:
    """The best `depth` levels, each time that they change."""

    what = "book"

    def __init__(self, market: Market, depth: int) -> None:
        self._market, self._depth = market, depth
        self._last: Tick | None = None
        self._sent_when_interrupted: int | None = None

    def take(self, update: Any, _message: Any = None) -> bool:
        if not isinstance(update, dict):
            return False
        market = self._market
        update = update.get(market.symbol, update)
        if "bids" not in update and "bid" not in update:
            return False
        if update.get("symbol") not in (market.symbol, None):
            return True
        if stated_ms := update.get("timestamp"):
            market.clock.hear(stated_ms)
        fields = self._book(update) if "bids" in update else _quote(update)
        if fields and fields != self._last:
            if self._sent_when_interrupted not in (None, market.sent):
                market.mark_loss()  # trades went on meanwhile, beside a quote that no longer stood
            self._last, self._sent_when_interrupted = fields, None
            market.send(market.clock.date(stated_ms), fields)
        return True

    def interrupt(self) -> None:
        if self._last:
            self._market.report_gap(self.what)
            self._last, self._sent_when_interrupted = None, self._market.sent

    def _book(self, book: Any) -> Tick | None:
        book.limit()  # levels past those that the venue keeps up to date would go stale
        bids, asks = ([level[:2] for level in book[side][: self._depth]] for side in ("bids", "asks"))
        if not bids or not asks:
            return None
        if self._depth > 1:
            return {"bids": bids, "asks": asks}
        return {"bid": bids[0][0], "ask": asks[0][0], "bid_size": bids[0][1], "ask_size": asks[0][1]}


class Candles:
    """A candle is sent once: when the venue calls it final, or else when a later one begins."""

    what = "candles"

    def __init__(self, market: Market, length_ms: int) -> None:
        self._market, self._length_ms = market, length_ms
        self._forming: list[Any] | None = None
        self._sent_ms = 0  # the opening time of the last one that was sent
        self._interrupted = False

    def take(self, update: Any, message: Any = None) -> bool:
        if not isinstance(update, list) or (update and not isinstance(update[0], list)):
            return False
        for candle in sorted(update, key=lambda candle: candle[0]):
            if self._forming and candle[0] > self._forming[0]:
                self._send(self._forming)
            if candle[0] > self._sent_ms and not (self._forming and candle[0] < self._forming[0]):
                self._forming = [*candle[:6], streamed_buy_size(message, candle)]
        if self._forming and self._forming[0] in finished_candles(message):
            self._send(self._forming)
        return True

    def interrupt(self) -> None:
        self._forming, self._interrupted = None, True  # its last changes may be missed

    def _send(self, candle: list[Any]) -> None:
        opened, open, high, low, close, volume, bought = candle
        if self._interrupted and self._sent_ms and opened > self._sent_ms + self._length_ms:
            self._market.report_gap(self.what)
        self._forming, self._sent_ms, self._interrupted = None, opened, False
        if close:
            closed = (opened + self._length_ms) * 1000
            fields = {"open": open, "high": high, "low": low, "price": close, "size": volume}
            if bought is not None:
                fields["buy_size"] = bought
            self._market.send(closed, {"close_ts": closed, **fields})
            if (early := closed / 1e6 - time.time()) > _EARLY_SECONDS:
                log.warning(
                    "%s: a candle closed %.0f s early by this machine's clock, so an engine here takes it "
                    "for unfinished; set the clock",
                    *(self._market.name, early),
                )


def whole_id(id: str | None) -> int | str | None:
    return int(id) if id and len(id) < 19 and id.isdecimal() else id


def trade_order(trade: dict[str, Any]) -> tuple[int, int]:
    """Some venues put the newest first, and ccxt sorts ids as text, with 10 before 9."""
    id = whole_id(trade["id"])
    return trade["timestamp"] or 0, id if isinstance(id, int) else 0


def _quote(ticker: dict[str, Any]) -> Tick | None:
    if not ticker["bid"] or not ticker["ask"]:
        return None
    sizes = {"bid_size": ticker.get("bidVolume"), "ask_size": ticker.get("askVolume")}
    return {"bid": ticker["bid"], "ask": ticker["ask"], **sizes}
