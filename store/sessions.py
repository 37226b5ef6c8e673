"""Who is signed in to the console."""

from datetime import timedelta

from domain.views import Actor
from store.database import Sql


async def insert(tx: Sql, sha256: str, token: str | None, life: timedelta) -> None:
    await tx.execute("DELETE FROM console_session WHERE expires_at < now()")
    await tx.execute(
        "INSERT INTO console_session VALUES ($1, $2, now() + $3::interval)", sha256, token, life
    )


async def holder(db: Sql, sha256: str) -> Actor | None:
    row = await db.fetchrow(
        """SELECT name, role, sources FROM console_session s JOIN token ON name = s.token
        WHERE s.sha256 = $1 AND expires_at > now() AND revoked_at IS NULL""",
        sha256,
    )
    return Actor(**row) if row else None


async def is_bootstrap(db: Sql, sha256: str) -> bool:
    return bool(
        await db.fetchval(
            """SELECT true FROM console_session
            WHERE sha256 = $1 AND token IS NULL AND expires_at > now()""",
            sha256,
        )
    )


async def delete(db: Sql, *sha256: str) -> None:
    await db.execute("DELETE FROM console_session WHERE sha256 = ANY ($1::text[])", sha256)
