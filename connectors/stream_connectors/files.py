"""Tick files into batches."""

from pathlib import Path

import pandas as pd

from stream_connectors.errors import InputError
from stream_connectors.frames import frame_batches


class TickReader:
    def __init__(self, paths, *, symbol=None, tz="UTC", columns=None, fields=None, interleave=False):
        self.paths, self.symbol, self.tz = [Path(path) for path in paths], symbol, tz
        self.progress, self.skipped, self.ignored = 0.0, 0, 0

    def frame(self):
        frames = []
        for path in self.paths:
            if not path.is_file():
                raise InputError(f"{path}: no such file")
            if ".parquet" in path.suffixes:
                frame = pd.read_parquet(path)
            elif ".jsonl" in path.suffixes:
                frame = pd.read_json(path, lines=True, precise_float=True)
            else:
                frame = pd.read_csv(path, engine="pyarrow")
            if self.symbol or "symbol" not in frame:
                frame["symbol"] = self.symbol or path.name.split(".")[0]
            frames.append(frame)
        return frames[0] if len(frames) == 1 else pd.concat(frames).sort_values("ts", kind="stable")

    def __iter__(self):
        yield from frame_batches(self.frame(), tz=self.tz)
        self.progress = 1.0
