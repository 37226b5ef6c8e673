"""Which databases keep files in the store. A sweep would delete those of any but its own."""

from service import blobs
from service.engine import Engine
from store import blob_uses

FOLDER = "deployments/"
NOTE_SECONDS = 3600
"""Well under a day, which is the least age of a blob that a sweep removes."""


async def note_use(engine: Engine) -> None:
    """Every deployment does this, whether or not it has retention."""
    key = FOLDER + await blob_uses.database_identity(engine.db)
    with blobs.storage_errors():
        if not await engine.blobs.exists({"$blob": key}) and await engine.blobs.some("blobs/"):
            await engine.blobs.put_at(key, b"")


async def others(engine: Engine) -> list[str]:
    ours = FOLDER + await blob_uses.database_identity(engine.db)
    with blobs.storage_errors():
        return [key for key in await engine.blobs.some(FOLDER) if key != ours]
