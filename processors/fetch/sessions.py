"""session.fetch"""

import asyncio
import time
from http.cookiejar import Cookie
from typing import Any

from pydantic import BaseModel

from headrace_sdk import Retry, Step
from processors import outputs, patterns, values
from processors.config.login import Session
from processors.config.portal import Fetch
from processors.config.values import Totp, section
from processors.fetch import answers
from processors.fetch.accounts import Account
from processors.fetch.answers import Answer
from processors.fetch.client import Client, open_client
from processors.fetch.hosts import Hosts, entry_for
from processors.fetch.links import walk
from processors.fetch.login import AUTHORIZATION, Rejected, log_in
from processors.outputs import Fetched, Parsed


async def fetch_in_session(step: Step) -> Fetched:
    if not outputs.needed(step, "parse", Parsed).links:
        return Fetched()
    config = section(step.config, "fetch", Fetch)
    session = section(step.config, "session", Session)
    urls = [move.post.url if move.post else move.get for move in session.login]
    hosts = Hosts([*config.allowed_hosts, *(entry_for(url) for url in urls if url)])
    async with open_client(config, hosts) as client:
        visitor = _Visitor(step, client, session)
        try:
            return await walk(step, config, client, visitor.get)
        finally:
            await visitor.leave()


class _State(BaseModel):
    logged_in_at: float
    cookies: list[dict[str, Any]]
    authorization: str | None


class _Visitor:
    """Logs in only when a request needs it, since saved and recorded answers need no session."""

    def __init__(self, step: Step, client: Client, config: Session) -> None:
        self._step = step
        self._client = client
        self._config = config
        self._account: Account | None = None
        self._state: _State | None = None

    async def get(self, url: str) -> Answer:
        self._client.hosts.check_link(url)
        if self._state is None:
            await self._renew()
        answer = await self._request(url)
        if self._expired(answer):
            await self._renew()
            answer = await self._request(url)
        if self._expired(answer):
            came = answers.describe(answer)
            raise Retry(f"expected a document in a renewed session, got {came}", "session_expired")
        return answer

    async def leave(self) -> None:
        """Pass on the cookies that the portal has replaced since the login."""
        if not self._account or not self._state:
            return
        latest = self._snapshot(self._state.logged_in_at)
        if latest != self._state:
            async with self._account.turn():
                if await self._load(self._account) == self._state:
                    await self._account.save(latest.model_dump_json().encode())

    async def _request(self, url: str) -> Answer:
        answer = await self._client.get(url, self._is_login_address)
        values.conceal_cookies(self._step, self._client.private())
        return answer

    def _is_login_address(self, url: str) -> bool:
        """Lets a redirect to a sign-on host count as an expiry, without contacting that host."""
        signs = self._config.expired
        if signs is None or signs.url is None or signs.body or signs.status:
            return False
        return bool(patterns.search(signs.url, url))

    def _expired(self, answer: Answer) -> bool:
        if answer.status == 401:
            return True
        signs = self._config.expired
        return answers.shows(answer, signs) if signs else answers.kind(answer) == "login_form"

    async def _renew(self) -> None:
        """Take the shared session, unless it is the one that has just expired here."""
        step, raw = self._step, self._step.config["session"]
        login = {key: raw.get(key) for key in ("login", "logged_in", "rejected")}
        name = self._config.name or step.source.name
        account = self._account = self._account or await Account.open(step, name, login)
        stale, self._state = self._state, None
        async with account.turn():
            state = await self._load(account)
            if state is None or state == stale:
                state = await self._log_in(account, state)
        self._restore(state)

    async def _load(self, account: Account) -> _State | None:
        saved = await account.load()
        return _State.model_validate_json(saved) if saved else None

    async def _log_in(self, account: Account, last: _State | None) -> _State:
        if last and self._uses_code():
            # Portals refuse a one-time code that has been used, and that would look like a lockout.
            await asyncio.sleep(values.next_code_at(last.logged_in_at) - time.time())
        self._client.cookies.clear()
        if any(move.post and move.post.token for move in self._config.login):
            self._client.headers.pop(AUTHORIZATION, None)
        try:
            await log_in(self._step, self._client, self._config)
        except Rejected as rejected:
            raise await account.reject(rejected.rule, answers.describe(rejected.answer)) from None
        finally:
            values.conceal_cookies(self._step, self._client.private())
        state = self._snapshot(time.time())
        await account.save(state.model_dump_json().encode())
        return state

    def _uses_code(self) -> bool:
        sent = [move.post.body for move in self._config.login if move.post]
        sent += [move.submit.fields for move in self._config.login if move.submit]
        return any(isinstance(value, Totp) for fields in sent for value in fields.values())

    def _snapshot(self, logged_in_at: float) -> _State:
        cookies = [
            {key.lstrip("_"): value for key, value in vars(cookie).items()}
            for cookie in self._client.cookies.jar
        ]
        by_token = any(move.post and move.post.token for move in self._config.login)
        header = self._client.headers[AUTHORIZATION].decode() if by_token else None
        return _State(logged_in_at=logged_in_at, cookies=cookies, authorization=header)

    def _restore(self, state: _State) -> None:
        self._state = state
        self._client.cookies.clear()
        for cookie in state.cookies:
            self._client.cookies.jar.set_cookie(Cookie(**cookie))
        if state.authorization:
            self._client.headers[AUTHORIZATION] = state.authorization.encode()
