"""What users ask of the engine, whichever way it comes in."""

from datetime import UTC, datetime
from typing import Annotated, Any, Literal, Self, TypeVar
from uuid import UUID

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainSerializer,
    StrictBool,
    ValidationError,
    model_validator,
)

from domain import values
from domain.errors import Invalid
from domain.outcome import RunStatus
from domain.rollout import Rollout
from headrace_sdk.messages import Json

Model = TypeVar("Model", bound=BaseModel)


def _in_utc(time: datetime) -> datetime:
    try:
        return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)
    except OverflowError as error:
        raise ValueError(str(error)) from None


Name = Annotated[str, Field(pattern=r"^[a-z0-9_-]{1,100}$")]
Version = Annotated[int, Field(ge=1, le=1_000_000_000, strict=True)]
Key = Annotated[str, Field(min_length=1, max_length=500)]
Reason = Annotated[str, Field(max_length=2000)]
Time = Annotated[datetime, AfterValidator(_in_utc)]
Role = Literal["metrics", "viewer", "operator", "admin"]
RunsAtOnce = Annotated[int, Field(ge=1, le=1_000_000, strict=True)]
StartsPerMinute = Annotated[float, Field(ge=0.001, le=1e6, strict=True)]
Glob = Annotated[str, Field(pattern=r"^[a-z0-9_*?-]{1,100}$")]
Sources = Annotated[
    list[Name],
    BeforeValidator(
        lambda given: [given] if isinstance(given, str) else given,
        json_schema_input_type=Name | list[Name],
    ),
    PlainSerializer(lambda names: names[0] if len(names) == 1 else names, Name | list[Name]),
]
"""One name, or a list of them."""


class Request(BaseModel):
    model_config = ConfigDict(extra="forbid", serialize_by_alias=True)


def read(model: type[Model], body: Any, what: str, *, wrappers: int = 0) -> Model:
    """Parsed JSON as a model, under the checks that the HTTP API applies."""
    values.require_storable(body, wrappers=wrappers)
    try:
        return model.model_validate(body)
    except ValidationError as error:
        raise Invalid(f"{what} is invalid", values.model_faults(error)) from None


class SourceDocument(Request):
    name: Name
    template: Name | None = Field(default=None, description="Needed unless `extends` is given.")
    template_version: Version | None = Field(default=None, description="By default, the latest.")
    extends: Name | None = Field(
        default=None, description="A source whose latest config this one patches (RFC 7386)."
    )
    config: Json = {}


class Promote(Request):
    version: Version
    force: StrictBool = False
    reason: Reason | None = None


class ControlsChange(Request):
    """Only the keys that are present change. `null` lifts a limit."""

    paused: StrictBool | None = None
    max_concurrent_runs: RunsAtOnce | None = None
    max_starts_per_minute: StartsPerMinute | None = None
    rollout: Rollout | None = None
    reason: Reason | None = None


class Start(Request):
    source: Name
    input: Json
    idempotency_key: Key | None = Field(default=None, description="Unique within the source.")
    external_id: Key | None = None


class Why(Request):
    reason: Reason | None = None


class Replay(Why):
    from_: Literal["failed", "start"] = Field(default="failed", alias="from")
    version: Literal["pinned", "live"] = "pinned"
    ignore_duplicates: StrictBool = Field(
        default=False, description="Go on even if it is a duplicate. It runs from the start."
    )
    refetch: StrictBool = Field(
        default=False, description="Ask the portal again for each link. It runs from the start."
    )

    @model_validator(mode="after")
    def _from_start_if_steps_must_repeat(self) -> Self:
        if self.ignore_duplicates or self.refetch:
            self.from_ = "start"
        return self


class RunFilter(Request):
    source: Sources | None = Field(default=None, description="Any of these.")
    status: RunStatus | None = None
    halt_reason: Key | None = None
    since: Time | None = Field(default=None, description="Created at or after. UTC if no zone.")
    until: Time | None = Field(default=None, description="Created before. UTC if no zone.")
    failed_step: Key | None = None
    error_type: Key | None = None
    external_id: Key | None = None
    root_run_id: UUID | None = Field(
        default=None, description="A first run with all its replays and children."
    )


class BulkRequest(Replay):
    action: Literal["replay", "cancel"]
    filter: RunFilter
    per_second: float = Field(default=10, ge=0.01, le=1000)
    preview: StrictBool = Field(default=False, description="Count, and change nothing.")


class NewToken(Request):
    name: Name
    role: Role
    sources: Annotated[list[Glob], Field(min_length=1, max_length=1000)] | None = Field(
        default=None, description="Keeps it to the sources that match. `*` and `?` are wildcards."
    )
