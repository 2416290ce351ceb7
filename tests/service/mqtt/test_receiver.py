import pytest

from stream_connectors.mqtt.broker import Message, Publication
from stream_engine.service.counters import Counters
from stream_engine.service.mqtt.probes import NameTaken, Probes
from stream_engine.service.mqtt.receiver import HELD_BACK, Receiver
from stream_engine.service.mqtt.redelivery import mark_of
from stream_engine.service.settings import ServiceConfig
from tests.live import tick_messages
from tests.service.driving import NOW, SECOND, TICKS, deliveries, learn, send_all


def test_a_new_message_is_not_taken_for_the_old_one_with_its_id_and_bytes(start):
    alike = deliveries(TICKS[:1] * 70_010)
    core = start(publish="batch")
    for part in alike[:68_000], alike[68_000:69_000], alike[69_000:70_000]:
        learn(core, part)
    send_all(core)
    core.tidy()
    core = start()
    learn(core, deliveries(TICKS[:1] * 60_010, 10_001, resent=True))
    assert (core.counters.redelivered, core.counters.ticks) == (60_000, 10)


def test_more_lost_acknowledgements_than_there_are_ids_are_put_up_with(start):
    messages = deliveries(ticks := tick_messages(70_010))
    core = start()
    for first in range(0, 70_000, 10_000):
        learn(core, messages[first : first + 10_000])
        core.tidy()
    core = start()
    learn(core, deliveries(ticks, resent=True))
    assert (core.counters.redelivered, core.counters.ticks) == (70_000, 10)


@pytest.mark.parametrize(("resumed", "resent"), [(False, True), (True, False)])
def test_only_a_resumed_session_sends_anything_again(start, resumed, resent):
    core = start()
    learn(core, deliveries(TICKS[:5]))
    start(resumed=resumed)
    core = start()  # a lost session is remembered through another crash
    learn(core, deliveries(TICKS[:5], resent=resent))
    assert core.counters.ticks == 5


def receiver(journalled=(), probes=None, resumed=True, counters=None):
    marks = b"".join(map(mark_of, journalled))
    return Receiver(marks, counters or Counters(), probes, resumed, NOW)


def spelt(text, first_id=1, **flags):
    return deliveries([Publication("ticks/A", letter.encode()) for letter in text], first_id, **flags)


def learned(batches):
    return "".join(message.payload.decode() for batch in batches for message in batch.messages)


@pytest.mark.parametrize(
    ("journal", "resent", "fresh", "new"),
    [
        ("abcdef", "cdefgh", "i", "ghi"),
        ("abxxxx", "bxxxxx", "x", "xx"),
        ("abcdxabcd", "abcdx", "y", "xy"),  # the start of the journal looks alike for one message longer
        ("abcdef", "bc", "z", "bcz"),  # all was acknowledged, and new messages look like old ones
        ("abcdef", "", "f", "f"),
    ],
)
def test_renumbered_messages_are_told_by_their_order(journal, resent, fresh, new):
    messages = spelt(resent, resent=True) + spelt(fresh, len(resent) + 1)
    one = receiver(spelt(journal, 500))
    assert learned(batch for message in messages for batch in one.sort([message], NOW)) == new


@pytest.mark.parametrize("packet_id", [2, 4])
def test_a_resend_on_an_open_connection_is_skipped_under_any_id(packet_id):
    assert learned(receiver().sort(spelt("abc") + spelt("b", packet_id, resent=True), NOW)) == "abc"


@pytest.mark.parametrize(("at_once", "held"), [(1, 0), (2, 1), (100, HELD_BACK)])
def test_acknowledgements_are_held_back_up_to_half_of_what_came_at_once(at_once, held):
    one = receiver()
    one.sort(spelt("a" * at_once), NOW)
    assert one.acknowledgements(NOW) == at_once - held
    assert one.acknowledgements(NOW, hold_back=False) == held


@pytest.mark.parametrize(
    ("ids", "before_gap"),
    [
        ([*range(1, 200), *range(250, 260)], 199),
        ([*range(65_000, 65_531), *range(3, 9)], 531),
        ([*range(20_000, 21_000), 4465], 1000),  # 49,000 are missing
        ([*range(65_000, 65_536), *range(1, 9)], None),
        ([*range(1, 200), 1, 2, 3, 9, 1], None),  # a broker that takes the lowest free id
        ([*range(40_000, 41_000), 1, 2], None),  # and one that numbers each connection from 1
    ],
)
def test_a_gap_in_the_packet_ids_is_a_loss_in_its_place(ids, before_gap):
    counters = Counters()
    batches = receiver(counters=counters).sort([spelt("a", packet_id)[0] for packet_id in ids], NOW)
    expected = [(before_gap, False), (len(ids) - before_gap, True)] if before_gap else [(len(ids), False)]
    assert [(len(batch.messages), batch.after_loss) for batch in batches] == expected
    assert counters.broker_dropped == len(expected) - 1


def test_probes_tell_what_waited_out_an_outage_or_a_hold_up():
    settings = ServiceConfig(name="a.b")
    earlier, probes = Probes(settings, NOW - 60 * SECOND), Probes(settings, NOW)
    a, b, c, d = (Publication("ticks/A", letter) for letter in (b"a", b"b", b"c", b"d"))
    as_rabbitmq_has_it = probes.make(NOW)._replace(topic="engines/a/b/probe")
    one = receiver(probes=probes)
    batches = one.sort(deliveries([a, earlier.make(NOW - SECOND), b, as_rabbitmq_has_it, c]), NOW)
    batches += one.sort(deliveries([d], 6), NOW + 3 * SECOND)
    assert [(learned([batch]), batch.stale) for batch in batches] == [
        ("a", True),
        ("b", True),
        ("c", False),
        ("d", True),
    ]


def test_without_probes_a_backlog_lasts_until_the_broker_pauses():
    one, stale = receiver(), []
    for packet_id, after_ms in enumerate([1, 50, 100, 300, 301], 1):
        now = NOW + after_ms * 10**6
        stale += [batch.stale for batch in one.sort([Message("ticks/A", b"1", now, packet_id)], now)]
        one.acknowledgements(now)
    assert stale == [True, True, True, False, False]


def test_of_two_engines_that_start_together_the_later_gives_way():
    first, second = Probes(ServiceConfig(), NOW), Probes(ServiceConfig(), NOW + 1)
    heard = [probes.make(NOW + 2).payload for probes in (second, first, second)]
    for payload in [b"{", *heard]:
        first.hear(payload)
    with pytest.raises(NameTaken):
        for payload in heard:
            second.hear(payload)


def test_a_broker_with_a_narrow_window_is_stalled_only_once():
    one = Receiver(b"", Counters(), Probes(ServiceConfig(), NOW), resumed=False, now_ns=NOW)
    one.sort(deliveries(TICKS[:40]), NOW)
    assert one.acknowledgements(NOW) == 40 - HELD_BACK
    assert one.acknowledgements(NOW, hold_back=False) == HELD_BACK
    one.sort(deliveries(TICKS[:40], 41), NOW)
    assert one.acknowledgements(NOW) == 40 - HELD_BACK // 2
