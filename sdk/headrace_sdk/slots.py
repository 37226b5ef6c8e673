"""Decides which of the deliveries in hand may start."""

import asyncio
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

WAIT_SECONDS = 60
"""How long a delivery waits for a slot before it is handed back. With the longest timeout, that
is within the 30 minutes after which RabbitMQ closes a channel."""


@dataclass(eq=False)
class Ticket:
    lane: str
    shares: Mapping[str, int]
    admitted: asyncio.Future[bool]
    """False if its lane was shut first."""

    @property
    def has_slot(self) -> bool:
        return self.admitted.done() and self.admitted.result()


class Slots:
    """At most `total` handlers at once, and at most `limits[lane]` of one processor or listener.

    A ticket's `shares` name the groups that it belongs to, such as its source, with the most slots
    that each may hold in the lane. A group also gets no more once it holds as many as are free, so
    that several which hang at once still leave some.
    """

    def __init__(self, total: int, limits: Mapping[str, int], on_jam: Callable[[], None]) -> None:
        self._total = total
        self._limits = limits
        self._on_jam = on_jam
        self._taken: Counter[str] = Counter()
        self._stuck: Counter[str] = Counter()
        self._held: dict[str, Counter[str]] = {lane: Counter() for lane in limits}
        self._waiting: dict[Ticket, None] = {}
        self._shut: set[str] = set()

    def request(self, lane: str, shares: Mapping[str, int] = {}) -> Ticket:
        """A place in line. Give it back with `release`, whether or not it got its slot."""
        ticket = Ticket(lane, shares, asyncio.get_running_loop().create_future())
        if lane in self._shut:
            ticket.admitted.set_result(False)
        elif not self._admit(ticket):
            self._waiting[ticket] = None
        return ticket

    def withdraw(self, ticket: Ticket) -> bool:
        """False if it was not waiting."""
        if ticket.admitted.done():
            return False
        del self._waiting[ticket]
        ticket.admitted.set_result(False)
        return True

    def release(self, ticket: Ticket, handler: asyncio.Future[Any] | None = None) -> None:
        """A `handler` that has timed out and will not stop keeps its slot until it does."""
        if not ticket.has_slot:
            self.withdraw(ticket)
        elif handler is None or handler.done():
            self._free(ticket)
        else:
            self._stuck[ticket.lane] += 1
            handler.add_done_callback(lambda _: self._unstick(ticket))
            self._on_jam()

    def jammed(self, lane: str) -> bool:
        """Whether every slot that the lane could use is held by a handler that timed out."""
        return self._stuck[lane] >= self._limits[lane] or self._stuck.total() >= self._total

    def shut(self, lane: str) -> None:
        self._shut.add(lane)
        for ticket in [ticket for ticket in self._waiting if ticket.lane == lane]:
            self.withdraw(ticket)

    def open(self, lane: str) -> None:
        self._shut.discard(lane)

    def _unstick(self, ticket: Ticket) -> None:
        self._stuck[ticket.lane] -= 1
        self._on_jam()
        self._free(ticket)

    def _free(self, ticket: Ticket) -> None:
        self._taken[ticket.lane] -= 1
        self._held[ticket.lane] -= Counter(ticket.shares.keys())
        for admitted in [waiting for waiting in self._waiting if self._admit(waiting)]:
            del self._waiting[admitted]

    def _admit(self, ticket: Ticket) -> bool:
        lane, held = ticket.lane, self._held[ticket.lane]
        free = min(self._limits[lane] - self._taken[lane], self._total - self._taken.total())
        if free <= 0 or any(held[name] >= min(most, free) for name, most in ticket.shares.items()):
            return False
        self._taken[lane] += 1
        held.update(ticket.shares.keys())
        ticket.admitted.set_result(True)
        return True
