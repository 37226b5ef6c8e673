"""API tokens. A revoked one keeps its name, so that the audit log stays unambiguous."""

from domain.requests import NewToken
from domain.views import Actor, Token
from store.database import Sql


async def insert(tx: Sql, new: NewToken, sha256: str, actor: str) -> Token | None:
    row = await tx.fetchrow(
        """INSERT INTO token (name, role, sources, sha256, created_by)
        VALUES ($1, $2, $3, $4, $5)
        ON CONFLICT DO NOTHING RETURNING *""",
        *(new.name, new.role, new.sources, sha256, actor),
    )
    return Token(**row) if row else None


async def holder(db: Sql, sha256: str) -> Actor | None:
    row = await db.fetchrow(
        "SELECT name, role, sources FROM token WHERE sha256 = $1 AND revoked_at IS NULL", sha256
    )
    return Actor(**row) if row else None


async def revoke(tx: Sql, name: str) -> Token | None:
    row = await tx.fetchrow(
        "UPDATE token SET revoked_at = coalesce(revoked_at, now()) WHERE name = $1 RETURNING *",
        name,
    )
    return Token(**row) if row else None


async def page(db: Sql, after: str, limit: int) -> list[Token]:
    rows = await db.fetch(
        "SELECT * FROM token WHERE name > $1 ORDER BY name LIMIT $2", after, limit
    )
    return [Token(**row) for row in rows]
