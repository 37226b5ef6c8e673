"""What the engine needs to know of a recording: the blobs that it names, and its logins."""

from typing import NamedTuple

from cachetools import LRUCache

from domain import limits, values
from domain.errors import Invalid, NotFound
from domain.fixtures import references
from service import blobs
from service.engine import Engine


class Contents(NamedTuple):
    bodies: frozenset[str] = frozenset()
    logins: frozenset[str] = frozenset()
    """The `login_digest` of each config that it was made with. An old recording names none."""


# Only for keys that are a SHA-256, since the bytes under any other can change.
_known: LRUCache[str, Contents] = LRUCache(100_000, lambda found: 1 + len(found.bodies))


async def contents(engine: Engine, key: str) -> Contents:
    """Empty for a blob that is gone, or is no recording."""
    if (found := _known.get(key)) is None:
        try:
            found = await _read(engine, key)
        except NotFound:
            return Contents()
        if "blobs/" in key and len(found.bodies) < _known.maxsize:
            _known[key] = found
    return found


async def _read(engine: Engine, key: str) -> Contents:
    if await blobs.size(engine, key) > limits.REQUEST_BYTES:
        return Contents()
    try:
        recording = values.parse(await blobs.get(engine, key))
        values.require_storable(recording)
    except Invalid:
        return Contents()
    return Contents(
        bodies=frozenset(body for body, _ in references(recording)),
        logins=frozenset(login for login, _ in references(recording, "made_with")),
    )
