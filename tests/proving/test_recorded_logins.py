"""A recording proves only the login, headers and actions that it was made with."""

import json

import pytest

from headrace_sdk.recordings import login_digest
from tests.processors.pipeline import example, example_notice, notice
from tests.support.engine import ok, unique

pytestmark = pytest.mark.slow

EXPECTED = {"status": "completed", "record_key": "acme-204417", "document_count": 1}


class Acme:
    def __init__(self, prover, portal):
        self.prover, self.engine, self.portal = prover, prover.engine, portal
        self.name, self.config = unique("acme"), example("acme-statements", portal)["config"]

    async def save(self, old="", new="", **sections):
        config = json.loads(json.dumps(self.config | sections).replace(old, new))
        await self.prover.save(self.name, "session-intake", **config)

    async def fixture_from_a_real_run(self):
        await self.engine.source("session-intake", self.config, self.name)
        mail = await self.engine.blob(example_notice("acme-statements", "statement", self.portal))
        run = await self.engine.start(self.name, {"message": mail})
        return await self.engine.act(await self.engine.ended(run), "fixture", name="one")

    async def keep(self, fixture, **changes):
        body = {key: fixture[key] for key in ("name", "input", "expected", "recording")} | changes
        ok(await self.engine.api.post(f"/v1/sources/{self.name}/fixtures", json=body))

    async def proves(self, fixture="one", **options):
        receipt = await self.prover.dry_run(self.name, fixture=fixture, **options)
        assert receipt["verdict"] == "MATCH", receipt["error"]
        return receipt["proof"]


@pytest.fixture
def acme(prover, portal):
    return Acme(prover, portal)


def test_only_what_a_recording_skips_is_in_the_digest():
    config = {"session": {"login": [{"get": "a"}]}, "browser": {"actions": [{"click": "a"}]}}
    for change, same in (
        ({"parse": {"fields": {}}, "fetch": {"follow": [{"select": "a"}], "headers": {}}}, True),
        ({"session": {"name": "shared", "login": [{"get": "a"}]}}, True),
        ({"browser": {"timeout": "1m", "actions": [{"click": "a"}]}}, True),
        ({"session": {"login": [{"get": "b"}]}}, False),
        ({"session": None}, False),
        ({"fetch": {"headers": {"X-Key": {"$secret": "KEY"}}}}, False),
        ({"browser": {"actions": [{"click": "b"}]}}, False),
    ):
        assert (login_digest(config | change) == login_digest(config)) == same, change


async def test_a_misspelt_login_is_not_proven_by_a_recording(acme, prover, cli):
    fixture = await acme.fixture_from_a_real_run()
    linkless = await acme.engine.blob(notice("Account: 204417", files=[("a.txt", b"text")]))
    await acme.keep(
        fixture, name="two", input={"message": linkless}, expected=EXPECTED, recording=None
    )
    await acme.save("/login", "/logn")

    assert "--fetch live" in (await cli("dry-run", acme.name)).stdout
    assert (await acme.proves(), await acme.proves("two")) == (False, False)
    refusal = ok(await prover.promote(acme.name, 2), 409)
    assert "only the login, headers and actions" in refusal["errors"][-1]["detail"]
    await cli("scope", "only", acme.name)
    ok(await acme.engine.api.get("/v1/release"), 409)

    await acme.save(store={"name": "{index}.pdf"})
    await acme.keep(fixture, expected={k: fixture["expected"][k] for k in EXPECTED})
    assert (await acme.proves("two"), await acme.proves()) == (True, True)


async def test_one_live_dry_run_proves_a_new_login_for_later_versions_too(acme, prover):
    await acme.fixture_from_a_real_run()
    headers = acme.config["fetch"] | {"headers": {"X-Client": "firm"}}
    await acme.save(fetch=headers)
    assert not await acme.proves()

    assert await acme.proves(fetch="live")

    assert await acme.proves()
    await acme.save(fetch=headers, dedupe={"key": ["account"]})
    assert await acme.proves()
    ok(await prover.promote(acme.name, 3))


async def test_upgrade_does_not_launder_a_login_that_was_forced_live(acme, prover, engine):
    await acme.fixture_from_a_real_run()
    stock = ok(await engine.api.get("/v1/templates/session-intake"))["document"]
    template = await engine.template(stock["steps"])
    await engine.source(
        template, json.loads(json.dumps(acme.config).replace("/login", "/logn")), acme.name
    )
    await engine.template([step | {"timeout": "9m"} for step in stock["steps"]], name=template)

    upgraded = ok(await engine.api.post(f"/v1/sources/{acme.name}/upgrade"))

    assert upgraded["result"] == "unchecked"
    assert "--fetch live" in upgraded["why"][-1]


async def test_a_recording_that_names_no_login_proves_the_one_that_it_came_with(acme, engine):
    """As the first release made them."""
    fixture = await acme.fixture_from_a_real_run()
    recording = ok(await engine.api.get(f"/v1/blobs/{fixture['recording']['$blob']}"))
    for response in recording["responses"]:
        del response["made_with"]
    acme.name = unique("elsewhere")
    await acme.save()
    await acme.keep(fixture, recording=await engine.blob(json.dumps(recording).encode()))
    await acme.save("PORTAL_PASSWORD", "PORTAL_PASWORD")

    assert not await acme.proves()
    assert await acme.proves(version=1)
    assert not await acme.proves()
    await acme.save(dedupe={"key": ["account"]})
    assert await acme.proves()
