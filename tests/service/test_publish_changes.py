import json

import numpy as np

from stream_engine import Config
from stream_engine.records.signals import SIGNAL, SignalBatch
from stream_engine.service.publish_changes import ChangeFilter
from tests.live import START_NS, unbroken_signals
from tests.service.driving import SECOND, published, tick


def test_a_consumer_always_holds_the_engines_call_however_often_it_restarts(start):
    ticks = [tick(ts=START_NS + i * SECOND, price=1000 + abs(i % 200 - 100)) for i in range(3000)]
    config, sent = Config(horizon=("10s", "20s"), spread_bps=0), []
    for first in range(0, len(ticks), 750):
        core = start(config, publish="changes")
        sent += [one for _, one in published(core, ticks[first : first + 750], first_id=first + 1)]
        core.tidy()
    held, waiting, calls = {}, sent[::-1], 0
    for one in map(json.loads, unbroken_signals(ticks, horizon=config.horizon, spread_bps=0).values()):
        before = held.get(one["horizon"], {"direction": 0})
        assert not before["direction"] or before["expires"] > one["ts"]
        if waiting and waiting[-1] == one:
            held[one["horizon"]] = waiting.pop()
        assert held[one["horizon"]]["direction"] == one["direction"]
        calls += abs(one["direction"])
    assert not waiting
    assert 0 < 3 * len(sent) < calls


def test_a_withheld_call_is_sent_after_all_if_no_later_one_comes_in_time():
    rows = np.zeros(2, SIGNAL)
    rows["seq"], rows["direction"], rows["ts"] = [1, 2], 1, [0, 4 * SECOND]
    rows["expires"] = rows["ts"] + 10 * SECOND
    changes, withheld = ChangeFilter({}), np.zeros(2, bool)
    changes.withhold(SignalBatch(["A"], ["10s"], rows), withheld, 0, {})
    assert withheld.tolist() == [False, True]
    renewed = [[one.rows["seq"].item() for one in changes.renewals(now * SECOND)] for now in (4, 5, 6)]
    assert renewed == [[], [2], []]
