"""A source's controls, and the runs and steps that they hold back."""

from datetime import datetime
from uuid import UUID

from domain.views import Controls
from store.database import Row, Sql, sources_in


async def gate(db: Sql, source: str) -> Row | None:
    """The live version, whether a new run has to queue, and whether a legacy system has a say."""
    return await db.fetchrow(
        """SELECT live_version, rollout <> '{}' AS has_rollout,
            max_concurrent_runs IS NOT NULL OR max_starts_per_minute IS NOT NULL
                OR EXISTS (SELECT FROM run WHERE source = $1 AND waiting) AS limited
        FROM source WHERE name = $1""",
        source,
    )


async def lock(tx: Sql, source: str) -> Row | None:
    return await tx.fetchrow(
        "SELECT *, clock_timestamp() AS now FROM source WHERE name = $1 FOR NO KEY UPDATE", source
    )


async def write(tx: Sql, source: str, controls: Controls) -> None:
    await tx.execute(
        """UPDATE source SET paused = $2, pause_reason = $3, max_concurrent_runs = $4,
            max_starts_per_minute = $5, rollout = $6,
            started_until = CASE WHEN max_starts_per_minute = $5 THEN started_until END
        WHERE name = $1""",
        *(source, controls.paused, controls.pause_reason),
        *(controls.max_concurrent_runs, controls.max_starts_per_minute, controls.rollout),
    )


async def note_decision(tx: Sql, source: str, paused: bool) -> None:
    """A person's pause is not an account's, and a person's resume allows one more login."""
    await tx.execute(
        """UPDATE source SET refused_account = NULL,
            resumed_at = CASE WHEN $2 THEN resumed_at ELSE clock_timestamp() END
        WHERE name = $1""",
        *(source, paused),
    )


async def pause_after_refusal(tx: Sql, source: str, reason: str, dispatched_at: datetime) -> bool:
    """An attempt from before the last resume says nothing about the password of today."""
    return bool(
        await tx.fetchval(
            r"""UPDATE source SET paused = true, pause_reason = $2, refused_account =
                substring($2 FROM 'the login of portal account (\d{1,18}) was rejected')::bigint
            WHERE name = $1 AND NOT paused AND $3 >= coalesce(resumed_at, '-infinity')
            RETURNING true""",
            *(source, reason, dispatched_at),
        )
    )


async def with_waiting_runs(db: Sql) -> list[str]:
    return await sources_in(db, "run", "waiting")


async def active_runs(db: Sql, source: str) -> int:
    count: int = await db.fetchval(
        """SELECT count(*) FROM run WHERE source = $1
        AND ended_at IS NULL AND NOT waiting AND parent_run_id IS NULL AND NOT dry_run""",
        source,
    )
    return count


async def admit_oldest(tx: Sql, source: str, count: int) -> list[UUID]:
    # A locked run is being cancelled, by someone who may want the source's row next.
    rows = await tx.fetch(
        """WITH admitted AS (
            UPDATE run SET waiting = false WHERE id = ANY (ARRAY(
                SELECT id FROM run WHERE source = $1 AND waiting
                ORDER BY created_at, id LIMIT $2 FOR NO KEY UPDATE SKIP LOCKED))
            RETURNING id, created_at
        ), owed AS (
            UPDATE step SET due_at = now()
            WHERE run_id = ANY (ARRAY(SELECT id FROM admitted)) AND status = 'pending'
        )
        SELECT id FROM admitted ORDER BY created_at, id""",
        *(source, count),
    )
    return [row["id"] for row in rows]


async def note_starts(tx: Sql, source: str, until: datetime) -> None:
    await tx.execute("UPDATE source SET started_until = $2 WHERE name = $1", source, until)


async def runs_ahead(db: Sql, run_id: UUID) -> int | None:
    """None if the run is not waiting."""
    count: int | None = await db.fetchval(
        """SELECT (SELECT count(*) FROM run WHERE source = me.source AND waiting
                   AND (created_at, id) < (me.created_at, me.id))
        FROM run me WHERE id = $1 AND waiting""",
        run_id,
    )
    return count


async def resumed_with_held_steps(db: Sql) -> list[str]:
    rows = await db.fetch(
        """WITH RECURSIVE found AS (
            SELECT min(held_for) AS name FROM step WHERE held_for IS NOT NULL
            UNION ALL
            SELECT (SELECT min(held_for) FROM step WHERE held_for > found.name)
            FROM found WHERE name IS NOT NULL)
        SELECT name FROM found WHERE NOT (SELECT paused FROM source WHERE name = found.name)"""
    )
    return [row["name"] for row in rows]


async def release_oldest(tx: Sql, source: str, count: int) -> list[Row]:
    return await tx.fetch(
        """WITH released AS (
            UPDATE step SET held_for = NULL, due_at = now(), dispatched_at = clock_timestamp()
            WHERE (run_id, id) IN (
                SELECT run_id, id FROM step WHERE held_for = $1
                ORDER BY dispatched_at LIMIT $2 FOR NO KEY UPDATE SKIP LOCKED)
            RETURNING run_id, id, attempt, dispatched_at
        ), dated AS (
            UPDATE attempt a SET dispatched_at = r.dispatched_at FROM released r
            WHERE (a.run_id, a.step, a.attempt) = (r.run_id, r.id, r.attempt)
        )
        SELECT * FROM released""",
        *(source, count),
    )


async def note_releases(tx: Sql, source: str, until: datetime) -> None:
    await tx.execute("UPDATE source SET released_until = $2 WHERE name = $1", source, until)


async def has_waiting_runs(db: Sql, source: str) -> bool:
    return bool(
        await db.fetchval("SELECT EXISTS (SELECT FROM run WHERE source = $1 AND waiting)", source)
    )
