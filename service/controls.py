"""A source's controls, and the release of steps that a pause held."""

import asyncio

from domain import pace
from domain.errors import Conflict, NotFound
from domain.requests import ControlsChange
from domain.rollout import Rollout
from domain.views import Controls
from service import dispatching
from service.engine import Engine
from store import accounts, audit, controls, handovers, triggers
from store.database import Row, Sql

RELEASE_BATCH = 200


async def change(engine: Engine, name: str, request: ControlsChange, actor: str) -> Controls:
    changes = request.model_dump(exclude_unset=True, exclude={"reason", "rollout"})
    if request.paused is None:
        changes.pop("paused", None)
    else:
        why = request.reason or f"{actor} gave no reason"
        changes["pause_reason"] = why if request.paused else None
    moving = "rollout" in request.model_fields_set
    async with engine.db.transaction() as tx:
        if moving:
            await handovers.lock_rollout(tx, name)
        if request.paused is False:
            await accounts.lock(tx)
        source = await controls.lock(tx, name)
        if source is None:
            raise NotFound(f"there is no source {name!r}")
        if moving:
            changes["rollout"] = await _rollout(tx, source, request.rollout or Rollout(mode="live"))
        if changes:
            await controls.write(tx, name, Controls(**dict(source) | changes))
            await audit.record(tx, actor, "source.controls", name, request.reason, **changes)
        if request.paused is not None:
            await controls.note_decision(tx, name, request.paused)
            changes["refused_account"] = None
        if request.paused is False and (account := source["refused_account"]):
            for other in await accounts.resume(tx, account):
                detail = {"paused": False, "pause_reason": None, "resumed_with": name}
                await audit.record(tx, actor, "source.controls", other, request.reason, **detail)
    return Controls(**dict(source) | changes)


async def follow_accounts(engine: Engine) -> None:
    """Pause all the sources of a rejected account, and let them go on once it may log in again."""
    if not await accounts.any_refused(engine.db):
        return
    async with engine.db.transaction() as tx:
        await accounts.lock(tx)
        for name, account, changed in await accounts.resume_mended(tx):
            why = "its secret has changed" if changed else "its login is being tried again"
            await audit.record(tx, "engine", "source.resume", name, why, account=account)
        for name, account, reason in await accounts.pause_together(tx):
            await audit.record(tx, "engine", "source.pause", name, reason, account=account)


async def _rollout(tx: Sql, source: Row, change: Rollout) -> Rollout:
    before = Rollout.model_validate(source["rollout"])
    if before.mode == "legacy" and change.model_fields_set & {"mode", "percent"} == {"percent"}:
        raise Conflict("the rollout is legacy, which takes no percent: name a mode")
    rollout = before.after(change)
    if rollout.mode == "live" != before.mode and source["live_version"] is None:
        raise Conflict(f"the source {source['name']!r} is not live: promote a version first")
    # It would take back what was passed on, know it, and drop it.
    if change.legacy_queue and (trigger := await triggers.consumer_of(tx, change.legacy_queue)):
        raise Conflict(f"the trigger {trigger!r} reads the queue {change.legacy_queue!r}")
    return rollout


async def release_held_steps(engine: Engine) -> None:
    for name in await controls.resumed_with_held_steps(engine.db):
        released = await _release(engine, name)
        await asyncio.gather(*(_send(engine, row) for row in released))


async def _release(engine: Engine, name: str) -> list[Row]:
    rate = engine.options.releases_per_second
    async with engine.db.transaction() as tx:
        source = await controls.lock(tx, name)
        if source is None or source["paused"]:
            return []
        until, now = source["released_until"], source["now"]
        # Each resume begins with one step, which finds out whether the cause is gone.
        if until and source["resumed_at"] and until < source["resumed_at"]:
            until = None
        room = min(RELEASE_BATCH, pace.allowance(until, now, rate))
        released = await controls.release_oldest(tx, name, room)
        await controls.note_releases(tx, name, pace.after(until, now, rate, len(released)))
    return released


async def _send(engine: Engine, step: Row) -> None:
    run = await engine.catalog.run(step["run_id"])
    await dispatching.send(engine, run, step["id"], step["attempt"], step["dispatched_at"])
