"""Every stock processor: `headrace worker processors.worker:worker`."""

from typing import Any

from headrace_sdk import Worker
from headrace_sdk.worker import Hosts
from processors.browser.fetch import fetch_in_browser
from processors.dedupe import dedupe
from processors.documents import store
from processors.fetch.links import fetch_links
from processors.fetch.secret_changes import watch_secrets
from processors.fetch.sessions import fetch_in_session
from processors.fetch.slots import hosts_of_browser, hosts_of_links
from processors.large_outputs import Handler, of_any_size
from processors.packages import package
from processors.parse import parse
from processors.records import lookup
from processors.review import request_review

# The caps of the steps that wait on other systems add up to less, which leaves room for the rest.
worker = Worker(concurrency=128)
worker.background.append(watch_secrets)


def _add(name: str, handler: Handler, **limits: Any) -> None:
    worker.processor(name, dry_run=True, **limits)(of_any_size(handler))


def _add_fetcher(name: str, handler: Handler, hosts: Hosts, **limits: int) -> None:
    _add(name, handler, hosts=hosts, stop_on_cancel=True, **limits)


# A source's mail is parsed one at a time, so its second slot only reads the next one ahead.
_add("email.parse", parse, concurrency=6, per_source=2)
_add("record.lookup", lookup, concurrency=24, per_source=8, stop_on_cancel=True)
_add("notification.dedupe", dedupe, concurrency=16)
_add_fetcher("link.fetch", fetch_links, hosts_of_links, concurrency=48, per_source=8)
_add_fetcher("session.fetch", fetch_in_session, hosts_of_links, concurrency=24, per_source=8)
_add_fetcher("browser.fetch", fetch_in_browser, hosts_of_browser, concurrency=5, per_source=2)
_add("review.request", request_review, concurrency=16)
_add("document.store", store, concurrency=16)
_add("document.package", package, concurrency=4)
