"""What the stock steps hand to each other."""

from typing import TypeVar

from pydantic import AwareDatetime, BaseModel, ValidationError

from headrace_sdk import Fail, Step


class File(BaseModel):
    name: str
    type: str
    size: int
    sha256: str
    blob: dict[str, str]


class PassedOver(BaseModel):
    """A part, file or link that was not kept."""

    name: str
    type: str
    why: str


class Parsed(BaseModel):
    fields: dict[str, str | list[str]] = {}
    links: list[str] = []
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


class Fetched(BaseModel):
    documents: list[File] = []
    passed_over: list[PassedOver] = []
    recording: dict[str, str] | None = None
    skipped: bool = False
    """A dry run with `fetch: none` left something unfetched."""


class Stored(BaseModel):
    documents: list[File]
    names: dict[str, list[str]]
    """For each record's key, the names that `documents` were stored under."""


M = TypeVar("M", bound=BaseModel)


def optional(step: Step, step_id: str, model: type[M]) -> M | None:
    return needed(step, step_id, model) if step_id in step.context else None


def needed(step: Step, step_id: str, model: type[M]) -> M:
    if step_id not in step.context:
        raise Fail(
            f"{step.processor} needs the output of an earlier step with the id {step_id!r}; "
            f"it has {', '.join(step.context) or 'none'}",
            "template_invalid",
        )
    try:
        return model.model_validate(step.context[step_id])
    except ValidationError as error:
        fault = error.errors()[0]
        place = "/".join(map(str, (step_id, *fault["loc"])))
        raise Fail(f"/context/{place}: {fault['msg']}", "template_invalid") from None


def sha256_of(blob: dict[str, str]) -> str:
    """The hash of a blob that `Blobs.put` stored, which is the end of its key."""
    return blob["$blob"].rpartition("/")[2]
