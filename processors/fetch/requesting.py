"""Getting a link's answer without asking twice for what works only once."""

from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from urllib.parse import urlsplit

import regex

from headrace_sdk import Fail, Halt, Retry
from processors import redaction
from processors.config.portal import Fetch
from processors.fetch import answers, excuses
from processors.fetch.answers import Answer
from processors.fetch.client import Client, Route
from processors.fetch.saved import Saved

MAX_KEPT = 10
PATIENT_ATTEMPTS = 3
"""For how many attempts a redirect's target is waited for, before the link is asked again."""

Get = Callable[[str], Awaitable[Answer]]
Lists = Callable[[Answer], bool]

_NAMES_NOTHING = regex.compile(
    r"(?i)[?&;](\w*sess\w*|sid|lang\w*|locale|v|version)=[^&/?]*|/v\d[\d.]*(?=/)"
)


def names_one_document(url: str) -> bool:
    """An address like `/download.pdf` gives whatever the page before it has chosen."""
    parts = urlsplit(url)
    rest = _NAMES_NOTHING.sub("", f"{parts.path}?{parts.query}")
    return bool(regex.search(r"\d", rest) or redaction.tokens(rest))


def onward_identity(link: str, url: str) -> str:
    """What an address that was reached from a notification's `link` is saved under."""
    return url if names_one_document(url) else f"{link} {url}"


async def answer_once(
    saved: Saved,
    config: Fetch,
    get: Get,
    url: str,
    identity: str,
    *,
    client: Client | None = None,
    lists: Lists | None = None,
    referrer: str | None = None,
) -> Answer:
    """The saved answer to a link, or else a new one, which is saved before anything else happens.

    `lists` tells whether a page is an index. A browser gives none. Given the `client` that `get`
    uses, other pages' redirects are followed, and no address on the way is requested twice.
    """
    link = _Link(saved, config, url, identity, lists)
    async with AsyncExitStack() as locks:
        await locks.enter_async_context(saved.lock(identity))
        if answer := await link.saved_answer():
            return answer
        if not saved.may_ask and (earlier := await link.earlier([])):
            return earlier
        await saved.before_asking(url)
        return await _Request(link, get, client, referrer, locks).answer()


async def saved_answer(saved: Saved, config: Fetch, url: str, identity: str) -> Answer | None:
    return await _Link(saved, config, url, identity, None).saved_answer()


async def keep_answer(saved: Saved, config: Fetch, url: str, identity: str, answer: Answer) -> None:
    await _Link(saved, config, url, identity, None).keep(answer, [])


class _Link:
    """What is saved of one link.

    A document is saved under the link's identity. Any other answer that may have spent it is saved
    under the whole link, so that a re-sent notice with a fresh token gets its turn.
    """

    def __init__(
        self, saved: Saved, config: Fetch, url: str, identity: str, lists: Lists | None
    ) -> None:
        self.saved = saved
        self.config = config
        self.url = url
        self.identity = identity
        self.lists = lists
        self.whole = identity if identity.endswith(f" {url}") else url
        self.kept: list[Answer] = []
        self.is_replay = saved.step.run_id != saved.step.lineage.root_run_id

    def is_document(self, answer: Answer) -> bool:
        return answers.is_document(answer, self.config) and not answers.ruling(answer, self.config)

    def is_index(self, answer: Answer) -> bool:
        return bool(self.lists and self._is_open_page(answer) and self.lists(answer))

    def leads_on(self, answer: Answer) -> bool:
        browsed = self.lists is None or "browser" in self.saved.step.config
        for_browser = browsed and self._is_open_page(answer) and excuses.suits_browser(answer)
        return for_browser or self.is_index(answer)

    def _is_open_page(self, answer: Answer) -> bool:
        return answers.kind(answer) != "login_form" and not answers.ruling(answer, self.config)

    def halts(self, answer: Answer) -> bool:
        return isinstance(answers.ruling(answer, self.config), Halt)

    def best(self, candidates: list[Answer]) -> Answer | None:
        tests = (self.is_document, self.leads_on)
        return next((answer for test in tests for answer in candidates if test(answer)), None)

    async def saved_answer(self) -> Answer | None:
        """One that settles the link. Under today's config, since that may have been mended."""
        self.kept = await self.saved.get(f"document {self.identity}") or []
        if not any(map(self.is_document, self.kept)):
            self.kept += await self.saved.get(f"answer {self.whole}") or []
        best = self.best(self.kept) or next(filter(self.halts, self.kept), None)
        if best and self.is_replay and answers.kind(best) == "page" and not best.spent:
            # A browser can try any page with a link on it, even a notice of an outage.
            return (
                best if self.is_document(best) or self.is_index(best) or self.halts(best) else None
            )
        return best

    async def earlier(self, hops: list[str]) -> Answer | None:
        """What the link gave before it was spent."""
        addresses = [self.whole, *filter(names_one_document, hops)]
        found: list[Answer] = []
        for key in (f"document {self.identity}", *(f"answer {one}" for one in addresses)):
            found += await self.saved.earlier(key)
        return self.best(found) or (found[-1] if found else None)

    async def keep(self, answer: Answer, hops: list[str]) -> None:
        single_use = self.config.single_use
        # Another link may lead to one of these.
        aliases = {*filter(names_one_document, hops)} - {self.whole}
        if self.is_document(answer):
            await self.saved.put(f"document {self.identity}", answer)
            aliases |= {self.whole} if self.identity != self.whole and not hops else set()
        elif single_use and answer.ok and answer.size and answers.kind(answer) != "login_form":
            key = f"answer {self.whole}"
            # A refetch that gets nothing better leaves what was there.
            refetched = self.saved.step.replay_options.refetch and not self.leads_on(answer)
            if refetched and await self.saved.earlier(key):
                return
            self.kept = [answer, *self.kept[1 - MAX_KEPT :]]
            await self.saved.put(key, *self.kept)
            aliases = aliases if self.leads_on(answer) else set()
        else:
            return
        for alias in aliases:
            await self.saved.put(f"answer {alias}", answer)


class _Request:
    """One go at a link that nothing saved has settled."""

    def __init__(
        self,
        link: _Link,
        get: Get,
        client: Client | None,
        referrer: str | None,
        locks: AsyncExitStack,
    ) -> None:
        self._link = link
        self._get = get
        self._client = client
        self._referrer = referrer
        self._locks = locks
        self._locked = {link.identity}
        self._hops: list[str] = []
        self._redirect_key = f"redirect {link.whole}"
        self._targets: list[str] = []
        """Where the link has redirected to before, the latest first."""

    async def answer(self) -> Answer:
        link = self._link
        if link.config.single_use:
            self._targets = [a.url for a in await link.saved.get(self._redirect_key) or []]
            self._targets += [url for a in link.kept if (url := answers.onward(a)) and url != a.url]
        before: Answer | Exception | None = None
        for target in list(self._targets):
            before, settled = await self._resume(target)
            if settled:
                break
        else:
            answer = await self._ask(link.url)
            if not self._found_spent(answer):
                await link.keep(answer, self._hops)
                return answer
            earlier = await link.earlier(self._hops)
            if not before or (earlier and link.best([earlier])):
                return await self._stand_in(earlier, answer)
        if isinstance(before, Exception):
            raise before
        assert before
        return before

    async def _resume(self, target: str) -> tuple[Answer | Exception, bool]:
        """A link that has redirected may be spent, so the next try starts where it led.

        It may also have led to a notice of an outage, and then it must be asked again. The second
        value is false for that.
        """
        link = self._link
        patient = not link.is_replay and link.saved.step.attempt <= PATIENT_ATTEMPTS
        try:
            answer = await self._ask(target)
        except Retry as error:
            if error.type not in {"network", "timeout", "session_expired"}:
                raise
            return error, patient and error.type != "session_expired"
        except Fail as error:
            return error, names_one_document(target)
        useful = bool(link.best([answer])) or link.halts(answer)
        await link.keep(answer, [target, *self._hops])
        outage = answer.status >= 500 and not names_one_document(target)
        return answer, useful or (patient and excuses.is_pending(answer) and not outage)

    async def _ask(self, url: str) -> Answer:
        route = Route(url, self._ends_at, self._referrer, self._known)
        if self._client:
            self._client.route = route
        try:
            answer = await self._get(url)
        except (Fail, Retry):
            if route.under_way:  # and not in a login
                await self._note_redirect(route.hops)
            raise
        finally:
            self._hops = route.hops
            if self._client:
                self._client.route = None
        if not (self._link.best([answer]) or self._link.halts(answer) or excuses.is_spent(answer)):
            await self._note_redirect(route.hops)
        return answer

    def _ends_at(self, answer: Answer) -> bool:
        link = self._link
        ruled = answers.ruling(answer, link.config)
        return bool(ruled or link.best([answer])) or answers.kind(answer) == "login_form"

    async def _known(self, url: str) -> Answer | None:
        link = self._link
        if not names_one_document(url):
            return None
        if url not in self._locked:
            self._locked.add(url)
            await self._locks.enter_async_context(link.saved.lock(url))
        hop = _Link(link.saved, link.config, url, url, link.lists)
        return await hop.saved_answer()

    async def _note_redirect(self, hops: list[str]) -> None:
        if not hops or not self._link.config.single_use or hops[-1] in self._targets:
            return
        # In a session, a bare address may by then stand for another run's document.
        if not names_one_document(hops[-1]) and self._client and self._client.cookies:
            return
        self._targets = [hops[-1], *self._targets[: MAX_KEPT - 1]]
        redirects = [
            Answer(url=url, status=302, name="", type="text/html", size=0) for url in self._targets
        ]
        await self._link.saved.put(self._redirect_key, *redirects)

    def _found_spent(self, answer: Answer) -> bool:
        link = self._link
        if not link.config.single_use or link.is_document(answer):
            return False
        ruled = answers.by_rules(answer, link.config)
        if isinstance(ruled, Halt):
            return ruled.reason == "payment_required"
        if answers.kind(answer) == "login_form" and "browser" in link.saved.step.config:
            return False
        return (
            not link.is_index(answer) and not isinstance(ruled, Retry) and excuses.is_spent(answer)
        )

    async def _stand_in(self, earlier: Answer | None, spent: Answer) -> Answer:
        link = self._link
        if earlier is None or (link.halts(spent) and not link.best([earlier])):
            await link.keep(spent, [])
            return spent
        earlier.spent = True
        if link.best([earlier]):
            await link.keep(earlier, [])
        return earlier
