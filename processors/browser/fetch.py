"""browser.fetch"""

from headrace_sdk import Fail, Step
from processors import outputs
from processors.browser.passes import Pass, passes
from processors.browser.program import what_is_missing
from processors.config.login import Browser
from processors.config.notice import Parse
from processors.config.portal import Fetch
from processors.config.values import section
from processors.fetch.accounts import Account
from processors.fetch.answers import Answer
from processors.fetch.client import open_client
from processors.fetch.hosts import Hosts
from processors.fetch.links import document
from processors.fetch.login import Rejected
from processors.fetch.recording import Player, Recorder
from processors.fetch.saved import Saved
from processors.outputs import Fetched, Parsed
from processors.redaction import excerpt, shown

_NOTHING = Answer(url="", status=204, name="", type="", size=0)
"""Recorded for a pass that found nothing to download."""


async def fetch_in_browser(step: Step) -> Fetched:
    config = section(step.config, "browser", Browser)
    fetch = section(step.config, "fetch", Fetch)
    parsed = outputs.needed(step, "parse", Parsed)
    todo = passes(config, section(step.config, "parse", Parse), parsed)
    mode = step.dry_run_options.fetch
    if mode == "none":
        for one in todo:
            step.may(f"fetch {_about(one)}")
        return Fetched(skipped=bool(todo))
    recorder, player = Recorder(step, fetch), Player(step)
    documents = []
    for one in todo:
        if mode == "recorded":
            found = await player.answers(one.asked, _about(one))
        else:
            found = await _live(step, config, fetch, one)
            recorder.add(one.asked, *found or [_NOTHING])
        documents += [document(answer, fetch) for answer in found if answer.blob]
    return Fetched(documents=documents, recording=await recorder.save(()))


def _about(one: Pass) -> str:
    return f"{shown(one.link) if one.link else 'this notice'} with the browser"


async def _live(step: Step, config: Browser, fetch: Fetch, one: Pass) -> list[Answer]:
    saved = Saved(step, fetch.single_use)
    key = f"pass {one.identity} {[action.model_dump_json() for action in config.actions]}"
    async with saved.lock(key):
        if done := await saved.get(key):
            return done
        found = await _guarded(step, config, fetch, one)
        # A dry run has skipped the side effects, so a real run must still go through the actions.
        if found and not step.dry_run:
            await saved.put(key, *found)
        return found


async def _guarded(step: Step, config: Browser, fetch: Fetch, one: Pass) -> list[Answer]:
    if not config.rejected:
        return await _browse(step, config, fetch, one)
    account = await Account.open(step, step.source.name, step.config["browser"])
    async with account.turn():
        await account.load()
        try:
            return await _browse(step, config, fetch, one)
        except Rejected as rejected:
            raise await account.reject(rejected.rule, repr(excerpt(rejected.answer.text))) from None


async def _browse(step: Step, config: Browser, fetch: Fetch, one: Pass) -> list[Answer]:
    if missing := what_is_missing():
        raise Fail(missing, "browser_missing")
    from processors.browser.actions import Performance
    from processors.browser.driver import Driver
    from processors.browser.window import open_window

    hosts = Hosts(config.allowed_hosts or fetch.allowed_hosts, "browser.allowed_hosts")
    async with open_window(hosts) as window, open_client(fetch, hosts) as client:
        driver = Driver(window, client, config, fetch)
        return await Performance(step, driver, config, fetch, one).run()
