"""The bridge role: three consumers, and the duties that come round by the clock."""

import asyncio
from functools import partial

from bridge import check_ins, dead_letters, events, reconciler
from bridge.completions import Completions
from bridge.deadlines import Deadlines
from bridge.lost_dispatches import LostDispatches
from broker.consumer import Consumer
from broker.link import declare_check_ins
from headrace_sdk.queues import CHECK_INS, COMPLETIONS, DEAD_LETTERS
from service import admission, blob_sweep, bulks, controls, dry_run_sweep, retention
from service.engine import Duty, Engine, repeat
from store import recovery

PREFETCH = 500


async def run_bridge(engine: Engine) -> None:
    """Runs until cancelled."""
    completions = Completions(engine)
    url = engine.broker.url
    replies = Consumer(url, COMPLETIONS, completions.handle, PREFETCH)
    dead = Consumer(url, DEAD_LETTERS, partial(dead_letters.handle, engine, completions), 20)
    asking = Consumer(url, CHECK_INS, partial(check_ins.handle, engine), 100, declare_check_ins)
    lost = LostDispatches(engine, asking)
    overdue = reconciler.OverdueRuns(engine)
    sweep = engine.options.sweep_seconds
    tick = sweep / 5
    duties: list[tuple[Duty, float]] = [
        (Deadlines(engine, completions, replies).tick, tick),
        (lost.tick, tick),
        (completions.inbox.enter_deferred, tick),
        (partial(events.relay, engine), tick),
        (partial(admission.admit_everywhere, engine), tick),
        (partial(controls.follow_accounts, engine), tick),
        (partial(controls.release_held_steps, engine), tick),
        (partial(bulks.work, engine), tick),
        (overdue.sweep, sweep),
        (overdue.recover_workflows, tick),
        (partial(reconciler.sweep_workflows, engine), sweep),
        (partial(dry_run_sweep.sweep, engine), sweep),
        (partial(recovery.forget_bridges, engine.db), 3600),
    ]
    if kept := engine.options.retention_seconds:
        duties.append((partial(retention.expire, engine, kept), 120 * sweep))
        duties.append((partial(blob_sweep.sweep, engine, kept), 120 * sweep))
    async with asyncio.TaskGroup() as group:
        group.create_task(replies.run())
        group.create_task(dead.run())
        group.create_task(lost.consume_check_ins())
        for duty, seconds in duties:
            group.create_task(repeat(duty, seconds))
