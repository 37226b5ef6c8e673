"""Rows that retention deletes each by itself. Runs, which go by families, are in `retention`."""

from datetime import datetime
from typing import NamedTuple

from store.database import Sql


class Expiry(NamedTuple):
    table: str
    condition: str
    """About the row `old`, and the time `cutoff`."""
    keep: str = "SELECT"
    """A statement that saves what must outlive the rows `gone`."""


# Each comes after those that it waits for.
EXPIRIES = (
    # Its shadow goes with it.
    Expiry(
        "handover",
        "forwarded_at < cutoff AND NOT EXISTS (SELECT FROM shadow WHERE id = old.id AND open)",
        """INSERT INTO pruned_handover SELECT handover_digest(source, key) FROM gone
        ON CONFLICT DO NOTHING""",
    ),
    Expiry(
        "legacy_outcome",
        """reported_at < cutoff AND NOT EXISTS (
            SELECT FROM shadow WHERE (source, external_id) = (old.source, old.external_id))""",
    ),
    # Not by cascade, since one action may have a million.
    Expiry("bulk_item", "bulk_id IN (SELECT id FROM bulk WHERE finished_at < cutoff)"),
    Expiry(
        "bulk", "finished_at < cutoff AND NOT EXISTS (SELECT FROM bulk_item WHERE bulk_id = old.id)"
    ),
    # A rejection stays: it is what keeps the same wrong password from being tried again.
    Expiry("portal_session", "saved_at < cutoff AND rejected_at IS NULL AND rejection IS NULL"),
    Expiry(
        "portal_account",
        """tried_at < cutoff AND rejection IS NULL AND unconfirmed = 0
            AND NOT EXISTS (SELECT FROM source WHERE refused_account = old.id)""",
    ),
    Expiry("one_time_code", "used_at < cutoff"),
    Expiry(
        "notification",
        "stored_at IS NULL AND (SELECT count(*) FROM run WHERE root_run_id = old.root_run_id) = 0",
    ),
)


async def delete_batch(tx: Sql, expiry: Expiry, before: datetime, limit: int) -> int:
    count: int = await tx.fetchval(
        f"""WITH gone AS (
            DELETE FROM {expiry.table} WHERE ctid = ANY (ARRAY(
                SELECT old.ctid FROM {expiry.table} old, (SELECT $1::timestamptz AS cutoff) given
                WHERE {expiry.condition} LIMIT $2 FOR UPDATE OF old SKIP LOCKED))
            RETURNING *
        ), kept AS ({expiry.keep})
        SELECT count(*) FROM gone""",
        *(before, limit),
    )
    return count
