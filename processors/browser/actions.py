"""One pass through a source's browser actions."""

from contextlib import suppress

from playwright.async_api import Error, Locator

from headrace_sdk import Fail, Halt, Retry, Step
from processors import placeholders, redaction, values
from processors.browser.driver import Driver, Missing
from processors.browser.passes import Pass
from processors.config.login import Action, Browser
from processors.config.portal import Fetch
from processors.fetch import answers
from processors.fetch.answers import MAX_FOLLOWED, Answer
from processors.fetch.links import Get, answer_once, document
from processors.fetch.login import Rejected
from processors.fetch.recording import private_values, scrubbed
from processors.fetch.saved import Saved
from processors.redaction import excerpt, shown

OPTIONAL_SECONDS = 3.0


class Performance:
    def __init__(
        self, step: Step, driver: Driver, config: Browser, fetch: Fetch, one: Pass
    ) -> None:
        self._step = step
        self._driver = driver
        self._config = config
        self._fetch = fetch
        self._pass = one
        self._saved = Saved(step, fetch.single_use)
        self._documents: list[Answer] = []
        self._on_page = True
        """False after a `goto` that gave a file: the actions meant for its page are passed over."""

    async def run(self) -> list[Answer]:
        place = "browser.actions"
        try:
            for index, action in enumerate(self._config.actions):
                place = f"browser.actions[{index}] ({action.verb})"
                await self._perform(action, place)
            if not self._documents and not any(a.download for a in self._config.actions):
                seconds = self._config.timeout.total_seconds()
                await self._take("by itself", lambda _: self._driver.receive(seconds))
        except (Missing, Error, Fail, Retry) as error:
            raise await self._explained(error, place) from None
        except Rejected:  # its page is about to be quoted
            values.conceal_cookies(self._step, await self._driver.window.cookies())
            raise
        return self._documents

    async def _perform(self, action: Action, place: str) -> None:
        if not self._on_page and not action.goto:
            return
        if action.side_effect and not self._step.may(f"{action.verb} {action.target}"):
            return
        seconds = (action.timeout or self._config.timeout).total_seconds()
        if action.goto:
            await self._goto(action.goto, place, seconds)
        elif action.press and action.value is None:
            await self._driver.window.pages[0].keyboard.press(action.press)
        else:
            await self._on_element(action, place, seconds)
        await self._driver.inspect()

    async def _on_element(self, action: Action, place: str, seconds: float) -> None:
        fields = self._pass.fields
        selector = placeholders.fill(action.target, fields, place, placeholders.in_selector)
        patience = OPTIONAL_SECONDS if action.optional and not action.timeout else seconds

        def value() -> str:
            return values.resolve(self._step, action.value or "", place, fields)

        try:
            text = value() if action.expect else None
            found = await self._driver.find(selector, action.frame, patience, text or None)
        except Missing:
            if action.optional:
                return
            raise
        if action.wait or action.expect:
            return
        count = await found.count()
        if count > (MAX_FOLLOWED if action.many else 1):
            expected = f"at most {MAX_FOLLOWED} elements" if action.many else "one element"
            raise Fail(f"expected {expected} at {selector!r}, got {count}", "unexpected_response")
        timeout = seconds * 1000
        match action.verb:
            case "fill":
                await found.fill(value(), timeout=timeout)
            case "select":
                await found.select_option(value(), timeout=timeout)
            case "press":
                await found.press(value(), timeout=timeout)
            case "check":
                await found.check(timeout=timeout)
            case "click":
                await found.click(timeout=timeout)
            case "download":
                for index in range(count):
                    await self._download(found.nth(index), f"{selector} {index}", seconds)

    async def _goto(self, template: str, place: str, seconds: float) -> None:
        driver, link = self._driver, self._pass.link if template == "{link}" else None
        url = link or placeholders.fill(template, self._pass.fields, place, placeholders.in_url)
        page = await driver.fresh_page()
        if link and self._fetch.single_use:
            identity = self._pass.identity
            answer = await answer_once(self._saved, self._fetch, driver.request, link, identity)
            self._on_page = answer.is_page and (answer.ok or answer.status in {401, 403})
            if self._on_page:
                await driver.show(page, answer, seconds)
            else:
                self._keep(answer)
            return
        key = f"document {self._pass.identity if link else f'{self._pass.identity} {url}'}"
        saved = await self._saved.get(key)
        file = saved[0] if saved else await driver.open(page, url, seconds)
        self._on_page = file is None
        if file:
            await self._saved.upload(file)
            self._keep(file)
            await self._saved.put(key, file)

    async def _download(self, element: Locator, position: str, seconds: float) -> None:
        # Its words tell a download from the others if the list has changed since the last attempt.
        label = await element.evaluate("e => e.closest('tr, li')?.innerText ?? e.innerText ?? ''")
        await self._take(f"{position} {label}", lambda _: self._driver.download(element, seconds))

    async def _take(self, which: str, get: Get) -> None:
        identity = f"{self._pass.identity} {which}"
        where = self._driver.window.pages[0].url.partition("?")[0]
        url = f"{where}?{identity}"  # an address that errors can show, and unique to the download
        self._keep(await answer_once(self._saved, self._fetch, get, url, identity))

    def _keep(self, answer: Answer) -> None:
        document(answer, self._fetch)
        self._documents.append(answer)

    async def _explained(self, error: Exception, place: str) -> Exception:
        window = self._driver.window
        seen = kept = ""
        cause: Exception | None = error
        if isinstance(error, Missing | Error):
            cause = window.trouble
        with suppress(Error, IndexError):  # the browser may be what broke
            values.conceal_cookies(self._step, await window.cookies())
            sight = await window.sight(window.pages[0])
            seen = f"; the page was {shown(sight.url)}: {excerpt(sight.readable)!r}"
            cause = cause or answers.by_status(sight)
            kept = await self._keep_evidence()
        if isinstance(cause, Halt):
            return cause
        # The rest of Playwright's message is a call log, which repeats what was typed.
        words = str(error).partition("\n")[0]
        if cause and cause is not error:
            words += f"; before that: {cause}"
        message = redaction.without_tokens(f"{place}: {words}") + seen + kept
        if isinstance(cause, Retry):
            return Retry(message, cause.type, cause.after)
        if isinstance(error, Error) and not seen:
            return Retry(message, "browser_crashed")
        return Fail(message, cause.type if isinstance(cause, Fail) else "unexpected_response")

    async def _keep_evidence(self) -> str:
        step, window = self._step, self._driver.window
        page = window.pages[0]
        stem = f"failures/{step.run_id}/{step.step}-{step.attempt}"
        inputs = [frame.locator("input") for frame in page.frames]  # they may hold secrets
        picture = await page.screenshot(mask=inputs, mask_color="#ccc", timeout=10_000)
        private = private_values(step, await window.cookies()) | {*redaction.tokens(page.url)}
        html = scrubbed(await page.content(), private)
        png = await step.blobs.put_at(f"{stem}.png", picture)
        text = await step.blobs.put_at(f"{stem}.html", html.encode())
        return f"; see {png['$blob']} and {text['$blob']}"
