"""What the stock steps hand to each other, and how a step finds it in its context."""

import json
from datetime import timedelta
from typing import Any, ClassVar, TypeVar

from pydantic import AwareDatetime, BaseModel, Field, ValidationError, model_validator

from headrace_sdk import Fail, Step

SAME_SENDING = timedelta(hours=1)
"""Mails with the same words are copies only if they are dated this close together."""

PRODUCERS = {
    "parse": {"email.parse"},
    "lookup": {"record.lookup"},
    "dedupe": {"notification.dedupe"},
    "fetch": {"link.fetch", "session.fetch", "browser.fetch"},
    "store": {"document.store"},
}
"""The stock processors that do each job. A step of any processor does it under the job's name."""


def _unset(value: object) -> bool:
    return value is None


class File(BaseModel):
    name: str
    type: str
    size: int
    sha256: str
    blob: dict[str, str]
    caption: str | None = Field(default=None, exclude_if=_unset)
    """The visible text of the link that led to it."""
    fingerprint: str | None = Field(default=None, exclude_if=_unset)
    """Set for an attachment whose bytes depend on the line endings that its mail was saved with."""


class PassedOver(BaseModel):
    """A part, file or link that was not kept."""

    name: str
    type: str
    why: str


class _WithFiles(BaseModel):
    """A user's own step may give this, and its files must not be lost to a misnamed key."""

    files_key: ClassVar[str]

    @model_validator(mode="before")
    @classmethod
    def _files_are_found(cls, given: Any) -> Any:
        if isinstance(given, dict) and not given.get(cls.files_key):
            unknown = {key: value for key, value in given.items() if key not in cls.model_fields}
            for key, value in unknown.items():
                if len(unknown) == len(given) or "$blob" in repr(value):
                    raise ValueError(f"expected the files under {cls.files_key!r}, got {key!r}")
        return given


class Parsed(_WithFiles):
    files_key = "attachments"

    fields: dict[str, str | list[str]] = {}
    links: list[str] = []
    captions: dict[str, str] = {}
    """The visible text of each link that has one."""
    attachments: list[File] = []
    passed_over: list[PassedOver] = []
    digest: str | None = None
    date: AwareDatetime | None = None
    """When the notification says that it was sent."""


class Found(BaseModel):
    key: str
    id: int | None = None
    """Missing when a dry run did not create the record."""
    external_id: str | None = None


class LookedUp(BaseModel):
    records: list[Found]

    @property
    def record_key(self) -> str:
        return ",".join(sorted(record.key for record in self.records))


class Claimed(BaseModel):
    key: str


class Duplicate(Claimed):
    duplicate_of: str | None
    """The run that stored it. An imported key has none."""


class Fetched(_WithFiles):
    files_key = "documents"

    documents: list[File] = []
    passed_over: list[PassedOver] = []
    recording: dict[str, str] | None = None
    skipped: bool = False
    """A dry run with `fetch: none` left something unfetched."""


class Stored(BaseModel):
    documents: list[File]
    names: dict[str, list[str | None]]
    """For each record's key, the name of each of `documents`, or None if it had that one before."""
    passed_over: list[PassedOver] = []

    def of_record(self, key: str) -> list[File]:
        """The documents under the names that they have in this record."""
        pairs = zip(self.documents, self.names[key], strict=True)
        return [file.model_copy(update={"name": name}) for file, name in pairs if name]


M = TypeVar("M", bound=BaseModel)


def optional(step: Step, job: str, model: type[M]) -> M | None:
    """The output of the earlier step that did `job`, one of `PRODUCERS`."""
    ids = [job] if job in step.context else _stock_steps(step, job)
    if len(ids) > 1:
        raise Fail(
            f"{step.processor} comes after both {ids[0]!r} and {ids[1]!r}: "
            f"give the id {job!r} to the one that it should read",
            "template_invalid",
        )
    return _read(step, ids[0], model) if ids else None


def needed(step: Step, job: str, model: type[M]) -> M:
    if found := optional(step, job, model):
        return found
    raise Fail(
        f"{step.processor} needs an earlier step of {' or '.join(sorted(PRODUCERS[job]))}, or one "
        f"with the id {job!r}; it comes after {', '.join(step.context) or 'none'}",
        "template_invalid",
    )


def fetched(step: Step) -> Fetched | None:
    """All that earlier steps fetched. Here `passed_over` names what a later one did not pass on."""
    stores = _stock_steps(step, "store")
    stock = _stock_steps(step, "fetch")
    listing = [id for id, out in step.context.items() if _lists_files(out) and id not in stores]
    own = ["fetch"] if "fetch" in step.context and "fetch" not in stock else []
    used = [_read(step, id, Fetched) for id in own or stock or listing]
    if not used:
        return None
    documents = [file for one in used for file in one.documents]
    kept = {file.sha256 for file in documents}
    why = f"the step {(own or stock or listing)[0]!r} gives the documents, and this is not one"
    return Fetched(
        documents=documents,
        skipped=any(one.skipped for one in used),
        passed_over=[
            PassedOver(name=file.name, type=file.type, why=why)
            for id in listing
            for file in _read(step, id, Fetched).documents
            if file.sha256 not in kept
        ],
    )


def fetched_all(step: Step) -> bool:
    """False if a fetch passed something over, such as a sealed document."""
    ids = {"fetch", *_stock_steps(step, "fetch")} & step.context.keys()
    return not any(_read(step, id, Fetched).passed_over for id in ids)


def _lists_files(output: object) -> bool:
    return isinstance(output, dict) and "$blob" in json.dumps(output.get("documents"))


def _stock_steps(step: Step, job: str) -> list[str]:
    return [id for id in step.context if step.producers.get(id) in PRODUCERS[job]]


def _read(step: Step, id: str, model: type[M]) -> M:
    try:
        return model.model_validate(step.context[id])
    except ValidationError as error:
        fault = error.errors()[0]
        place = "/".join(map(str, (id, *fault["loc"])))
        message = fault["msg"].removeprefix("Value error, ")
        raise Fail(f"/context/{place}: {message}", "template_invalid") from None


def sha256_of(blob: dict[str, str]) -> str:
    """The hash of a blob that `Blobs.put` stored, which is the end of its key."""
    return blob["$blob"].rpartition("/")[2]
