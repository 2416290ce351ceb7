"""Works out the backtest's trades from the ticks and the signals alone, in plain Python."""

from bisect import bisect_right

PAUSE = 300 * 10**9


class Market:
    """Rows with `ts` in nanoseconds, and either `bid` and `ask`, or `price` and perhaps `open`."""

    def __init__(self, rows, latency, spread_bps, horizon_ns):
        self.rows, self.times = rows, [row["ts"] for row in rows]
        self.half, self.pause = (spread_bps or 0) / 2e4, max(PAUSE, horizon_ns)
        self.stated, self.quoted = spread_bps is not None, "bid" in rows[0]
        self.candle = self.times[1] - self.times[0] if "open" in rows[0] else 0
        self.at_open = 100 * latency < self.candle

    def fill(self, moment, side):
        """When, and at what price, an order that meets the market at this moment is filled."""
        later = bisect_right(self.times, moment)
        row = self.rows[later]  # an IndexError: the ticks end first
        if self.quoted:
            last = self.times[later - 1]
            if moment == last or row["ts"] - last <= self.pause:
                row = self.rows[later - 1] | {"ts": moment}
            if not self.stated:
                return row["ts"], row["ask" if side > 0 else "bid"]
            return row["ts"], (row["bid"] + row["ask"]) / 2 * (1 + side * self.half)
        if self.at_open:
            return max(moment, row["ts"] - self.candle), row["open"] * (1 + side * self.half)
        return row["ts"], row["price"] * (1 + side * self.half)


def expected_trades(rows, signals, config, horizon):
    """`signals` are the times and directions of one horizon, which is a `Horizon`."""
    market = Market(rows, config.latency_ns, config.spread_bps, horizon.length * horizon.on_clock)
    exist = [ts for ts, _ in signals]
    if config.bar_ns:  # at the first tick that is not in the bar, or when the grace runs out
        exist = [min(market.times[bisect_right(market.times, end - 1)], end + 10**9) for end in exist]
    trades, flat_since, flat_step = [], 0, 0
    for step, (ts, direction) in enumerate(signals):
        if not direction or exist[step] < flat_since or step < flat_step:
            continue
        try:
            moment = exist[step] + config.latency_ns
            entry_ts, entry_price = market.fill(moment, direction)
            if horizon.on_clock:
                moment = entry_ts + horizon.length - (not market.quoted and not market.at_open)
            else:
                flat_step = bisect_right(exist, entry_ts if market.quoted else moment) + horizon.length - 1
                moment = max(exist[flat_step], entry_ts)
            flat_since, exit_price = market.fill(moment, -direction)
        except IndexError:
            break
        net = 1e4 * direction * (exit_price / entry_price - 1) - config.cost_bps
        trades.append((direction, ts, entry_ts, entry_price, flat_since, exit_price, net))
    return trades
