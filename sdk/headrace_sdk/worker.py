"""A set of sub-processors and listeners, declared with decorators."""

import inspect
import re
from collections.abc import Callable, Coroutine, Iterable
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar, overload

from pydantic import BaseModel

from headrace_sdk.messages import Dispatch, Event
from headrace_sdk.step import Step

MAX_CONCURRENCY = 2000  # a quorum queue lends one consumer no more

Hosts = Callable[[Dispatch], Iterable[str]]
Config = TypeVar("Config", bound=BaseModel)
Config_co = TypeVar("Config_co", bound=BaseModel, covariant=True)
Returned = TypeVar("Returned")
Handler = TypeVar("Handler", bound=Callable[[Step], object])
EventHandler = TypeVar("EventHandler", bound=Callable[[Event], object])


class ConfiguredDecorator(Protocol[Config_co]):
    def __call__(
        self, handler: Callable[[Step, Config_co], Returned], /
    ) -> Callable[[Step, Any], Returned]: ...


@dataclass(frozen=True)
class Processor:
    name: str
    handler: Callable[..., object]
    dry_run: bool
    config: type[BaseModel] | None
    section: str | None
    output: type[BaseModel] | None
    concurrency: int | None
    per_source: int | None = None
    hosts: Hosts | None = None
    stop_on_cancel: bool = False


@dataclass(frozen=True)
class Listener:
    name: str
    handler: Callable[[Event], object]
    patterns: tuple[str, ...]


class Worker:
    """Runs at most `concurrency` steps at once, over all its processors."""

    def __init__(self, *, concurrency: int = 16) -> None:
        _check_concurrency(concurrency)
        self.concurrency = concurrency
        self.processors: dict[str, Processor] = {}
        self.listeners: dict[str, Listener] = {}
        self.background: list[Callable[[], Coroutine[Any, Any, None]]] = []
        """These run from the worker's start until it stops. Each handles its own errors."""

    @overload
    def processor(
        self,
        name: str,
        *,
        dry_run: bool = False,
        output: type[BaseModel] | None = None,
        concurrency: int | None = None,
        per_source: int | None = None,
        hosts: Hosts | None = None,
        stop_on_cancel: bool = False,
    ) -> Callable[[Handler], Handler]: ...

    @overload
    def processor(
        self,
        name: str,
        *,
        config: type[Config],
        section: str | None = None,
        dry_run: bool = False,
        output: type[BaseModel] | None = None,
        concurrency: int | None = None,
        per_source: int | None = None,
        hosts: Hosts | None = None,
        stop_on_cancel: bool = False,
    ) -> ConfiguredDecorator[Config]: ...

    def processor(
        self,
        name: str,
        *,
        config: type[BaseModel] | None = None,
        section: str | None = None,
        dry_run: bool = False,
        output: type[BaseModel] | None = None,
        concurrency: int | None = None,
        per_source: int | None = None,
        hosts: Hosts | None = None,
        stop_on_cancel: bool = False,
    ) -> Any:
        """Registers `handler(step)`, sync or async, as the sub-processor `name`.

        With `config`, the handler is `handler(step, config)`, and gets the source's config (or
        just its `section`) as that model. `output` is a model that the result must fit.
        `dry_run=True` promises that the handler guards its own writes with `step.may`.
        `concurrency` caps this processor below the worker's bound.
        `per_source` caps one source's steps, so that a slow source leaves slots for the others.
        `hosts` names the servers that a dispatch will call, and each gets twice that many.
        `stop_on_cancel=True` cancels the handler when its run ends without it.
        """
        _check_name("processor", name)
        if concurrency is not None:
            _check_concurrency(concurrency)
        if per_source is not None and per_source < 1:
            raise ValueError(f"processor {name}: per_source must be 1 or more, not {per_source}")
        if hosts is not None and per_source is None:
            raise ValueError(f"processor {name}: hosts= needs per_source=")
        if section is not None and config is None:
            raise ValueError(f"processor {name}: section= needs config=, the section's model")

        def register(handler: Callable[..., object]) -> Callable[..., object]:
            _check_parameters(name, handler, ("step", "config") if config else ("step",))
            processor = Processor(
                *(name, handler, dry_run, config, section, output),
                *(concurrency, per_source, hosts, stop_on_cancel),
            )
            _add(self.processors, name, processor)
            return handler

        return register

    def listener(self, name: str, *patterns: str) -> Callable[[EventHandler], EventHandler]:
        """Registers `handler(event)` for events that match a pattern, such as `run.finished.*`.

        Workers that share the listener's `name` share its queue, and so its events.
        """
        _check_name("listener", name)
        if not patterns:
            raise ValueError(f"listener {name} needs a pattern, such as 'run.finished.*'")

        def register(handler: EventHandler) -> EventHandler:
            _check_parameters(name, handler, ("event",))
            _add(self.listeners, name, Listener(name, handler, patterns))
            return handler

        return register

    def include(self, *others: "Worker") -> None:
        """Takes on the processors and listeners that other modules' workers have so far."""
        for other in others:
            for name, processor in other.processors.items():
                _add(self.processors, name, processor)
            for name, listener in other.listeners.items():
                _add(self.listeners, name, listener)
            self.background += other.background


def _add(registry: dict[str, Returned], name: str, entry: Returned) -> None:
    if name in registry:
        raise ValueError(f"{name} is registered twice")
    registry[name] = entry


def _check_name(kind: str, name: str) -> None:
    if not isinstance(name, str) or not re.fullmatch(r"[a-z0-9_.-]{1,100}", name):
        raise ValueError(f"a {kind}'s name is 1-100 of a-z, 0-9, '_', '-' and '.', not {name!r}")


def _check_concurrency(concurrency: int) -> None:
    if not 1 <= concurrency <= MAX_CONCURRENCY:
        raise ValueError(f"concurrency must be from 1 to {MAX_CONCURRENCY}, not {concurrency}")


def _check_parameters(name: str, handler: Callable[..., object], wanted: tuple[str, ...]) -> None:
    try:
        inspect.signature(handler).bind(*wanted)
    except TypeError:
        raise TypeError(f"the handler of {name} must take ({', '.join(wanted)})") from None
