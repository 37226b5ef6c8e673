"""Parked messages: read, send again, discard."""

from broker.publisher import json_message
from domain.errors import Conflict, NotFound
from domain.views import Page, Parked, ParkedSummary
from headrace_sdk.queues import COMPLETIONS, is_step_queue
from service import intake
from service.engine import Engine
from service.take_back import attempt_of
from store import audit, dispatches, parked
from store.database import Row


async def page(engine: Engine, before: int, limit: int) -> Page[ParkedSummary]:
    found = await parked.page(engine.db, before, limit + 1)
    return Page[ParkedSummary].of(found, limit, lambda item: item.id)


async def read(engine: Engine, id: int) -> Parked:
    row = await _row(engine, id)
    return Parked(**dict(row) | {"body": row["body"].decode(errors="backslashreplace")})


async def resend(engine: Engine, id: int, actor: str, reason: str | None = None) -> None:
    """Back to its queue or trigger. If it is still not understood, it is parked anew."""
    row = await _row(engine, id)
    if row["trigger"]:
        await intake.take_parked(engine, row, actor, reason)
        return
    if is_step_queue(row["queue"]) and await _is_closed(engine, row["body"]):
        raise Conflict("its attempt has ended, so nothing would come of it: replay its run")
    message = json_message(row["body"], reply_to=COMPLETIONS)
    if not await engine.broker.publish(row["queue"], message):
        raise Conflict(f"there is no queue {row['queue']!r} to send it to")
    await _remove(engine, row, actor, "parked.resend", reason)


async def discard(engine: Engine, id: int, actor: str, reason: str | None = None) -> None:
    await _remove(engine, await _row(engine, id), actor, "parked.discard", reason)


async def _is_closed(engine: Engine, dispatch: bytes) -> bool:
    attempt = attempt_of(dispatch)
    states = await dispatches.states(engine.db, [attempt] if attempt else [])
    return any(not state["wanted"] for state in states.values())


async def _remove(engine: Engine, row: Row, actor: str, action: str, reason: str | None) -> None:
    async with engine.db.transaction() as tx:
        await parked.delete(tx, row["id"])
        await audit.record(tx, actor, action, f"parked/{row['id']}", reason, queue=row["queue"])


async def _row(engine: Engine, id: int) -> Row:
    if row := await parked.read(engine.db, id):
        return row
    raise NotFound(f"there is no parked message {id}")
