"""What every adapter is made of: a gate, and the app's callbacks."""

from __future__ import annotations

import inspect
import time
from collections.abc import Awaitable, Callable, Iterable, Mapping
from typing import Any, TypeAlias, TypedDict, TypeVar, cast

from . import _native
from ._errors import ConfigError
from ._gate import Gate, GateOptions
from ._native import Verdict
from ._state import RateLimitState
from ._types import Cost, Key, Limit, Overrides
from ._waiting import block

T = TypeVar("T")
Callback: TypeAlias = Callable[[Any], T | Awaitable[T]]
Rules: TypeAlias = Gate | Mapping[str, Any] | Limit
Caller: TypeAlias = Callable[..., Any]
"""Calls a callback with its arguments, in the framework's way."""


class Callbacks(TypedDict, total=False):
    """Each is given the framework's request. One that raises is the app's error, not a free pass."""

    skip: Callback[bool] | None
    """True lifts the limit from the request."""
    key: Callback[Key | None] | None
    """The client, such as the authenticated user. None leaves it to the policy."""
    policy: Callback[Limit | None] | None
    """The client's plan, in place of the global rule. None keeps that rule."""
    cost: Callback[Cost | None] | Cost | None
    on_refusal: Callable[[Any, Verdict], Any] | None
    """Makes the refusal's response, to which the limit's headers are added."""


class Options(Callbacks, GateOptions, total=False):
    pass


def call_plainly(callback: Callable[..., Any], *arguments: Any) -> Any:
    return callback(*arguments)


async def call_and_await(callback: Callable[..., Any], *arguments: Any) -> Any:
    answer = callback(*arguments)
    return await answer if inspect.isawaitable(answer) else answer


class Guard:
    def __init__(self, gate: _native.Gate, callbacks: Mapping[str, Any]) -> None:
        self.gate = gate
        self.callbacks = {name: callback for name, callback in callbacks.items() if callback is not None}
        check_callbacks(self.callbacks)
        self.skip = self.callbacks.get("skip")
        self.on_refusal = self.callbacks.get("on_refusal")
        self._sources = [self.callbacks.get(name) for name in ("key", "policy", "cost")]
        self.has_questions = bool(self.callbacks.keys() - {"on_refusal"})

    @classmethod
    def of(cls, rules: Rules | None, options: Options, site: str) -> Guard:
        settings = {name: value for name, value in options.items() if name in GateOptions.__annotations__}
        callbacks = {name: value for name, value in options.items() if name not in settings}
        if not isinstance(rules, Gate):
            return cls(Gate._made_at(site, [] if rules is None else rules, cast(GateOptions, settings)), callbacks)
        if settings:
            raise ConfigError(f"{', '.join(settings)} must be given to the Gate, which has settings of its own")
        return cls(rules, callbacks)

    @classmethod
    def for_middleware(cls, rules: Rules | None, options: Options, site: str) -> Guard:
        if rules is None and options.get("policy") is None:
            raise ConfigError('the middleware needs a limit, such as "100/minute", or a policy callback')
        return cls.of(rules, options, site)

    def ask(self, request: object, call: Caller) -> Overrides | None:
        """What the app says of the request, or None to skip it."""

        def answer(source: Any) -> Any:
            value = call(source, request) if callable(source) else source
            # A coroutine is truthy, and would skip every request.
            if inspect.isawaitable(value):
                raise ConfigError("a callback cannot be async here")
            return value

        return None if answer(self.skip) else cast(Overrides, tuple(map(answer, self._sources)))

    async def ask_async(self, request: object, call: Caller = call_and_await) -> Overrides | None:
        if self.skip is not None and await call(self.skip, request):
            return None
        answers = [await call(source, request) if callable(source) else source for source in self._sources]
        return cast(Overrides, tuple(answers))

    def check_environ(
        self,
        state: RateLimitState,
        request: object,
        environ: dict[str, Any],
        path: str | None,
        call: Caller,
        *,
        lifts_global_rule: bool = False,
    ) -> Verdict | None:
        """Charges a request and holds it for its delay, or returns its refusal."""
        given = None
        if self.gate in state._gates or (self.has_questions and (given := self.ask(request, call)) is None):
            return None
        if lifts_global_rule:
            key, _, cost = given or (None, None, None)
            given = (key, [], cost)
        verdict = block(self.gate._begin_check_environ(environ, path, given))
        state._add(self.gate, verdict)
        if verdict.delay:
            time.sleep(verdict.delay)
        return None if verdict else verdict


def check_callbacks(callbacks: Mapping[str, Any]) -> None:
    for name, callback in callbacks.items():
        if name not in Callbacks.__annotations__:
            raise ConfigError(f"unknown option {name!r}; the callbacks are {', '.join(Callbacks.__annotations__)}")
        if name != "cost" and callback is not None and not callable(callback):
            raise ConfigError(f"{name} must be a function of the request, not {type(callback).__name__}")


def missing_headers(state: RateLimitState, present: Iterable[tuple[str, str]]) -> list[tuple[str, str]]:
    """The limit's headers that a response lacks. Its body is the app's, and so is its content type."""
    if state._shown is None:
        return []
    taken = {"content-type", *[name.lower() for name, _ in present]}
    return [header for header in state._shown.headers if header[0].lower() not in taken]
