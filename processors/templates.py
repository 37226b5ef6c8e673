"""The stock templates."""

from typing import Any

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import core_schema

from processors.config.filing import Dedupe, Record, Store
from processors.config.login import Browser, Session
from processors.config.notice import Match, Parse
from processors.config.portal import Fetch
from processors.config.values import Section


class EmailIntake(Section):
    match: Match | None = None
    parse: Parse
    record: Record
    dedupe: Dedupe | None = None
    fetch: Fetch | None = None
    store: Store | None = None


class SessionIntake(EmailIntake):
    session: Session | None = None


class BrowserIntake(EmailIntake):
    browser: Browser | None = None


class _PlainSchema(GenerateJsonSchema):
    """No "or null" branches, whose errors hide the key at fault, and no noise."""

    def nullable_schema(self, schema: core_schema.NullableSchema) -> JsonSchemaValue:
        return self.generate_inner(schema["schema"])

    def default_schema(self, schema: core_schema.WithDefaultSchema) -> JsonSchemaValue:
        return self.generate_inner(schema["schema"])

    def field_title_should_be_set(self, schema: object) -> bool:
        return False


def stock_templates() -> list[dict[str, Any]]:
    browse = {"id": "browse", "processor": "browser.fetch", "fallback": "review"}
    review = {"id": "review", "processor": "review.request", "terminal": True}
    return [
        _template("email-intake", EmailIntake, "link.fetch"),
        _template("session-intake", SessionIntake, "session.fetch"),
        _template("browser-intake", BrowserIntake, "browser.fetch"),
        _template("email-intake-assisted", BrowserIntake, "link.fetch", browse, review),
        _template("browser-intake-assisted", BrowserIntake, "browser.fetch", review),
    ]


def _template(
    name: str, config: type[Section], fetcher: str, *fallbacks: dict[str, Any]
) -> dict[str, Any]:
    fetch = {"id": "fetch", "processor": fetcher, "depends_on": ["dedupe"]}
    if fallbacks:
        fetch["fallback"] = fallbacks[0]["id"]
    return {
        "name": name,
        "config_schema": config.model_json_schema(schema_generator=_PlainSchema),
        "steps": [
            {"id": "parse", "processor": "email.parse"},
            {"id": "lookup", "processor": "record.lookup", "depends_on": ["parse"]},
            {"id": "dedupe", "processor": "notification.dedupe", "depends_on": ["lookup"]},
            fetch,
            *map(dict, fallbacks),
            {"id": "store", "processor": "document.store", "depends_on": ["fetch"]},
            {"id": "package", "processor": "document.package", "depends_on": ["store"]},
        ],
    }
