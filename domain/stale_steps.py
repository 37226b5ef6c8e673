"""Whether a replay on another config may keep what the stock steps made of the old one."""

from collections.abc import Iterable

from domain.template import Template
from headrace_sdk.messages import Json

_SECTIONS = {
    "email.parse": ("parse",),
    "record.lookup": ("record",),
    "notification.dedupe": ("dedupe",),
    "link.fetch": ("fetch",),
    "session.fetch": ("fetch",),
    "browser.fetch": ("fetch", "browser"),
    "document.store": ("store",),
}


def any_stale(template: Template, kept: Iterable[str], old: Json, new: Json) -> bool:
    """Such a step's output would file the documents as the old config did."""
    specs = [template.steps[step] for step in kept]
    routes = [route for spec in specs if spec.route for route in spec.route.family()]
    specs += [spec for route in routes for spec in route.steps.values()]
    return any(
        old.get(section) != new.get(section)
        for spec in specs
        for section in _SECTIONS.get(spec.processor or "", ())
    )
