"""What `headrace doctor` says of sources whose notifications have stopped giving documents."""

from store import halts
from store.database import Sql

FIX = (
    "Their mail or links may have changed form: `headrace runs list --halt-reason no_documents`."
    " Mend the config, and replay them with `--version live`."
)


async def without_documents(db: Sql) -> str | None:
    found = [f"{name} ({count:,})" for name, count in (await halts.without_documents(db)).items()]
    more = f" and {len(found) - 20:,} more" if found[20:] else ""
    words = f"runs halt with no_documents, and none has completed since: {', '.join(found[:20])}"
    return words + more if found else None
