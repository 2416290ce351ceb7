"""Seeded crashes at every step of the commit order, against a model of a broker with a lasting session."""

import contextlib
import itertools
import random
from collections import deque

import pytest

from stream_engine.service.store import folder, journal
from stream_engine.service.store.checkpoints import Checkpoints
from stream_engine.service.store.record import open_record
from tests.live import tick_messages, unbroken_signals
from tests.service.driving import by_name, deliveries

STEPS = [
    "received",
    "computed",
    "committing",
    "committed",
    "acknowledging",
    "acknowledged",
    "publishing",
    "published",
    "confirmed",
    "noted",
    "copied",
    "checkpointed",
    "thinned",
]
TICKS = tick_messages(1200)


class Crash(BaseException):
    pass


class World:
    def __init__(self, seed):
        self.chance = random.Random(seed)
        self.queue = deque(deliveries(TICKS, first_id=65_000))  # the ids wrap round
        self.signals, self.doom, self.crashes = {}, None, []

    def reach(self, step):
        if step == self.doom and self.chance.random() < 0.4:
            self.crashes.append(step)
            raise Crash

    def serve(self, core):
        while self.queue or core.outbox.backlog:
            batch = list(itertools.islice(self.queue, self.chance.randint(1, 30)))
            try:
                self.work(core, batch)
            except Crash:
                # What was on its way counts as sent, whether or not it had been read.
                for message in itertools.islice(self.queue, len(batch) + self.chance.randint(0, 30)):
                    message.resent = True
                raise

    def work(self, core, batch):
        self.reach("received")
        core.receive(batch)
        self.reach("computed")
        core.commit()
        self.reach("committed")
        for _ in batch:
            self.queue.popleft()
            if self.chance.random() < 0.2:
                self.reach("acknowledging")
        self.reach("acknowledged")
        while outgoing := core.outbox.next():
            position, publications = outgoing
            for name, text in by_name(publications).items():
                assert self.signals.setdefault(name, text) == text
                if self.chance.random() < 0.2:
                    self.reach("publishing")
            self.reach("published")
            core.outbox.confirm(position)
            self.reach("confirmed")
        core.tidy()
        self.reach("noted")
        if core.folder.checkpoint_due:
            write = core.begin_checkpoint()
            self.reach("copied")
            write()
            self.reach("thinned")


def live_through_crashes(seed, start, monkeypatch):
    world = World(seed)
    writing, thin_out = journal.Journal._writing, Checkpoints.thin_out

    @contextlib.contextmanager
    def writing_until_crash(self):
        with writing(self) as db:
            yield db
            world.reach("committing")

    monkeypatch.setattr(journal.Journal, "_writing", writing_until_crash)
    monkeypatch.setattr(Checkpoints, "thin_out", lambda *it: world.reach("checkpointed") or thin_out(*it))
    monkeypatch.setattr(folder, "CHECKPOINT_TICKS", 30)
    for doom in [*world.chance.sample(STEPS, len(STEPS)), None]:
        world.doom = None
        core = start()
        world.doom = doom
        with contextlib.suppress(Crash):
            world.serve(core)
    return world


@pytest.mark.parametrize("seed", range(3))
def test_a_crash_at_any_step_changes_no_signal(seed, start, state, monkeypatch):
    world = live_through_crashes(seed, start, monkeypatch)
    assert sorted(world.crashes) == sorted(STEPS)
    assert world.signals == unbroken_signals(TICKS)
    with open_record(state) as record:
        assert record.verify() == (len(TICKS), None)


def test_these_crashes_would_count_ticks_twice_but_for_the_marks(start, monkeypatch):
    monkeypatch.setattr(journal.Journal, "marks", lambda *_: b"")
    assert len(live_through_crashes(0, start, monkeypatch).signals) > len(TICKS)
