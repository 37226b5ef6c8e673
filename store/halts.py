"""Sources whose notifications have stopped giving documents."""

from store.database import Sql

DAYS = 7


async def without_documents(db: Sql) -> dict[str, int]:
    """By source, the recent `no_documents` halts that no replay or completed run has followed."""
    rows = await db.fetch(
        """WITH halted AS (
            SELECT source, array_agg(created_at) AS times, min(created_at) AS first FROM run
            WHERE halt_reason = 'no_documents' AND created_at > now() - make_interval(days => $1)
                AND parent_run_id IS NULL AND NOT dry_run
                AND (SELECT count(*) FROM run later WHERE later.replay_of = run.id) = 0
            GROUP BY source)
        SELECT source, count(*) FROM halted LEFT JOIN LATERAL (
            SELECT created_at AS completed FROM run
            WHERE source = halted.source AND created_at > first AND status = 'completed'
                AND parent_run_id IS NULL AND NOT dry_run
            ORDER BY created_at DESC LIMIT 1) last ON true, unnest(times) time
        WHERE time > coalesce(completed, '-infinity') GROUP BY source ORDER BY source""",
        DAYS,
    )
    return {row["source"]: row["count"] for row in rows}
