"""RabbitMQ closes a channel whose delivery has gone unacked for too long."""

import asyncio
import logging

import aio_pika
import pytest

from headrace_sdk import Worker, dispatches
from headrace_sdk.queues import COMPLETIONS
from headrace_sdk.serving import serve
from tests.rabbitmq.nodes import started_nodes, url_of
from tests.sdk.wire import Wire

pytestmark = pytest.mark.slow

CONFIG = "consumer_timeout = 5000\n"
NAMES = [f"job{number}" for number in range(8)]


async def test_steps_that_wait_behind_long_ones_do_not_close_the_channel(
    tmp_path, monkeypatch, caplog
):
    monkeypatch.setattr(dispatches, "WAIT_SECONDS", 0.5, raising=False)
    worker, stop, ready = Worker(concurrency=1), asyncio.Event(), asyncio.Event()
    for name in NAMES:
        worker.processor(name)(lambda step: asyncio.sleep(1))

    async with started_nodes(tmp_path, config=CONFIG) as [node]:
        await node.evaluate("application:set_env(rabbit, channel_tick_interval, 200)")
        async with await aio_pika.connect(url_of(node)) as connection:
            wire = Wire(await connection.channel())
            await wire.open(COMPLETIONS)
            serving = asyncio.create_task(serve(worker, url_of(node), stop=stop, ready=ready))
            await ready.wait()
            sent = {(await wire.send(name))["run_id"] for name in NAMES}
            answered = {(await wire.completion())["run_id"] for _ in NAMES}
            stop.set()
            await serving

    assert [record.message for record in caplog.records if record.levelno >= logging.WARNING] == []
    assert answered == sent
