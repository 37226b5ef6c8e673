"""Connections to RabbitMQ, on aiormq: the layer under aio-pika, which costs less per message."""

import asyncio
import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Literal, cast

import aiormq
from aiormq import Channel, Connection
from aiormq.abc import DeliveredMessage
from aiormq.exceptions import PublishError

from headrace_sdk import tracing
from headrace_sdk.queues import COMPLETIONS, DEAD_LETTERS
from headrace_sdk.scrubbing import Scrubber

CONNECT_SECONDS = 15
LONGEST_PAUSE = 2

Verdict = Literal["ack", "requeue", "reject"]

log = logging.getLogger("headrace_sdk")


class Outage(Exception):
    """RabbitMQ could not be reached, or refused something. `__cause__` has the original."""


@contextmanager
def broker_errors() -> Iterator[None]:
    """aiormq reports a lost connection in many ways, a stray CancelledError among them."""
    try:
        yield
    except (Exception, asyncio.CancelledError) as error:
        task = asyncio.current_task()
        if task is not None and task.cancelling():
            raise asyncio.CancelledError from error
        raise Outage(Scrubber().scrub(f"{type(error).__name__}: {error}")) from error


def pauses() -> Iterator[float]:
    pause = 0.1
    while True:
        yield pause
        pause = min(pause * 2, LONGEST_PAUSE)


async def connect(url: str, name: str) -> Connection:
    async with asyncio.timeout(CONNECT_SECONDS):
        return await aiormq.connect(url, client_properties={"connection_name": name})


async def disconnect(connection: Connection | None) -> None:
    if connection is not None:
        with suppress(Outage), broker_errors():
            await connection.close(timeout=3)


def earlier_deliveries(message: DeliveredMessage) -> int:
    count = (message.header.properties.headers or {}).get("x-delivery-count")
    return count if isinstance(count, int) else 0


async def settle(message: DeliveredMessage, verdict: Verdict) -> None:
    tag = message.delivery_tag
    assert tag is not None
    # If the channel has closed, RabbitMQ has taken the message back already.
    with suppress(Outage), broker_errors():
        if verdict == "ack":
            await message.channel.basic_ack(tag)
        else:
            await message.channel.basic_reject(tag, requeue=verdict == "requeue")


class Publisher:
    """Has a connection of its own, because an alarm blocks all traffic on one that publishes."""

    def __init__(self, url: str) -> None:
        self._url = url
        self._connection: Connection | None = None
        self._channel: Channel | None = None
        self._connecting = asyncio.Lock()

    async def publish(self, queue: str, body: bytes) -> bool:
        """Tries until RabbitMQ confirms. False if `queue` is missing and is not the engine's."""
        pause = pauses()
        while True:
            try:
                with broker_errors():
                    channel = await self.channel()
                    await channel.basic_publish(
                        body,
                        routing_key=queue,
                        mandatory=True,
                        properties=aiormq.spec.Basic.Properties(
                            content_type="application/json",
                            delivery_mode=2,
                            headers={**(tracing.headers() or {})} or None,
                        ),
                        wait=False,  # for the socket: the confirm is still awaited
                    )
                return True
            except Outage as outage:
                missing = isinstance(outage.__cause__, PublishError)
                if missing and queue not in (COMPLETIONS, DEAD_LETTERS):
                    return False
                reason = "the queue is missing; has the engine started?" if missing else outage
                log.warning("cannot publish to %s, and will try again: %s", queue, reason)
            await asyncio.sleep(next(pause))

    async def channel(self) -> Channel:
        async with self._connecting:
            if self._channel is None or self._channel.is_closed:
                await self.close()
                self._connection = await connect(self._url, "headrace worker (replies)")
                self._channel = cast(Channel, await self._connection.channel(on_return_raises=True))
            return self._channel

    async def close(self) -> None:
        await disconnect(self._connection)
        self._connection = self._channel = None
