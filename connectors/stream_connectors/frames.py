"""DataFrames into batches and back."""

import pandas as pd

from stream_connectors.ticks import NUMBERS, TickBatch, blank_ticks, trade_id
from stream_connectors.times import to_nanoseconds


def read_ticks(path, **options):
    from stream_connectors.files import TickReader

    return TickReader([path], **options).frame()


def frame_batches(frame, symbol=None, tz="UTC", *, interleave=False):
    rows, symbols = blank_ticks(len(frame)), [symbol or "unnamed"]
    if frame["ts"].dtype.kind == "M":
        rows["ts"] = frame["ts"].dt.as_unit("ns").astype("int64")
    else:
        rows["ts"] = [to_nanoseconds(ts) for ts in frame["ts"].tolist()]
    for field in set(NUMBERS) & set(frame):
        rows[field] = frame[field]
    if "symbol" in frame and not symbol:
        rows["symbol"], names = pd.factorize(frame["symbol"])
        symbols = [str(name) for name in names]
    if "side" in frame:
        rows["side"] = (frame["side"] == "buy").astype(int) - (frame["side"] == "sell")
    if "id" in frame:
        rows["id"] = [trade_id(given) for given in frame["id"].tolist()]
    for start in range(0, len(rows), 65536):
        yield TickBatch(symbols, rows[start : start + 65536])
