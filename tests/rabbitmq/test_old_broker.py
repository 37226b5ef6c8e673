"""RabbitMQ 3 takes "no delivery limit" for a limit of -1."""

import asyncio

import pytest

from headrace_sdk import Worker
from headrace_sdk.serving import serve
from headrace_sdk.subscriptions import Refused
from tests.rabbitmq.nodes import started_nodes, url_of
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow

OLD = {"rabbitmq-server": "3.13.7", "erlang": "26.2.5"}
WHY = "needs RabbitMQ 4.0 or later, and this is 3.13.7"


async def test_the_sdk_the_engine_and_doctor_refuse_it(deployment, tmp_path):
    worker = Worker()
    worker.processor("job")(lambda step: None)
    async with started_nodes(tmp_path, pins=OLD) as [node]:
        with pytest.raises(Refused, match=WHY):
            await asyncio.wait_for(serve(worker, url_of(node)), 20)

        await deployment.serve("bridge", HEADRACE_AMQP_URL=url_of(node))
        await eventually(lambda: WHY in deployment.logs())
        doctor = await deployment.cli("doctor", HEADRACE_AMQP_URL=url_of(node), COLUMNS="400")

        assert (doctor.returncode, WHY in doctor.stdout) == (1, True)
        assert await node.evaluate("length(rabbit_amqqueue:list())") == "0"
