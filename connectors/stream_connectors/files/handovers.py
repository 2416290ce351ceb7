"""Watches a symbol pass from one file to another, which must not blend two markets or two ages."""

import logging
from collections.abc import Sequence

import numpy as np

from stream_connectors.errors import InputError, quoted
from stream_connectors.files.merging import by_key, strands, untagged
from stream_connectors.ticks import MAX_SYMBOL_LENGTH, TickBatch
from stream_connectors.times.values import DAY, MINUTE

log = logging.getLogger(__name__)

LONG_GAP_DAYS = 30


class Handovers:
    """Takes merged batches whose rows are tagged with their file's place among `names`."""

    def __init__(self, names: Sequence[str]) -> None:
        self._names = names
        self._given: dict[tuple[str, int], str] = {}  # the name that a symbol of a file goes by
        self._forms: dict[str, str] = {}  # whether a symbol came first as ticks, candles, or their closes
        self._last: dict[str, tuple[int, int]] = {}  # each symbol's latest time and file
        self._turns: dict[tuple[str, int], list[int]] = {}  # the files that gave its trades, bids or asks

    def check(self, batch: TickBatch) -> TickBatch:
        rows, symbols = batch.rows, {name: index for index, name in enumerate(batch.symbols)}
        candles = np.zeros(len(rows), bool) if batch.candles is None else batch.candles["open"] > 0
        groups = by_key(rows["symbol"].astype(np.int64) * len(self._names) + rows["kind"])
        for key, own in sorted(groups, key=lambda group: rows["ts"][group[1]][0]):
            index, file = divmod(key, len(self._names))
            symbol, times = batch.symbols[index], rows["ts"][own]
            if (symbol, file) not in self._given:
                closes = len(times) > 2 and not (times % MINUTE).any()
                form = "candles" if candles[own].any() else "closes" if closes else "ticks"
                self._given[symbol, file] = self._name(symbol, file, int(times[0]), form)
            name = self._given[symbol, file]
            if name != symbol:
                rows["symbol"][own] = symbols.setdefault(name, len(symbols))
            self._last[name] = max((int(times[-1]), file), self._last.get(name, (0, 0)))
        batch = batch._replace(symbols=list(symbols))
        for symbol, kind, files in strands(batch):
            for file in files.tolist():
                self._take_turn(symbol, kind, file)
        return untagged(batch)

    def _name(self, symbol: str, file: int, start: int, form: str) -> str:
        first_form, (until, earlier) = (
            self._forms.setdefault(symbol, form),
            self._last.get(symbol, (start, 0)),
        )
        days, files = (start - until) // DAY, f"{self._names[earlier]} and {self._names[file]}"
        if days > LONG_GAP_DAYS:
            log.warning("%s has a gap of %s days between %s", quoted(symbol), f"{days:,}", files)
        # Candles and ticks have different spreads. Bare closes cannot even be dated among ticks.
        if (form == "ticks") == (first_form == "ticks") or (
            days <= LONG_GAP_DAYS and "closes" not in (form, first_form)
        ):
            return symbol
        name = f"{'ticks' if form == 'ticks' else 'candles'}:{symbol}"[:MAX_SYMBOL_LENGTH]
        log.warning(
            "%s give %s as candles and as ticks; the second is named %s", files, quoted(symbol), quoted(name)
        )
        return name

    def _take_turn(self, symbol: str, kind: int, file: int) -> None:
        files = self._turns.setdefault((symbol, kind), [])
        if files[-1:] != [file]:
            files.append(file)
            if len(files) > len(set(files)) + 1:  # one return is a file that lies inside another
                raise InputError(
                    f"{self._names[files[-2]]} and {self._names[file]} overlap: both have {quoted(symbol)} "
                    "for the same time, and they differ. If they are two markets, give each its own symbol "
                    "with `convert --symbol`; otherwise leave one out"
                )
