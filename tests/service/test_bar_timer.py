from stream_engine.config import Config
from tests.live import START_NS
from tests.service.driving import NOW, SECOND, deliveries, learn, tick


class Timed:
    """One symbol's open bar of 5 s, whose tick came 1 s into it, and a timer with a grace of 1 s."""

    def __init__(self, start):
        self.core, self.now = start(Config(bar="5s")), NOW
        self.timer = self.core.timer
        self.timer.beat(self.now, True)
        self.hear(tick(ts=START_NS + SECOND))
        self.wait(0.1)

    def hear(self, message):
        learn(self.core, deliveries([message]), self.now)

    def wait(self, seconds, listening=True):
        for _ in range(round(seconds * 10)):
            self.now += SECOND // 10
            self.timer.beat(self.now, listening)
        return self.timer.due(self.core.engine.open_bars(), self.now)


def test_a_quiet_bar_closes_by_its_own_feeds_clock_after_the_grace(start):
    timed = Timed(start)
    assert not timed.wait(4.7)
    assert timed.wait(0.3) == {"A": START_NS + 5 * SECOND}


def test_the_timer_rests_while_the_engine_is_not_listening_or_is_held_up(start):
    timed = Timed(start)
    assert not timed.wait(60, listening=False)
    timed.now += 60 * SECOND
    assert not timed.wait(4)
    assert timed.wait(1)


def test_the_timer_rests_while_a_backlog_is_worked_off(start):
    timed = Timed(start)
    for second in range(2, 80):
        timed.hear(tick("ticks/B", ts=START_NS + second * SECOND))
        assert not timed.wait(0.1)


def test_a_tick_dated_far_ahead_does_not_blind_the_timer_to_a_backlog(start):
    timed = Timed(start)
    timed.hear(tick("ticks/C", ts=START_NS + 7200 * SECOND))
    timed.wait(0.1)
    for second in range(2, 80):
        timed.hear(tick("ticks/B", ts=START_NS + second * SECOND))
        assert not timed.wait(0.1)
