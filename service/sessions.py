"""Console sessions. Each is a random secret that stands for a token while that token is good."""

from datetime import timedelta

from domain.errors import Unauthenticated
from domain.views import Actor
from service import access
from service.access import BOOTSTRAP, fingerprint
from service.engine import Engine
from store import audit, sessions

LIFE = timedelta(hours=12)


async def begin(engine: Engine, token: str) -> str:
    actor = await access.identify(engine, token)
    access.require(actor, "viewer")
    secret = access.new_secret(actor)
    async with engine.db.transaction() as tx:
        if actor == BOOTSTRAP:
            await sessions.insert(tx, _bootstrap_key(engine, secret), None, LIFE)
        else:
            await sessions.insert(tx, fingerprint(secret), actor.name, LIFE)
        await audit.record(tx, actor.name, "console.sign_in", actor.name)
    return secret


async def identify(engine: Engine, secret: str) -> Actor:
    if actor := await sessions.holder(engine.db, fingerprint(secret)):
        return actor
    if await sessions.is_bootstrap(engine.db, _bootstrap_key(engine, secret)):
        return BOOTSTRAP
    raise Unauthenticated("the session has ended: sign in again")


async def end(engine: Engine, secret: str) -> None:
    await sessions.delete(engine.db, fingerprint(secret), _bootstrap_key(engine, secret))


def _bootstrap_key(engine: Engine, secret: str) -> str:
    """That token is revoked by changing it, which leaves its sessions' rows out of reach."""
    return fingerprint(f"{secret} {engine.options.bootstrap_token}")
