"""The sections that say which mail is a source's, and how to read it."""

# Pydantic copies defaults, but ruff cannot see that these are its models.
# ruff: noqa: RUF012

from typing import Annotated, Literal

from pydantic import Field

from processors.config.values import (
    Name,
    Pattern,
    Section,
    Text,
)
from processors.filetypes import FileType

HaltReason = Literal[
    "duplicate", "restricted", "record_not_found", "no_documents", "ignored", "payment_required"
]


class Match(Section):
    """Which mail is this source's."""

    sender: list[Text] = Field(default=[], alias="from")
    """Addresses, with `*` as a wildcard."""
    to: list[Text] = []
    subject: Pattern | None = None
    authenticated: bool | None = None
    """`true` requires a DMARC pass, and `false` takes any mail. By default a failure is refused."""


class FieldRule(Section):
    origin: Annotated[str, Field(pattern=r"^[!-9;-~]+$")] = Field(default="body", alias="from")
    """subject, body, link or a header's name."""
    label: Annotated[Text, Field(pattern=r"\S")] | None = None
    pattern: Pattern | None = None
    many: bool = False
    required: bool = False
    default: Text | None = None


class Links(Section):
    include: Pattern
    exclude: Pattern | None = None
    identity: Pattern | None = None
    """The part of a link that names its document. By default, the whole link."""


class Attachments(Section):
    types: list[FileType] | None = None
    include: list[Text] | None = None
    exclude: list[Text] = []


class NoticeRule(Section):
    """Halts a notice whose subject and body match the patterns given."""

    model_config = Section.model_config | {"json_schema_extra": {"minProperties": 2}}

    subject: Pattern | None = None
    body: Pattern | None = None
    halt: HaltReason


class Parse(Section):
    fields: Annotated[
        dict[Name, FieldRule],
        Field(
            json_schema_extra={
                "propertyNames": {"pattern": r"^[A-Za-z_][A-Za-z0-9_]{0,62}$"},
            }
        ),
    ] = {}
    links: Links | None = None
    attachments: Attachments = Attachments()
    rules: list[NoticeRule] = []
