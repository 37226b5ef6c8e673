"""What the engine shows of its rows."""

from collections.abc import Callable, Sequence
from datetime import datetime
from fnmatch import fnmatchcase
from typing import Generic, Literal, Self, TypeVar
from uuid import UUID

from pydantic import BaseModel, Field

from domain.ledger import StepStatus
from domain.left_out import Duplicate, PassedOver
from domain.outcome import Outcome, RunStatus
from domain.requests import BulkRequest, Role
from domain.rollout import Rollout
from headrace_sdk.messages import Json, Lineage, StepError

Item = TypeVar("Item")


class Page(BaseModel, Generic[Item]):
    items: list[Item]
    next_cursor: str | None

    @classmethod
    def of(cls, found: Sequence[Item], limit: int, cursor: Callable[[Item], object]) -> Self:
        """`found` was fetched with room for one more than the limit."""
        more = len(found) > limit
        items = list(found[:limit])
        return cls(items=items, next_cursor=str(cursor(items[-1])) if more else None)


class Saved(BaseModel):
    name: str
    version: int
    digest: str


class Listed(Saved):
    created_by: str
    created_at: datetime


class TemplateView(Listed):
    document: Json
    routes: dict[str, int] = Field(description="The pinned version of each sub-route.")


class SourceVersionSummary(Listed):
    template: str
    template_version: int


class SourceVersionView(SourceVersionSummary):
    config: Json
    extends: Json | None = Field(description="`{name, version}` of the source it was based on.")


class Controls(BaseModel):
    paused: bool
    pause_reason: str | None
    refused_account: int | None = Field(
        default=None,
        description="The portal account whose rejected login paused it. Its sources go on "
        "together, when one of them is resumed or the secret changes.",
    )
    max_concurrent_runs: int | None
    max_starts_per_minute: float | None
    rollout: Rollout


class SourceSummary(SourceVersionSummary):
    """A source at its latest version."""

    live_version: int | None
    controls: Controls


class SourceView(SourceSummary, SourceVersionView):
    pass


class Promotion(BaseModel):
    id: int
    source: str
    version: int
    basis: Literal["proof", "forced", "rollback", "release"]
    reason: str | None
    actor: str
    at: datetime


class RunError(BaseModel):
    message: str
    type: str | None = None
    step: str | None = None


class AttemptView(BaseModel):
    attempt: int
    status: Literal["running", "succeeded", "halted", "failed", "cancelled"]
    dispatched_at: datetime
    finished_at: datetime | None
    error: StepError | None


class LateResult(BaseModel):
    attempt: int
    status: str
    received_at: datetime


class StepView(BaseModel):
    id: str
    status: StepStatus
    child_run_id: UUID | None = None
    retry_at: datetime | None = None
    attempts: list[AttemptView] = []
    late_results: list[LateResult] = Field(default=[], description="Recorded, never merged.")


class RunSummary(BaseModel):
    id: UUID
    source: str
    source_version: int
    template: str
    template_version: int
    status: RunStatus
    halt_reason: str | None
    error: RunError | None
    outcome: Outcome | None = Field(description="Null until the run ends.")
    restricted_count: int = Field(description="Documents that were passed over as restricted.")
    lineage: Lineage
    temporal_url: str | None
    workflow_id: str
    dry_run: bool
    idempotency_key: str | None
    external_id: str | None
    started_by: str
    created_at: datetime
    ended_at: datetime | None


class RunView(RunSummary):
    input: Json
    context: Json
    context_version: int
    steps: list[StepView]
    passed_over: list[PassedOver] = Field(description="What its steps did not keep, and why.")
    duplicate: Duplicate | None = Field(description="Set if it halted as a duplicate.")


class RunCount(BaseModel):
    source: str
    status: RunStatus
    halt_reason: str | None
    count: int


class Bulk(BaseModel):
    """`matched` is the sum of `done`, `skipped` and `pending`."""

    id: UUID | None = Field(description="Null in a preview.")
    request: BulkRequest
    matched: int
    done: int
    skipped: int
    pending: int
    skipped_because: dict[str, int]


class ParkedSummary(BaseModel):
    id: int
    queue: str
    reason: str
    size: int
    parked_at: datetime


class Parked(ParkedSummary):
    body: str = Field(description="With bytes that are not UTF-8 spelt as `\\xNN`.")


class AuditEntry(BaseModel):
    id: int
    at: datetime
    actor: str
    action: str
    subject: str
    reason: str | None
    detail: Json


class Actor(BaseModel):
    name: str
    role: Role
    sources: list[str] | None = Field(default=None, description="Globs. Null stands for all.")

    def covers(self, source: str | None) -> bool:
        """None stands for what belongs to no source."""
        if not self.sources:
            return True
        return source is not None and any(fnmatchcase(source, glob) for glob in self.sources)


class Token(Actor):
    created_by: str
    created_at: datetime
    revoked_at: datetime | None


class IssuedToken(Token):
    token: str = Field(description="Shown this once. Only its hash is stored.")
