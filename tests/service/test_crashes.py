"""Seeded crashes at every step of the commit order, against models of brokers."""

import contextlib
import itertools
import random
from collections import deque

import pytest
from msgspec.structs import replace

from stream_engine.engine.stored import journal
from stream_engine.engine.stored.checkpoints import Checkpoints
from stream_engine.service.store import folder
from stream_engine.service.store.record import open_record
from tests.live import tick_messages, unbroken_signals
from tests.service.driving import NOW, by_name, deliveries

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
TICKS = tick_messages(1200, "A")  # three in ten are just like the one before


class Crash(BaseException):
    pass


class Broker:
    """A model of a lasting session. It keeps packet ids, and allows 30 unacknowledged messages."""

    window = 30

    def __init__(self, chance):
        self.chance = chance
        self.queue = deque(deliveries(TICKS, first_id=65_000))  # the ids wrap round; all unacknowledged ones
        self.reconnect(in_flight=0)

    def reconnect(self, in_flight):
        """What was on its way counts as sent, whether or not it had been read."""
        for message in itertools.islice(self.queue, in_flight):
            message.resent = True
        self.read, self.owed = 0, deque()

    def deliver(self):
        count = min(self.chance.randint(2, self.window), self.window - self.read)
        batch = list(itertools.islice(self.queue, self.read, self.read + count))
        self.read += len(batch)
        self.owed += [True] * len(batch)
        return batch

    def acknowledge(self):
        if self.owed.popleft():
            self.queue.popleft()
            self.read -= 1


class Renumbering(Broker):
    """Like RabbitMQ, it numbers from 1 on each connection."""

    window = 10

    def reconnect(self, in_flight):
        super().reconnect(in_flight)
        for packet_id, message in enumerate(self.queue, 1):
            message.packet_id = packet_id


class Resending(Broker):
    """It sends messages again on an open connection, even as their acknowledgement is on its way."""

    def reconnect(self, in_flight):
        super().reconnect(in_flight)
        self.sent = deque(maxlen=40)

    def deliver(self):
        batch = super().deliver()
        self.sent += batch
        again = self.chance.sample(list(self.sent), min(len(self.sent), self.chance.randint(0, 3)))
        self.owed += [False] * len(again)
        return batch + [replace(message, resent=True) for message in again]


class World:
    def __init__(self, seed, kind):
        self.chance = random.Random(seed)
        self.broker = kind(self.chance)
        self.signals, self.doom, self.crashes = {}, None, []

    def reach(self, step):
        if step == self.doom and self.chance.random() < 0.4:
            self.crashes.append(step)
            raise Crash

    def serve(self, core):
        broker = self.broker
        try:
            while (batch := broker.deliver()) or core.outbox.backlog:
                self.work(core, batch)
        finally:
            broker.reconnect(self.chance.randint(broker.read, broker.window))

    def work(self, core, batch):
        self.reach("received")
        core.receive(batch)
        self.reach("computed")
        core.commit()
        self.reach("committed")
        for _ in range(core.receiver.acknowledgements(NOW)):
            self.broker.acknowledge()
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


def live_through_crashes(seed, kind, start, monkeypatch):
    world = World(seed, kind)
    writing, thin_out = journal.Journal._writing, Checkpoints.thin_out

    @contextlib.contextmanager
    def writing_until_crash(self):
        with writing(self) as db:
            yield db
            world.reach("committing")

    monkeypatch.setattr(journal.Journal, "_writing", writing_until_crash)
    monkeypatch.setattr(Checkpoints, "thin_out", lambda *it: world.reach("checkpointed") or thin_out(*it))
    monkeypatch.setattr(folder.StateFolder, "checkpoint_due", property(lambda self: self._work >= 30))
    for doom in [*world.chance.sample(STEPS, len(STEPS)), None]:
        world.doom = None
        core = start()
        world.doom = doom
        with contextlib.suppress(Crash):
            world.serve(core)
    return world


@pytest.mark.parametrize(("seed", "kind"), [(0, Broker), (1, Renumbering), (2, Resending)])
def test_a_crash_at_any_step_changes_no_signal(seed, kind, start, state, monkeypatch):
    world = live_through_crashes(seed, kind, start, monkeypatch)
    assert sorted(world.crashes) == sorted(STEPS)
    assert world.signals == unbroken_signals(TICKS)
    with open_record(state) as record:
        assert record.verify() == (len(TICKS), None)


def test_these_crashes_would_count_ticks_twice_but_for_the_marks(start, monkeypatch):
    monkeypatch.setattr(journal.Journal, "marks", lambda *_: b"")
    assert len(live_through_crashes(0, Broker, start, monkeypatch).signals) > len(TICKS)
