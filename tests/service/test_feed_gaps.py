import numpy as np
import pytest

from stream_connectors.ticks import LOSS, TickBatch, blank_ticks
from stream_engine import Config
from stream_engine.service.feed_gaps import FeedGaps
from stream_engine.service.transport import Batch
from tests.live import START_NS
from tests.service.driving import NOW, deliveries, learn, tick
from tests.service.store.folders import verify


@pytest.mark.parametrize(
    ("ids", "gaps", "losses"),
    [
        ([*range(200), *range(500, 510)], 1, [200]),
        ([*range(200), 201, 200, 202], 1, []),  # one was overtaken
        ([*range(200), 150, 151, 200], 0, []),
        ([*range(10**6, 10**6 + 200), *range(200)], 0, []),  # the ids start again each day
        (range(0, 9000, 30), 0, []),  # they are shared with other symbols
        ([i + i // 200 * 50 for i in range(1000)], 1, [200]),  # it skips by habit
    ],
)
def test_only_a_skip_in_an_unbroken_run_is_a_gap(ids, gaps, losses):
    rows = blank_ticks(len(ids))
    rows["id"] = ids
    marked, found = FeedGaps().mark(TickBatch(["A"], rows))
    lost = marked.rows["kind"] == LOSS
    assert (found, np.flatnonzero(lost).tolist()) == (gaps, losses)
    assert marked.rows["id"][~lost].tolist() == list(ids)


@pytest.mark.parametrize("checkpoint", [False, True])
def test_a_restart_remembers_the_ids_of_a_symbol_that_has_long_been_quiet(start, monkeypatch, checkpoint):
    monkeypatch.setattr("stream_engine.service.intake._TICKS_RECALLED", 10)
    core = start()
    learn(core, deliveries([tick(ts=START_NS + i, id=i) for i in range(200)]))
    if checkpoint:
        core.begin_checkpoint()()
    learn(core, deliveries([tick("ticks/B", ts=START_NS + i) for i in range(100)], 201))
    core = start()
    learn(core, deliveries([tick(ts=START_NS + 300, id=300)], 301))
    assert core.counters.feed_gaps == 1


@pytest.mark.parametrize("evidence", ["none", "packet ids", "trade ids", "its own word", "overload"])
def test_no_outcome_is_learned_across_a_proven_loss_and_a_plain_restart_changes_nothing(
    start, state, evidence
):
    def trades(numbers, skipped=0):
        return [tick(ts=START_NS + i * 10**8, price=100 + i % 7, id=i + skipped) for i in numbers]

    learn(start(Config(horizon=10)), deliveries(trades(range(200))))
    core = start(Config(horizon=10))
    later = trades(range(200, 300), skipped=50 * (evidence == "trade ids"))
    later[:0] = [tick(price=None, loss=True)] * (evidence == "its own word")
    core.take(Batch([], after_loss=evidence == "overload"), NOW)
    learn(core, deliveries(later, 201 + 50 * (evidence == "packet ids")))
    assert core.engine.card("A")["scored"] == (290 if evidence == "none" else 280)
    assert core.counters.ticks == 100
    assert core.counters.feed_gaps == (evidence in ("trade ids", "its own word"))
    assert verify(state) == (300, None)
