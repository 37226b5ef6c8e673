"""The blob store, with what only retention needs of it."""

from collections.abc import AsyncIterator
from contextlib import suppress
from datetime import datetime

import obstore

from headrace_sdk import stores
from headrace_sdk.blobs import Blobs


class Files(Blobs):
    async def written_before(self, folder: str, time: datetime) -> AsyncIterator[list[str]]:
        """The keys in this folder, a page at a time."""
        with stores.outages():
            async for page in obstore.list(self._store, folder, chunk_size=1000):
                yield [entry["path"] for entry in page if entry["last_modified"] < time]

    async def move(self, key: str, to: str, *, if_written_before: datetime | None = None) -> bool:
        """False if it is gone, or too new."""
        with stores.outages(), suppress(FileNotFoundError):
            written = (await obstore.head_async(self._store, key))["last_modified"]
            if if_written_before is None or written < if_written_before:
                await obstore.rename_async(self._store, key, to)
                return True
        return False
