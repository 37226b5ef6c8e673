"""Unpacking the ZIP files that a source sends its documents in."""

import tempfile
import zipfile
import zlib
from functools import partial
from itertools import chain

from headrace_sdk import Blobs, Fail
from processors import filetypes
from processors.config.filing import Unzip
from processors.filenames import base_name, safe_name
from processors.outputs import File, sha256_of

_CHUNK = 2**20


def unpacked(files: list[File], limits: Unzip, blobs: Blobs) -> list[File]:
    """`files`, with each ZIP replaced by its members. A ZIP inside a ZIP stays closed."""
    return [
        member
        for file in files
        for member in (_members(file, limits, blobs) if file.type == "application/zip" else [file])
    ]


def _members(file: File, limits: Unzip, blobs: Blobs) -> list[File]:
    with tempfile.TemporaryFile() as spool:
        spool.writelines(blobs.stream_sync(file.blob))
        try:
            with zipfile.ZipFile(spool) as archive:
                entries = [
                    entry
                    for entry in archive.infolist()
                    if not entry.is_dir() and not entry.filename.startswith("__MACOSX/")
                ]
                _check(file.name, entries, limits)
                return [_member(archive, entry, blobs) for entry in entries]
        except (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError) as error:
            raise Fail(f"cannot unpack {file.name}: {error}", "bad_archive") from None


def _check(name: str, entries: list[zipfile.ZipInfo], limits: Unzip) -> None:
    if len(entries) > limits.max_files:
        raise Fail(
            f"{name} holds {len(entries):,} files; store.unzip.max_files is {limits.max_files}",
            "limit",
        )
    # The declared sizes can be trusted, since zipfile inflates no further than they say.
    if (size := sum(entry.file_size for entry in entries)) > limits.max_size:
        raise Fail(
            f"{name} unpacks to {size:,} bytes; store.unzip.max_size is {limits.max_size:,}",
            "limit",
        )
    for entry in entries:
        if entry.flag_bits & 1:
            raise Fail(f"cannot unpack {name}: it has a password", "bad_archive")
        # The other methods expand a whole block in memory, however large.
        if entry.compress_type not in {zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED}:
            raise Fail(
                f"cannot unpack {name}: expected deflate, got method {entry.compress_type}",
                "bad_archive",
            )


def _member(archive: zipfile.ZipFile, entry: zipfile.ZipInfo, blobs: Blobs) -> File:
    name = safe_name(base_name(entry.filename))
    with archive.open(entry) as member:
        head = member.read(filetypes.HEAD_BYTES)
        blob = blobs.put_sync(chain([head], iter(partial(member.read, _CHUNK), b"")))
    media_type = filetypes.sniff(head, name)
    return File(name=name, type=media_type, size=entry.file_size, sha256=sha256_of(blob), blob=blob)
