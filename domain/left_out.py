"""What a run's steps say that they did not store: parts passed over, or a whole duplicate."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any
from uuid import UUID

from pydantic import BaseModel, Field, ValidationError

from headrace_sdk.messages import Json

RESTRICTED = "restricted"


class PassedOver(BaseModel):
    """A part, file or link that was not kept."""

    name: str
    type: str
    why: str

    @property
    def restricted(self) -> bool:
        return self.why.startswith(RESTRICTED)


class Duplicate(BaseModel):
    key: str
    duplicate_of: UUID | None = Field(description="The run that stored it, unless it was imported.")


def passed_over(context: Json) -> list[PassedOver]:
    found = []
    for output in _outputs(context):
        listed = output.get("passed_over")
        for entry in listed if isinstance(listed, list) else ():
            with suppress(ValidationError):  # a user's own step may mean something else by it
                found.append(PassedOver.model_validate(entry))
    return sorted(found, key=lambda entry: not entry.restricted)


def duplicate(context: Json) -> Duplicate | None:
    for output in _outputs(context):
        with suppress(ValidationError):
            return Duplicate.model_validate(output)
    return None


def _outputs(context: Any) -> Iterator[Json]:
    """A sub-route's output is a context in its turn."""
    for output in context.values():
        if isinstance(output, dict):
            yield output
            yield from _outputs(output)
