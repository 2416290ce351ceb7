import asyncio
import json

import pytest

from stream_connectors.mqtt import client as mqtt
from stream_connectors.mqtt.broker import Broker, BrokerRefused
from stream_engine.cluster.status import announce
from stream_engine.service.settings import ServiceConfig
from tests.brokers import Mosquitto, mosquitto_program
from tests.support import require


@pytest.fixture
def broker(tmp_path):
    require(mosquitto_program(), "no Mosquitto")
    with Mosquitto(tmp_path, persistence="false") as broker:
        yield broker


def restart(broker, *, open_to_all):
    broker.stop()
    with (broker.folder / "mosquitto.conf").open("a") as settings:
        print("allow_anonymous", json.dumps(open_to_all), file=settings)
    broker.start()


def announcing(broker, stopping):
    status = {"state": "online", "shards": 2}
    return announce(ServiceConfig(broker=broker.url), "ticks/{symbol}", status.copy, stopping)


async def state_at(broker):
    async with asyncio.timeout(10), mqtt.connect(Broker(broker.url)) as connection:
        await connection.subscribe(["engines/default/status"])
        return json.loads((await anext(connection.messages())).payload)["state"]


def test_a_broker_that_is_being_reconfigured_does_not_stop_the_cluster(broker):
    async def scenario():
        stopping = asyncio.Event()
        task = asyncio.create_task(announcing(broker, stopping))
        assert await state_at(broker) == "online"
        restart(broker, open_to_all=False)
        await asyncio.wait([task], timeout=1.5)
        assert not task.done()
        restart(broker, open_to_all=True)
        assert await state_at(broker) == "online"
        stopping.set()
        await task
        assert await state_at(broker) == "offline"

    asyncio.run(scenario())


def test_a_refusal_at_the_start_is_said(broker):
    restart(broker, open_to_all=False)
    with pytest.raises(BrokerRefused, match="credentials"):
        asyncio.run(announcing(broker, asyncio.Event()))
