"""What the runs that stood still for longest were doing, in the rows and in Temporal."""

from itertools import pairwise

from temporalio.api.enums.v1 import EventType

from tests.chaos.checker import stalled_seconds

SHOWN = 4
GAP_SECONDS = 5

_ATTEMPTS = """
    SELECT step, attempt, dispatched_at::time(1)::text AS sent,
        finished_at::time(1)::text AS finished, attempt.error ->> 'type' AS error
    FROM attempt JOIN run ON run.id = run_id WHERE lock_id = $1 ORDER BY dispatched_at"""


async def explain_stalls(engine, outages):
    stalls = await stalled_seconds(engine.sql, outages)
    for id in sorted(stalls, key=stalls.get)[-SHOWN:]:
        print(f"Run {id} stood still for {stalls[id]:.1f} s:")
        for row in await engine.sql(_ATTEMPTS, id):
            print("   ", *row.values())
        history = await (await engine.workflow({"workflow_id": str(id)})).fetch_history()
        for before, event in pairwise(history.events):
            if event.event_time.seconds - before.event_time.seconds > GAP_SECONDS:
                print(f"    Temporal: {_described(before)}, then {_described(event)}")


def _described(event):
    words = [f"{event.event_time.ToDatetime():%T}", EventType.Name(event.event_type)[11:].lower()]
    if (started := event.activity_task_started_event_attributes).attempt > 1:
        words.append(f"(try {started.attempt}, after: {started.last_failure.message[:80]})")
    return " ".join(words)
