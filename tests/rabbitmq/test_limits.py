"""A policy's delivery limit overrides the queues' own, and most of them have no dead letters."""

import asyncio
import json
from urllib.parse import urlsplit

import asyncpg
import pytest

from headrace_sdk import Worker, listeners
from headrace_sdk.queues import COMPLETIONS, INTAKE
from tests.support.engine import deployed, ok
from tests.support.relay import Relay
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow


def vhost(engine):
    return f'<<"{urlsplit(engine.amqp_url).path[1:]}">>'


@pytest.fixture(scope="module")
async def limited(servers, tmp_path_factory):
    async with deployed(servers, tmp_path_factory.mktemp("limits")) as engine:
        servers.rabbitmq_eval(
            f'ok = rabbit_policy:set({vhost(engine)}, <<"limit">>, <<".*">>,'
            ' [{<<"delivery-limit">>, 1}], 0, <<"queues">>, <<"tests">>)'
        )
        async with Relay(engine.amqp_url) as engine.relay:
            await engine.serve(HEADRACE_AMQP_URL=engine.relay.address)
            yield engine


@pytest.fixture
async def engine(limited):
    yield limited
    await limited.close_puppets()
    print(limited.logs())


async def test_a_reply_and_a_start_outlive_lost_connections(engine, puppet):
    run = await puppet.start(a={"retry": []})
    dispatch, channel = await puppet.take("a"), await puppet.channel()

    async def in_the_engines_hands():
        for _ in range(5):  # for long enough that a copy has been made and taken
            await asyncio.sleep(0.2)
            for name in COMPLETIONS, INTAKE:
                state = (await channel.declare_queue(name, passive=True)).declaration_result
                assert (state.consumer_count, state.message_count) == (1, 0)
        return True

    database = await asyncpg.connect(engine.database_url)
    await database.execute("BEGIN; LOCK run IN EXCLUSIVE MODE")
    await puppet.succeed(dispatch)
    await puppet.send(json.dumps({"source": run["source"], "input": {}}).encode(), INTAKE)
    for _ in range(3):
        await eventually(in_the_engines_hands)
        engine.relay.cut()
    await database.close()

    await engine.ended(run, "completed", wait=20)
    await eventually(lambda: any(sent["run_id"] != run["id"] for sent in puppet.received))


async def test_a_listener_that_keeps_failing_keeps_its_event(engine, puppet, monkeypatch):
    monkeypatch.setattr(listeners, "PAUSES", (0.01,))
    worker, tries, source = Worker(), [], await puppet.source(a="")

    @worker.listener("flaky", f"run.finished.{source}")
    def flaky(event):
        tries.append(event.id)
        assert len(tries) > 4

    async with engine.working(worker):
        await engine.act(await engine.start(source), "cancel")
        await eventually(lambda: len(tries) == 5)


async def test_a_dispatch_that_meets_the_limit_is_parked(engine):
    puppet = await engine.puppet(listening=False)
    run = await puppet.start(a={"retry": []})
    for _ in range(2):
        queue = await puppet.queue()
        await eventually(lambda queue=queue: queue.get(fail=False))
        await puppet.close()

    assert (await engine.ended(run, "failed"))["error"]["type"] == "delivery_limit"
    [parked] = ok(await engine.api.get("/v1/parked"))["items"]
    assert parked["queue"] == f"headrace.step.{puppet.name}"
    assert "delivery limit" in parked["reason"]
