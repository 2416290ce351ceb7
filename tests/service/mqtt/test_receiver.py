import pytest

from stream_engine.service.mqtt import redelivery
from tests.live import tick_messages
from tests.service.driving import TICKS, deliveries, learn, send_all


def test_a_new_message_is_not_taken_for_the_old_one_with_its_id_and_bytes(start):
    alike = deliveries(TICKS[:1] * 70_010, resent=True)
    core = start(publish="batch")
    for part in alike[:68_000], alike[68_000:69_000], alike[69_000:70_000]:
        learn(core, part)
    send_all(core)
    core.tidy()
    core = start()
    learn(core, alike[10_000:])
    assert (core.counters.redelivered, core.counters.ticks) == (60_000, 10)


def test_more_lost_acknowledgements_than_there_are_ids_are_put_up_with(start):
    messages = deliveries(tick_messages(70_010), resent=True)
    core = start()
    for first in range(0, 70_000, 10_000):
        learn(core, messages[first : first + 10_000])
        core.tidy()
    core = start()
    learn(core, messages)
    assert (core.counters.redelivered, core.counters.ticks) == (70_000, 10)


@pytest.mark.parametrize(("resumed", "resent"), [(False, True), (True, False)])
def test_only_a_resumed_session_sends_anything_again(start, resumed, resent):
    core = start()
    learn(core, deliveries(TICKS[:5]))
    start(resumed=resumed)
    core = start()  # a lost session is remembered through another crash
    learn(core, deliveries(TICKS[:5], resent=resent))
    assert core.counters.ticks == 5


@pytest.mark.parametrize(
    ("ids", "dropped"),
    [
        ([*range(1, 200), *range(250, 260)], 50),
        ([*range(65_000, 65_531), *range(3, 9)], 7),
        ([*range(65_000, 65_536), *range(1, 9)], 0),
        ([*range(1, 200), 1, 2, 3, 9, 1], 0),  # a broker that takes the lowest free id
    ],
)
def test_gaps_in_the_packet_ids_tell_of_drops(ids, dropped):
    rule = redelivery.Redelivery()
    for packet_id in ids:
        rule.admit(deliveries(TICKS[:1], packet_id)[0])
    assert rule.dropped == dropped
