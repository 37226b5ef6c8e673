"""Attempts whose message is gone, or is about to be. Each is sent again, and uses up no retry."""

from collections.abc import Sequence

from domain.arrivals import Address
from service import dispatching
from service.engine import Engine, several_at_once
from store import dispatches
from store.database import Row
from store.dispatches import AttemptId


async def take_back(
    engine: Engine, attempts: Sequence[AttemptId], *, hold: bool = False
) -> set[AttemptId]:
    """Those that were taken. With `hold` they are sent at the pace of a resume."""
    rows = await dispatches.take_back(engine.db, attempts, hold=hold) if attempts else []

    async def send(row: Row) -> None:
        run = await engine.catalog.run(row["run_id"])
        await dispatching.send(engine, run, row["step"], row["attempt"], row["dispatched_at"])

    await several_at_once((row for row in rows if not row["held_for"]), send)
    return {AttemptId(row["run_id"], row["step"], row["attempt"]) for row in rows}


def attempt_of(dispatch: bytes) -> AttemptId | None:
    try:
        address = Address.model_validate_json(dispatch)
    except ValueError:
        return None
    return AttemptId(address.run_id, address.step, address.attempt)


async def deadline_of(engine: Engine, attempt: AttemptId) -> float:
    return (await engine.catalog.run(attempt.run_id)).template.steps[attempt.step].deadline


async def seconds_left_in_line(engine: Engine, attempt: AttemptId) -> float:
    """A deadline starts again at each answer to a dispatch that was ahead in the queue."""
    since = await dispatches.seconds_since_queue_moved(engine.db, attempt)
    return 0 if since is None else max(0, await deadline_of(engine, attempt) - since)
