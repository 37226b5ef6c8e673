"""document.store"""

import asyncio
from collections import Counter

from headrace_sdk import Fail, Halt, Step
from processors import archives, claims, database, filenames, outputs, placeholders
from processors.config.filing import Dedupe, Record, Store
from processors.config.values import section
from processors.outputs import Claimed, Fetched, File, LookedUp, Parsed, Stored
from processors.placeholders import Fields
from processors.records import record_fields

MAX_DOCUMENTS = 500
MAX_ROWS = 2000


async def store(step: Step) -> Stored:
    config = section(step.config, "store", Store)
    parsed = outputs.needed(step, "parse", Parsed)
    fetched = outputs.optional(step, "fetch", Fetched) or Fetched()
    files = [*parsed.attachments, *fetched.documents]
    if config.unzip:
        files = await asyncio.to_thread(archives.unpacked, files, config.unzip, step.blobs)
    files = list({(file.name, file.sha256): file for file in files}.values())
    if not files and not fetched.skipped:
        step.report(document_count=0, document_names=[], document_sha256=[], package_count=0)
        raise Halt("no_documents")

    records = outputs.needed(step, "lookup", LookedUp).records
    if len(files) > MAX_DOCUMENTS or len(files) * len(records) > MAX_ROWS:
        raise Fail(
            f"the notice has {len(files)} documents for {len(records)} records; the limits are "
            f"{MAX_DOCUMENTS} documents, and {MAX_ROWS} for documents times records",
            "limit",
        )
    own = record_fields(section(step.config, "record", Record), parsed.fields)
    names = {
        record.key: _names(config, files, own.get(record.key, {"key": record.key, **parsed.fields}))
        for record in records
    }
    stored = Stored(documents=files, names=names)
    if step.dry_run:
        for key, listed in names.items():
            for name in listed:
                step.may(f"store the document {name} against record {key}")
    else:
        await _save(step, stored)
    step.report(
        document_count=len(files),
        document_names=list(dict.fromkeys(name for listed in names.values() for name in listed)),
        document_sha256=[file.sha256 for file in files],
    )
    return stored


def _names(config: Store, files: list[File], fields: Fields) -> list[str]:
    names = []
    for index, file in enumerate(files, 1):
        stem, suffix = filenames.split(file.name)
        own = {"name": file.name, "stem": stem, "ext": suffix[1:] or "bin"}
        own |= {"index": str(index), "sha256": file.sha256}
        names.append(placeholders.fill(config.name, {**fields, **own}, "store.name"))
    return filenames.distinct(map(filenames.safe_name, names))


async def _save(step: Step, stored: Stored) -> None:
    """The claim and the documents commit together, or not at all."""
    run = (step.source.name, step.lineage.root_run_id, step.run_id)
    async with database.transaction(step) as db:
        if claimed := outputs.optional(step, "dedupe", Claimed):
            window = section(step.config, "dedupe", Dedupe).window
            await claims.commit(db, step, claimed.key, window)
        await db.execute(
            "INSERT INTO record (key) SELECT key FROM unnest($1::text[]) key"
            " EXCEPT SELECT key FROM record WHERE key = ANY($1) ORDER BY key"
            " ON CONFLICT DO NOTHING",
            list(stored.names),
        )
        rows = []
        for record in await db.fetch("SELECT * FROM record WHERE key = ANY($1)", [*stored.names]):
            # Days may have passed since the lookup, on a long rung or before a replay.
            if record["restricted"]:
                raise Halt("restricted")
            copies: Counter[str] = Counter()
            for file, name in zip(stored.documents, stored.names[record["key"]], strict=True):
                copies[file.sha256] += 1
                about = (name, file.type, file.size, file.sha256, copies[file.sha256])
                rows.append((record["id"], *run, *about, file.blob["$blob"]))
        await db.executemany(
            """
            INSERT INTO document
                (record_id, source, root_run_id, run_id, name, type, size, sha256, copy, blob)
            VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10)
            ON CONFLICT (root_run_id, record_id, sha256, copy) DO UPDATE SET name = excluded.name
            """,
            rows,
        )
