"""Going through a session's login steps."""

import json
from contextlib import suppress

from headrace_sdk import Fail, Step
from processors import values, web
from processors.config.login import LoginStep, Session
from processors.fetch import answers
from processors.fetch.answers import Answer
from processors.fetch.client import Client
from processors.fetch.forms import fill_form

AUTHORIZATION = b"Authorization"


class Rejected(Exception):
    def __init__(self, rule: str, answer: Answer) -> None:
        self.rule = rule
        self.answer = answer


async def log_in(step: Step, client: Client, config: Session) -> None:
    """Leaves the session in `client`.

    Once credentials have gone out, anything short of success or an outage is a rejection: trying
    again on a guess is how accounts get locked.
    """
    answer: Answer | None = None
    sent = False
    for index, move in enumerate(config.login):
        place = f"session.login[{index}]"
        try:
            answer = await _make(step, client, move, answer, place)
        except Fail as error:
            if sent and answer and error.type == "unexpected_response":
                raise Rejected(f"expected the form of {place}", answer) from None
            raise
        sent = sent or not move.get
        if sent and config.rejected and answers.shows(answer, config.rejected):
            raise Rejected("session.rejected matched", answer)
        if not answer.ok:
            message = f"{place}: expected HTTP 200, got {answers.describe(answer)}"
            failure = web.status_error(answer.status, message, answer.retry_after)
            if failure.retryable or (not sent and answers.kind(answer) != "login_form"):
                raise failure
            if sent:
                raise Rejected(f"expected HTTP 200 from {place}", answer)
        if move.post and move.post.token:
            client.headers[AUTHORIZATION] = b"Bearer " + _token(step, answer, move.post.token)
    assert answer, "a login has at least one step"
    _confirm(client, config, answer)


async def _make(
    step: Step, client: Client, move: LoginStep, page: Answer | None, place: str
) -> Answer:
    if move.get:
        return await client.get(move.get)
    if move.post:
        body = {name: values.resolve(step, value, place) for name, value in move.post.body.items()}
        return await client.send("POST", move.post.url, json=body)
    assert move.submit
    if page is None:
        raise Fail(f"{place}: submit needs a get before it, to load the form", "config_invalid")
    given = {name: values.resolve(step, value, place) for name, value in move.submit.fields.items()}
    form = fill_form(page, move.submit.form, given, place)
    # Django, for one, refuses a form over HTTPS that does not say where it came from.
    headers = {b"Referer": page.url.partition("?")[0].encode()}
    if form.method == "GET":
        return await client.send("GET", form.url, headers=headers, params=form.values)
    return await client.send("POST", form.url, headers=headers, data=form.values)


def _token(step: Step, answer: Answer, path: str) -> bytes:
    with suppress(ValueError):
        if isinstance(token := values.at_path(json.loads(answer.text), path), str) and token:
            return step.conceal(token).encode()
    # The answer may hold the token under another name, so it is not quoted.
    raise Rejected(f"expected a token at {path}", answer.without_text())


def _confirm(client: Client, config: Session, answer: Answer) -> None:
    signs = config.logged_in
    if signs is None:
        if answers.kind(answer) == "login_form":
            raise Rejected("expected to leave the login form", answer)
        return
    cookies = {cookie.name for cookie in client.cookies.jar if cookie.value}
    if (signs.cookie and signs.cookie not in cookies) or not answers.shows(answer, signs):
        expected = signs.model_dump_json(exclude_none=True)
        came = answer if answer.is_page else answer.without_text()
        raise Rejected(f"expected session.logged_in, {expected}", came)
