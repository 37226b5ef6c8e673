"""Whose a blob is: the sources whose rows name it, and whether it is a restricted record's."""

from collections.abc import Sequence
from uuid import UUID

from store.database import Row, Sql

_IDS = "ARRAY(SELECT blob_id(one) FROM unnest($1::text[]) one)"

_FAMILIES = f"""
    SELECT root_run_id, true AS grants FROM run
    WHERE strpos(input::text, '$blob') > 0 AND blob_ids(input::text) && {_IDS}
    UNION
    SELECT root_run_id, true FROM step JOIN run ON run.id = run_id
    WHERE strpos(output::text, '$blob') > 0 AND blob_ids(output::text) && {_IDS}
    UNION
    SELECT root_run_id, true FROM saved_download WHERE blob_ids(answers::text) && {_IDS}
    UNION
    SELECT root_run_id, true FROM run WHERE id = $2
    UNION
    -- Anyone who settles a step can write an error, so this gives no source a right to the blob.
    SELECT root_run_id, false FROM attempt JOIN run ON run.id = run_id
    WHERE strpos(attempt.error ->> 'message', 'blobs/') > 0
        AND substring(attempt.error ->> 'message' FROM 'blobs/[0-9a-f]{{64}}') = ANY ($1)"""

# A replay that completes shows that the restriction has been lifted.
_HALTED = """coalesce(run.halt_reason = 'restricted' AND NOT EXISTS (
        SELECT FROM run later WHERE later.root_run_id = run.root_run_id
            AND later.replay_of IS NOT NULL AND later.status = 'completed'
            AND later.created_at > run.created_at), false)
    OR (SELECT expected ->> 'halt_reason' = 'restricted' FROM dry_run WHERE id = run.id)"""

_HOLDERS = f"""
    SELECT CASE WHEN grants THEN source END, step.report ->> 'record_key', {_HALTED}
    FROM ({_FAMILIES}) family JOIN run USING (root_run_id) LEFT JOIN step ON run_id = run.id
    UNION
    SELECT source, key, false FROM document JOIN record ON record.id = record_id
    WHERE blob_id(blob) = ANY ({_IDS})
    UNION
    SELECT source, key, false FROM package JOIN record ON record.id = record_id
    WHERE blob_id(blob) = ANY ({_IDS})
    UNION
    SELECT source, document #>> '{{expected,record_key}}',
        document #>> '{{expected,halt_reason}}' = 'restricted'
    FROM fixture WHERE blob_ids(document::text) && {_IDS}
    UNION
    SELECT source, outcome ->> 'record_key', outcome ->> 'halt_reason' = 'restricted'
    FROM shadow WHERE blob_ids(input::text) && {_IDS}
    UNION
    SELECT NULL, NULL, false FROM unmatched_mail WHERE blob_ids(item::text) && {_IDS}"""

# A halt stands until a run that began after it has stored for that record and source.
_RESTRICTED = """EXISTS (
    SELECT FROM record r WHERE key = ANY (possible_keys(record_keys)) AND (restricted OR EXISTS (
        SELECT FROM restricted_halt halt WHERE record_key = r.key AND NOT EXISTS (
            SELECT FROM document d WHERE record_id = r.id AND d.source = halt.source
                AND coalesce((SELECT created_at FROM run WHERE id = d.run_id), d.created_at)
                    > halt.at))))"""


async def of(db: Sql, keys: Sequence[str], filed_under: UUID | None = None) -> list[Row]:
    """`source` and `restricted` for each source that holds any of them. Null stands for none."""
    return await db.fetch(
        f"""WITH holder (source, record_keys, halted) AS ({_HOLDERS})
        SELECT source, bool_or(coalesce(halted, false) OR {_RESTRICTED}) AS restricted
        FROM holder GROUP BY source ORDER BY source""",
        *(keys, filed_under),
    )


async def likely_recordings(db: Sql) -> list[str]:
    """Every fixture's recording, and the blobs that were downloaded last."""
    rows = await db.fetch(
        """SELECT document #>> '{recording,$blob}' FROM fixture
        UNION
        SELECT subject FROM (SELECT * FROM audit ORDER BY id DESC LIMIT 200) latest
        WHERE action = 'blob.download'"""
    )
    return [row[0] for row in rows if row[0]]
