"""Single moves in a window: open an address, find an element, receive a download."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import suppress
from pathlib import Path

from playwright.async_api import Error, Locator, Page

from headrace_sdk import Retry
from processors import filetypes
from processors.browser.window import Window
from processors.config.login import Browser
from processors.config.portal import Fetch
from processors.fetch import answers
from processors.fetch.answers import Answer
from processors.fetch.client import Client, check_size
from processors.fetch.login import Rejected
from processors.redaction import shown

_POLL_SECONDS = 0.1


class Missing(Exception):
    """What was waited for did not come."""


class Driver:
    def __init__(self, window: Window, client: Client, config: Browser, fetch: Fetch) -> None:
        self.window = window
        self._client = client
        self._config = config
        self._fetch = fetch

    async def inspect(self) -> None:
        """Raise what the config's rules make of the open pages."""
        if not self._config.rejected and not self._fetch.responses:
            return
        for page in self.window.pages:
            sight = await self.window.sight(page)
            if self._config.rejected and answers.shows(sight, self._config.rejected):
                raise Rejected("browser.rejected matched", sight)
            if ruling := answers.by_rules(sight, self._fetch):
                raise ruling

    async def _polls(self, seconds: float) -> AsyncIterator[None]:
        deadline = time.monotonic() + seconds
        yield
        while time.monotonic() < deadline:
            await self.inspect()
            await asyncio.sleep(_POLL_SECONDS)
            yield

    async def find(
        self, selector: str, frame: str | None, seconds: float, text: str | None = None
    ) -> Locator:
        """The visible matches of `selector`, in the newest page that has any."""
        async for _ in self._polls(seconds):
            for page in self.window.pages:
                scope = page.frame_locator(frame) if frame else page
                found = scope.locator(selector).filter(visible=True, has_text=text)
                try:
                    if await found.count():
                        return found
                except Error as error:
                    if "selector" in error.message or "strict mode" in error.message:
                        raise
        holding = f" holding {text!r}" if text else ""
        raise Missing(f"expected a visible element at {selector!r}{holding} within {seconds:g} s")

    async def fresh_page(self) -> Page:
        """A page that is the only one, and has nothing left over from earlier ones."""
        page = self.window.context.pages[0] if self.window.pages else None
        page = page or await self.window.context.new_page()
        await self.window.keep_only([page])
        self.forget()
        return page

    def forget(self) -> None:
        self.window.downloads.clear()
        self.window.embedded.clear()
        self.window.trouble = None

    async def open(self, page: Page, url: str, seconds: float) -> Answer | None:
        """Go to `url`. If that is a file and not a page, return it."""
        self._client.hosts.check_link(url)
        try:
            await page.goto(url, wait_until="domcontentloaded", timeout=seconds * 1000)
        except Error as error:
            if "Download is starting" in error.message or "ERR_ABORTED" in error.message:
                return await self.receive(seconds)
            cause = error.message.partition("\n")[0]
            failure = Retry(f"expected a page from {shown(url)}, got: {cause}", "network")
            raise self.window.trouble or failure from None
        await self.inspect()
        sight = await self.window.sight(page)
        # Login forms and bot checks come with 401 and 403, and the next action may get past them.
        if sight.status not in {401, 403} and (ruling := answers.by_status(sight)):
            raise ruling
        return None

    async def request(self, url: str) -> Answer:
        """Request `url` as the browser would, but outside it, so that the answer can be saved."""
        context, client = self.window.context, self._client
        agent = await self.window.pages[0].evaluate("navigator.userAgent")
        client.cookies.clear()
        for cookie in await context.cookies(url):
            client.cookies.set(cookie["name"], cookie["value"], cookie["domain"], cookie["path"])
        answer = await client.send("GET", url, headers={b"User-Agent": agent.encode()})
        await context.add_cookies(
            [
                {
                    "name": kept.name,
                    "value": kept.value or "",
                    # Python's cookie jar files a host without dots under "host.local".
                    "domain": kept.domain.removesuffix(".local")
                    if kept.domain.count(".") == 1
                    else kept.domain,
                    "path": kept.path,
                    "secure": kept.secure or kept.name.startswith(("__Secure-", "__Host-")),
                }
                for kept in client.cookies.jar
            ]
        )
        return answer

    async def show(self, page: Page, answer: Answer, seconds: float) -> None:
        """Load a page that has been requested already, without requesting it again."""
        await page.goto("about:blank")
        await page.route(
            "**/*",
            lambda route: route.fulfill(body=answer.text, content_type="text/html; charset=utf-8"),
            times=1,
        )
        await self.open(page, answer.url, seconds)

    async def download(self, element: Locator, seconds: float) -> Answer:
        """Click `element`, or open the file that it embeds."""
        before = self.window.pages
        self.forget()
        source = await element.evaluate(
            "e => e.matches('iframe, frame, embed, object') ? e.src || e.data : null",
            timeout=seconds * 1000,
        )
        if source:
            self.window.embedded.append(source)
        else:
            await element.click(timeout=seconds * 1000, no_wait_after=True)
        answer = await self.receive(seconds)
        await self.window.keep_only(before)
        return answer

    async def receive(self, seconds: float) -> Answer:
        async for _ in self._polls(seconds):
            if self.window.downloads:
                return await self._finish()
            if self.window.embedded:
                with suppress(Error):  # a navigation that turns into a download ends as an error
                    tab = await self.window.context.new_page()
                    await tab.goto(self.window.embedded.pop(0), timeout=seconds * 1000)
        raise Missing(f"expected a download within {seconds:g} s")

    async def _finish(self) -> Answer:
        download = self.window.downloads.pop(0)
        url = download.url if download.url.startswith("http") else download.page.url
        seconds = self._fetch.timeout.total_seconds()
        deadline = time.monotonic() + seconds
        ending = asyncio.ensure_future(download.failure())
        try:
            while not ending.done():
                await asyncio.wait([ending], timeout=_POLL_SECONDS)
                check_size(_largest(self.window.folder), url, self._fetch)
                if time.monotonic() > deadline:
                    message = f"{shown(url)} took longer than fetch.timeout, {seconds:g} s"
                    raise Retry(message, "timeout")
        finally:
            ending.cancel()
        if failure := ending.result():
            raise Retry(f"the download of {shown(url)} broke off: {failure}", "network")
        path, name = await download.path(), download.suggested_filename
        return answers.read_answer(path, url, 200, filetypes.UNKNOWN, name)


def _largest(folder: Path) -> int:
    largest = 0
    for path in folder.iterdir():
        with suppress(FileNotFoundError):  # Chromium renames a file when it is complete
            largest = max(largest, path.stat().st_size)
    return largest
