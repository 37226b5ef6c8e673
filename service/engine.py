"""The connections that every use case works through."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import TypeVar
from uuid import UUID

import structlog

from broker.publisher import Broker
from domain.errors import Unavailable
from headrace_sdk.amqp import LONGEST_PAUSE, Outage, pauses
from service.catalog import Catalog
from service.temporal import Temporal
from store.changes import Changes
from store.database import Database
from store.files import Files

Value = TypeVar("Value")
Duty = Callable[[], Awaitable[object]]

OUTAGES = (Unavailable, Outage)
AT_ONCE = 10
CATCH_UP_SECONDS = 2 * LONGEST_PAUSE
"""So long after an outage, every process that waited for it has tried again."""

log = structlog.get_logger()


@dataclass(frozen=True)
class Options:
    bootstrap_token: str | None = None
    sweep_seconds: float = 5
    releases_per_second: float = 10
    retention_seconds: float | None = None

    @property
    def overdue_seconds(self) -> float:
        """How long the engine can owe a run its next move before the reconciler steps in."""
        return 2 * self.sweep_seconds


class Engine:
    def __init__(
        self, db: Database, broker: Broker, temporal: Temporal, blobs: Files, options: Options
    ) -> None:
        self.db = db
        self.broker = broker
        self.temporal = temporal
        self.blobs = blobs
        self.options = options
        self.catalog = Catalog(db)
        self.changes = Changes(db.url)
        self.unrecorded_publishes: set[tuple[UUID, str, int]] = set()

    @asynccontextmanager
    async def opened(self) -> AsyncIterator["Engine"]:
        """Nothing connects until it is needed, so a server that is down stops no start-up."""
        async with self.db:
            try:
                yield self
            finally:
                await self.temporal.close()
                await self.broker.close()


async def patiently(work: Callable[[], Awaitable[Value]]) -> Value:
    """Try again for as long as a server is out."""
    pause = pauses()
    while True:
        try:
            return await work()
        except OUTAGES as outage:
            log.warning("waiting out an outage", error=str(outage))
        await asyncio.sleep(next(pause))


async def several_at_once(
    items: Iterable[Value], work: Callable[[Value], Awaitable[object]]
) -> None:
    items = list(items)
    waiting = iter(items)

    async def take() -> None:
        for item in waiting:
            await work(item)

    if len(items) < 2:
        await take()
        return
    takers = (take() for _ in items[:AT_ONCE])
    for error in await asyncio.gather(*takers, return_exceptions=True):
        if error:
            raise error


async def repeat(duty: Duty, seconds: float) -> None:
    """Do a background duty for ever. One that answers True has more to do at once."""
    pause = pauses()
    while True:
        try:
            wait = 0 if await duty() is True else seconds
            pause = pauses()
        except OUTAGES as outage:
            log.warning("waiting out an outage", error=str(outage))
            wait = max(seconds, next(pause))
        except Exception:
            log.exception("a background duty failed")
            wait = max(seconds, next(pause))
        await asyncio.sleep(wait)
