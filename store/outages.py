"""Steps that wait out an outage. They never fail, so a worker's wrong setting would go unseen."""

from headrace_sdk.errors import DATABASE_DOWN, STORE_DOWN
from store.database import Row, Sql


async def waiting_steps(db: Sql) -> Row | None:
    """How many there are, and the error of one of them."""
    return await db.fetchrow(
        """SELECT count(*), min(error ->> 'message') AS message FROM step
        WHERE due_at IS NOT NULL AND published_at IS NULL AND status = 'retrying'
            AND error ->> 'type' IN ($1, $2)
        HAVING count(*) > 0""",
        *(DATABASE_DOWN, STORE_DOWN),
    )
