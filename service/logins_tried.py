"""Whether a dry run can speak for its config's login, headers and browser actions.

A recording answers in their place, so it proves them only if it was made with the same ones.
"""

from domain.configs import SourceVersion
from domain.fixtures import BLOB
from headrace_sdk.recordings import login_digest
from service import recordings
from service.engine import Engine
from store import fixtures, proof
from store.database import Row

UNTRIED = (
    "no recording or live fetch has used this login, these headers and these actions:"
    " run a notification that has a link with --fetch live"
)


async def is_tried(engine: Engine, dry_run: Row) -> bool:
    source = (await engine.catalog.run(dry_run["id"])).source
    login = login_digest(source.config)
    proven = await proof.proven_configs(engine.db, source.name, source.digest, source.config)
    if login in map(login_digest, proven):
        return True
    if dry_run["options"]["fetch"] == "live":
        # Its own recording tells whether the portal was asked, or saved answers stood in for it.
        if made := await fixtures.recordings(engine.db, dry_run["id"]):
            return any([login in (await _logins(engine, one[BLOB]) or {login}) for one in made])
        used = []
    else:
        used = [dry_run["options"]["recording"]]
    # A notification with no link must not prove a login that the source's other fixtures need.
    used += [fixture.recording for fixture in await fixtures.page(engine.db, source.name)]
    made_with = [await _logins(engine, one[BLOB]) for one in used if one]
    if not made_with or any(login in logins for logins in made_with):
        return True
    # A recording that names no login stands for the one that the source had when it came.
    return not all(made_with) and not proven and login == await _first_login(engine, source)


async def _logins(engine: Engine, key: str) -> frozenset[str]:
    return (await recordings.contents(engine, key)).logins


async def _first_login(engine: Engine, source: SourceVersion) -> str:
    config = await proof.live_or_first_config(engine.db, source.name)
    return login_digest(source.config if config is None else config)
