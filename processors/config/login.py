"""The sections that say how to get into a portal: over HTTP, or in a browser."""

# Pydantic copies defaults, but ruff cannot see that these are its models.
# ruff: noqa: RUF012

from datetime import timedelta
from typing import Annotated

from pydantic import Field

from processors.config.portal import Signs
from processors.config.values import (
    Choice,
    Duration,
    Host,
    Section,
    Text,
    Url,
    Value,
)


class Submit(Section):
    form: Text = "form"
    fields: dict[str, Value]


class Post(Section):
    url: Url
    body: dict[str, Value] = Field(alias="json")
    token: Text | None = None
    """A dotted path to a bearer token in the JSON answer."""


class LoginStep(Choice):
    verbs = {"get": (), "submit": (), "post": ()}

    get: Url | None = None
    submit: Submit | None = None
    post: Post | None = None


class LoggedIn(Signs):
    cookie: Text | None = None


class Session(Section):
    name: Text | None = None
    """Sources that give one name and one login share a session. By default, the source's name."""
    login: Annotated[list[LoginStep], Field(min_length=1, max_length=10)]
    logged_in: LoggedIn | None = None
    rejected: Signs | None = None
    expired: Signs | None = None


_ANY_ACTION = ("optional", "side_effect", "timeout")
_ON_ELEMENT = (*_ANY_ACTION, "frame")


class Action(Choice):
    verbs = {
        "goto": _ANY_ACTION,
        "fill": ("value", *_ON_ELEMENT),
        "select": ("value", *_ON_ELEMENT),
        "check": _ON_ELEMENT,
        "press": ("value", *_ON_ELEMENT),
        "click": _ON_ELEMENT,
        "wait": _ON_ELEMENT,
        "expect": ("value", *_ON_ELEMENT),
        "download": ("many", *_ON_ELEMENT),
    }
    needs = {"fill": ("value",), "select": ("value",)}

    goto: Annotated[Text, Field(pattern=r"^(https?://.+|\{link\})$")] | None = None
    fill: Text | None = None
    select: Text | None = None
    check: Text | None = None
    press: Text | None = None
    """A key, or with `value` the element that gets the key."""
    click: Text | None = None
    wait: Text | None = None
    expect: Text | None = None
    download: Text | None = None

    value: Value | None = None
    frame: Text | None = None
    """A selector for the frame that holds the element."""
    many: bool = False
    optional: bool = False
    side_effect: bool = False
    timeout: Duration | None = None

    @property
    def target(self) -> str:
        return str(getattr(self, self.verb))


class Browser(Section):
    allowed_hosts: list[Host] = []
    actions: Annotated[list[Action], Field(min_length=1, max_length=100)] = Field(
        default_factory=lambda: [Action(goto="{link}")]
    )
    rejected: Signs | None = None
    timeout: Duration = timedelta(seconds=30)
    """How long one action waits for its element."""
