"""Replaying or cancelling every run that matches a filter, at a rate, across restarts."""

import asyncio
from collections import Counter
from uuid import UUID, uuid4, uuid5

from domain import pace
from domain.errors import NotFound, Refusal
from domain.requests import BulkRequest
from domain.views import Bulk, Page
from service import interventions, replays
from service.engine import Engine
from store import audit, bulks
from store.database import Row

BATCH = 25


async def begin(engine: Engine, request: BulkRequest, actor: str) -> Bulk:
    """The runs are chosen now, so those that come later are left alone."""
    if request.preview:
        return _counted(None, request, await bulks.preview(engine.db, request))
    id = uuid4()
    async with engine.db.transaction() as tx:
        await bulks.insert(tx, id, request, actor)
        await audit.record(
            tx, actor, f"bulk.{request.action}", id, request.reason, filter=request.filter
        )
    return await read(engine, id)


async def read(engine: Engine, id: UUID) -> Bulk:
    request = await bulks.request_of(engine.db, id)
    if request is None:
        raise NotFound(f"there is no bulk action {id}")
    return _counted(id, request, await bulks.counts(engine.db, id))


async def page(
    engine: Engine, among: list[str] | None, before: UUID | None, limit: int
) -> Page[Bulk]:
    """With `among`, those that take in no other source."""
    ids = await bulks.latest(engine.db, among, before, limit + 1)
    found = [await read(engine, id) for id in ids]
    return Page[Bulk].of(found, limit, lambda bulk: bulk.id)


async def stop(engine: Engine, id: UUID, actor: str, reason: str | None = None) -> Bulk:
    await read(engine, id)
    async with engine.db.transaction() as tx:
        await bulks.stop(tx, id)
        await audit.record(tx, actor, "bulk.stop", id, reason)
    return await read(engine, id)


async def work(engine: Engine) -> bool:
    """True if the rate allows more at once."""
    taken, more = [], False
    async with engine.db.transaction() as tx:
        for bulk in await bulks.lock_unfinished(tx):
            request = BulkRequest.model_validate(bulk["request"])
            clock = bulk["worked_until"], bulk["now"], request.per_second
            items = await bulks.lease(tx, bulk["id"], min(BATCH, pace.allowance(*clock)))
            await bulks.note_work(tx, bulk["id"], pace.after(*clock, len(items)))
            taken += [(bulk, request, item) for item in items]
            more = more or len(items) == BATCH
    await asyncio.gather(*(_carry_out(engine, *task) for task in taken))
    return more


async def _carry_out(engine: Engine, bulk: Row, request: BulkRequest, item: Row) -> None:
    run_id, actor = item["run_id"], bulk["created_by"]
    try:
        if request.action == "cancel":
            cancelled = await interventions.cancel(engine, run_id, actor, request.reason)
            why = None if cancelled else "already ended"
        else:
            # A fixed id, so that after a crash our own replay is not taken for someone else's.
            ours = uuid5(bulk["id"], str(run_id))
            replay = await replays.replay(engine, run_id, request, actor, once_as=ours)
            why = None if replay.id == ours else "already replayed"
    except Refusal as refusal:
        why = refusal.message
    await bulks.note_result(engine.db, bulk["id"], item["position"], why)


def _counted(id: UUID | None, request: BulkRequest, rows: list[Row]) -> Bulk:
    counts: Counter[str | None] = Counter()
    for row in rows:
        counts[row["result"]] += row["count"]
    return Bulk(
        id=id,
        request=request,
        matched=counts.total(),
        done=counts["done"],
        skipped=counts["skipped"],
        pending=counts[None],
        skipped_because={row["why"]: row["count"] for row in rows if row["why"]},
    )
