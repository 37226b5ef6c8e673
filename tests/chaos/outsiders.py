"""What stands outside Headrace in a chaos run: a portal, and a legacy writer of contexts."""

import asyncio
import time
from collections import defaultdict
from contextlib import suppress
from itertools import count

import asyncpg

from demo.portal import Portal, Reply, pdf


class OneTimePortal(Portal):
    def __init__(self):
        super().__init__()
        self.asked = defaultdict(list)
        """The times at which each link was requested."""
        self.routes = {r"GET /one-time/\d+": self._document}

    def _document(self, request):
        self.asked[request.path].append(time.time())
        if len(self.asked[request.path]) > 1:
            return Reply.page("This link has been used.", 410)
        return Reply.pdf(pdf(request.path), "order.pdf")


async def write_contexts(database_url, random, written):
    """Until cancelled. Adds to `written` each run's id and key whose write was committed."""
    for number in count():
        await asyncio.sleep(0.3)
        with suppress(OSError, asyncpg.PostgresError, asyncpg.InterfaceError):
            db = await asyncpg.connect(database_url, ssl=False)
            try:
                if id := await _write(db, key := f"outside_{number}", random):
                    written.append((id, key))
            finally:
                db.terminate()


async def _write(db, key, random):
    rows = await db.fetch(
        """SELECT id, version FROM processing_context
        WHERE id = ANY (ARRAY(SELECT id FROM run WHERE ended_at IS NULL))"""
    )
    if not rows:
        return None
    async with db.transaction():
        id = await db.fetchval(
            """UPDATE processing_context
            SET context = context || jsonb_build_object($3::text, true), version = version + 1
            WHERE id = $1 AND version = $2 RETURNING id""",
            *(*random.choice(rows), key),
        )
        await asyncio.sleep(random.random() / 2)  # so that results meet its lock
    return id
