"""Makes reports, and reads back what they hold."""

import base64
import json
import re
import zlib

from stream_connectors.files.frames import frame_batches
from stream_engine import Engine
from stream_engine.report.history import History, joined
from stream_engine.report.page import render_report


class Replayed:
    def __init__(self, ticks, engine=None, **settings):
        self.engine, self.history = engine or Engine(**settings), History()
        batches = [self.history.process(self.engine, batch) for batch in frame_batches(ticks, None, "UTC")]
        self.signals = joined([batch.rows for batch in batches], batches[0].rows.dtype)
        self.trades = joined([batch.trades for batch in batches], batches[0].trades.dtype)

    def page(self, title="ticks.csv"):
        return render_report(self.engine, self.history, self.engine.scorecard(), title, {}, []).decode()


def stored(html, name):
    """The page's `details` or `timelines`, for each symbol that it draws."""
    text = re.search(f'id="{name}">(.*?)</script>', html)[1]
    return list(map(json.loads, zlib.decompress(base64.b64decode(text)).splitlines()))


def words_of(html):
    """What can be read with no script running."""
    return " ".join(re.sub(r"<[^>]*>", "", html[html.index("<body>") : html.index("<script")]).split())
