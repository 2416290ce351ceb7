import asyncio
import json
import time
from datetime import UTC, datetime

import pytest

from stream_connectors import Calls
from stream_connectors.mqtt.broker import Publication
from stream_connectors.mqtt.embedded import embedded_broker
from stream_connectors.mqtt.standing import Standing
from tests.brokers import free_port, wait_for
from tests.live import publish

ONLINE, OFFLINE = b'{"state": "online", "horizon": "10s"}', b'{"state": "offline"}'


def signal(seq, direction, ts, horizon="10s", lasts=10):
    ts, expires = (datetime.fromtimestamp(moment, UTC).isoformat() for moment in (ts, ts + lasts))
    return {
        "symbol": "A/B",
        "seq": seq,
        "ts": ts,
        "expires": expires,
        "horizon": horizon,
        "direction": direction,
    }


def status(payload):
    return Publication("engines/default/status", payload, retain=True)


def message(*signals):
    return Publication("signals/A%2FB", json.dumps(signals).encode())


@pytest.fixture
def standing():
    standing = Standing()
    standing.hear_status(ONLINE)
    return standing


def hear(standing, one, now):
    return [change.direction for change in standing.hear_signals(json.dumps(one).encode(), now)]


def test_a_call_stands_until_it_is_replaced_or_expires_and_a_renewal_is_no_change(standing):
    assert hear(standing, signal(1, 1, 100), 100) == [1]
    assert hear(standing, signal(7, 1, 108), 108) == []
    assert standing.changes(117) == []
    assert standing.latest("A/B", None, 117).seq == 7
    assert standing.latest("A/B", None, 118) is None
    assert standing.changes(118) == [("A/B", "10s", 0, None)]
    assert hear(standing, [signal(8, -1, 120), signal(9, 0, 120)], 120) == [-1, 0]
    assert hear(standing, signal(10, 1, 121), 140) == []


def test_each_horizon_has_its_own_call_and_the_default_is_the_engines_first(standing):
    assert hear(standing, [signal(5, -1, 100, "60s", 60), signal(5, 1, 100)], 100) == [-1, 1]
    assert standing.latest("A/B", None, 105)["direction"] == 1
    assert standing.latest("A/B", None, 115) is None
    assert standing.latest("A/B", "60s", 115)["direction"] == -1


def test_repeats_revive_nothing_but_an_engine_that_counts_from_one_again_is_heard(standing):
    earlier = [signal(500, 1, 100), signal(501, -1, 100)]
    assert hear(standing, earlier * 2, 100) == [1, -1]
    standing.hear_status(OFFLINE)
    assert standing.changes(101) == [("A/B", "10s", 0, None)]
    standing.hear_status(ONLINE)
    assert hear(standing, earlier, 102) == []
    assert hear(standing, [signal(1, 1, 103), signal(2, -1, 103)], 103) == [1, -1]


def test_a_call_dated_ahead_lasts_no_longer_than_its_horizon(standing):
    assert hear(standing, signal(1, 1, 5000), 100) == [1]
    assert standing.latest("A/B", None, 110) is None


@pytest.mark.parametrize("payload", [b"", b"{", b"[1]", b'{"symbol": "A/B"}', b"[" * 100_000], ids=len)
def test_what_is_no_signal_is_passed_over(standing, payload):
    assert standing.hear_signals(payload, 100) == []


def test_it_waits_for_a_broker_and_drops_its_calls_with_it():
    port = free_port()
    with Calls(f"mqtt://127.0.0.1:{port}") as calls:
        assert (calls.online, calls.direction("A/B"), calls.latest("A/B")) == (False, 0, None)
        with embedded_broker(port=port) as url:
            publish(url, [status(ONLINE)])
            wait_for(lambda: calls.online)
            publish(url, [message(signal(1, -1, time.time(), lasts=600))])
            wait_for(lambda: calls.direction("A/B") == -1)
            assert calls.latest("A/B", horizon="10s").seq == 1
        wait_for(lambda: calls.direction("A/B") == 0)


def test_the_async_form_yields_each_change():
    async def follow(url):
        async with asyncio.timeout(10), Calls(url, signals_topic="signals/{symbol}") as calls:
            changes = aiter(calls)

            async def after(count, *publications):
                await asyncio.to_thread(publish, url, publications)
                return [(await anext(changes)).direction for _ in range(count)]

            now = time.time()
            turning = message(signal(1, 1, now), signal(2, -1, now), signal(3, -1, now, lasts=0.3))
            assert await after(3, status(ONLINE), turning) == [1, -1, 0]
            assert await after(1, message(signal(4, 1, time.time()))) == [1]
            assert await after(1, status(OFFLINE)) == [0]

    with embedded_broker() as url:
        asyncio.run(follow(url))


def test_outside_with_it_says_so():
    with pytest.raises(RuntimeError, match="inside `with`"):
        Calls().direction("A/B")


def test_it_can_be_cancelled_at_any_moment_of_connecting():
    async def follow(url):
        async with Calls(url):
            await asyncio.Event().wait()

    async def cancel_after(turns, url):
        following = asyncio.create_task(follow(url))
        for _ in range(turns):
            await asyncio.sleep(0)
            time.sleep(0.0002)  # noqa: ASYNC251 (the broker's thread answers meanwhile)
        following.cancel()
        await asyncio.sleep(0)
        if others := asyncio.all_tasks() - {asyncio.current_task()}:
            assert not (await asyncio.wait(others, timeout=5))[1]

    with embedded_broker() as url:
        for turns in range(70):
            asyncio.run(cancel_after(turns, url))
